import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest

from splatbase.capture.pixels import load_pixels
from splatbase.capture.record import fingerprint, load_record, save_record
from splatbase.errors import Refusal
from tests.capture import folders as f


@pytest.fixture
def record(tmp_path):
    return tmp_path / "project/run/capture.json"


@pytest.fixture
def capture(tmp_path, record):
    cameras = [("SIMPLE_RADIAL", 64, 48, [60, 32, 24, 0.1])]
    root = f.write_colmap(tmp_path / "project/scène", f.numbered(10), cameras=cameras)
    f.save(f.picture(), root / "masks/01.png")
    capture = f.read(root)
    capture.groups = {"images/01.png": "near"}
    save_record(capture, record)
    return capture


def test_round_trip_whatever_the_folder_now_lists(capture, record):
    shutil.rmtree(capture.root / "sparse")
    (capture.root / "images/03.png").unlink()
    loaded = load_record(record)
    np.testing.assert_equal(asdict(loaded), asdict(replace(capture, points=None)))
    assert fingerprint(loaded) == fingerprint(capture)
    assert list(record.parent.iterdir()) == [record]


def test_the_root_is_found_after_a_move(capture, tmp_path):
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    record = moved / "run/capture.json"
    assert load_record(record, tmp_path).root == moved / "scène"
    elsewhere = (moved / "scène").rename(tmp_path / "elsewhere")
    assert load_record(record, elsewhere).root == elsewhere
    assert fingerprint(load_record(record, elsewhere)) == fingerprint(capture)


def test_the_root_as_typed_is_the_last_resort(capture, record, tmp_path, monkeypatch):
    save_record(replace(capture, root_as_typed=capture.root.relative_to(tmp_path / "project")), record)
    capture.root.rename(tmp_path / "scène")
    monkeypatch.chdir(tmp_path)
    assert load_record(record).root == tmp_path / "scène"


def test_a_run_opens_without_its_photos(capture, record):
    shutil.rmtree(capture.root)
    loaded = load_record(record)
    with pytest.raises(Refusal, match=r"images/01\.png"):
        load_pixels(loaded.root, loaded.train[0])


def test_the_fingerprint_sees_names_split_and_cameras(capture):
    first, *rest = capture.train
    changes = [
        {"name": "other.png"},
        {"camera_to_world": first.camera_to_world + 1e-9},
        {"camera": first.camera.resized(32, 24)},
    ]
    others = [replace(capture, train=[replace(first, **change), *rest]) for change in changes]
    others.append(replace(capture, train=rest, held_out=[first, *capture.held_out]))
    assert len(set(map(fingerprint, [capture, *others]))) == 5


def test_a_failed_save_keeps_the_old_record(capture, record):
    with pytest.raises(ValueError):
        save_record(replace(capture, scale=np.nan), record)
    assert load_record(record).scale == capture.scale


@pytest.mark.parametrize(("text", "cause"), [('{"form', "capture.json"), ('{"format_version": 2}', "version 2")])
def test_unreadable_records(capture, record, text, cause):
    record.write_text(text)
    with pytest.raises(Refusal, match=cause):
        load_record(record)

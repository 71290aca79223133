import errno
import re
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from splatbase.capture.pixels import load_pixels
from splatbase.capture.posing import few, many, reconstruct
from splatbase.capture.posing.agreement import disagreements
from splatbase.capture.record import fingerprint
from splatbase.errors import Refusal
from tests.capture import folders as f
from tests.capture.cards import CARDS, FOCAL, POSES, photograph, walk
from tests.capture.folders import picture, read, save


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NS_SPLAT_CACHE", str(folder))
    return folder


def save_all(folder, poses, **options):
    for i, pose in enumerate(poses):
        f.save(photograph(pose, **options), folder / f"{i:02}.png")


def error(capture, poses):
    return disagreements(poses, np.array([photo.camera_to_world * [1, -1, -1, 1] for photo in capture.train])).max()


def forget(cache):
    (file,) = cache.rglob("*.npz")
    file.unlink()


def test_bare_photos_are_posed_the_same_every_time(tmp_path, cache):
    for i, pose in enumerate(POSES):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 3 if i == 1 else 1
        f.save(np.rot90(photograph(pose), 2 * (i == 1)), tmp_path / f"my photo {i}.PNG", exif=exif)
    f.save(np.zeros((240, 320), np.uint8), tmp_path / "lens cap.png")
    (tmp_path / "._my photo 0.PNG").write_bytes(b"macOS")
    before = f.snapshot(tmp_path)

    capture = f.read(tmp_path)

    assert f.names(capture.train) == [f"my photo {i}.PNG" for i in range(4)]
    left_out, summary, link = capture.notes[:3]
    assert "lens cap.png" in left_out
    focal, reprojection = re.search(
        r"4 of 5 photos: focal length (.*) px, reprojection error (.*) px", summary
    ).groups()
    assert float(focal) == pytest.approx(FOCAL, rel=0.02)
    assert 0 < float(reprojection) < 0.3
    assert re.match(r"The weakest link is my photo ..PNG to my photo ..PNG, with [\d,]+ shared points", link)
    assert error(capture, POSES) < 1
    np.testing.assert_array_equal(load_pixels(tmp_path, capture.train[1]).image, photograph(POSES[1]))
    assert len(capture.points.xyz) > 1000
    forget(cache)
    assert fingerprint(f.read(tmp_path)) == fingerprint(capture)
    assert f.snapshot(tmp_path) == before


@pytest.mark.parametrize("unused", ["_map_globally", "_map_incrementally"])
def test_many_photos_are_posed_the_same_every_time(tmp_path, cache, monkeypatch, unused):
    monkeypatch.setattr(many, "GLOBAL_ABOVE", 60 if unused == "_map_globally" else 0)
    monkeypatch.setattr(many, unused, None)
    monkeypatch.delattr(few, "pose_few")
    save_all(tmp_path, walk(13))
    capture = f.read(tmp_path, hold_out_every=0)
    assert error(capture, walk(13)) < 1
    forget(cache)
    assert fingerprint(f.read(tmp_path, hold_out_every=0)) == fingerprint(capture)


def test_poses_are_cached_by_the_photos_content(tmp_path, cache, monkeypatch):
    save_all(tmp_path / "a", POSES[:3])
    first = f.read(tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "b")

    def pose_again(*_):
        raise RuntimeError("posed again")

    monkeypatch.setattr(reconstruct, "reconstruct", pose_again)
    second = f.read(tmp_path / "b")
    assert (fingerprint(second), second.notes) == (fingerprint(first), first.notes)
    np.testing.assert_array_equal(second.points.xyz, first.points.xyz)
    f.save(photograph(POSES[3]), tmp_path / "b" / "02.png")
    with pytest.raises(RuntimeError, match="posed again"):
        f.read(tmp_path / "b")


def test_a_look_alike_is_named_and_left_out(tmp_path):
    """Another room has the same poster, which gives its photo hundreds of matches and a pose that fits them."""
    save_all(tmp_path, POSES[:3])
    other_room = [(10, *CARDS[0][1:]), (11, *CARDS[1][1:]), (2, -0.5, -0.3, 3, 1.0)]
    f.save(photograph(POSES[3], other_room), tmp_path / "elsewhere.png")
    capture = f.read(tmp_path)
    assert f.names(capture.train) == f.numbered(3)
    assert re.match(r"Left out 1 photo .*Add photos between elsewhere.png and 0..png", capture.notes[0])


@pytest.mark.parametrize(("count", "sway"), [(4, 0.0), (4, 0.02), (25, 0.0)])
def test_photos_from_one_spot_are_refused(tmp_path, count, sway):
    turns = Rotation.from_rotvec(np.linspace((0, -0.2, 0), (0.05, 0.2, 0), count)).as_matrix()
    positions = np.random.default_rng(0).normal(0, sway, (count, 3, 1))
    save_all(tmp_path, np.concatenate([turns, positions], axis=2), size=(320, 240) if count < 12 else (160, 120))
    assert f"All {count} photos in {tmp_path} were taken from one spot" in f.refusal(tmp_path)


def test_two_photos_are_posed_with_a_warning(tmp_path):
    save_all(tmp_path, POSES[[0, 3]])
    capture = f.read(tmp_path)
    assert error(capture, POSES[[0, 3]]) < 2
    assert "No third photo confirms" in capture.notes[0]


def test_each_camera_gets_its_own_lens(tmp_path):
    save_all(tmp_path / "wide", POSES[:3], barrel=-0.1)
    save_all(tmp_path / "zoomed", POSES[3:], focal=1.6 * FOCAL)
    capture = f.read(tmp_path)
    wide, zoomed = capture.train[0].lens, capture.train[3].lens
    assert (wide.pinhole.fx, zoomed.pinhole.fx) == pytest.approx((FOCAL, 1.6 * FOCAL), rel=0.03)
    assert wide.distortion == pytest.approx((-0.1,), abs=0.01)
    assert not zoomed.distortion
    assert error(capture, POSES) < 1.5


def test_unrelated_photos_are_explained(tmp_path):
    for i in range(3):
        f.save(f.picture(i), tmp_path / f"{i}.jpg")
    f.save(f.picture(size=(4, 4)), tmp_path / "icon.png")
    assert "0 of the 4 photos" in f.refusal(tmp_path)


@pytest.mark.parametrize(("file", "cause"), [("a.jpg", "1 photo and no"), ("a.DNG", "Convert a.DNG")])
def test_nothing_to_pose(tmp_path, file, cause):
    (tmp_path / file).touch()
    assert cause in f.refusal(tmp_path)


def test_wrong_folders(tmp_path):
    assert "There is no folder" in f.refusal(tmp_path / "typo")
    f.write_colmap(tmp_path / "fern", f.numbered(2))
    assert str(tmp_path / "fern") in f.refusal(tmp_path)


@pytest.mark.parametrize("fault", ["full", "SIGTERM"])
def test_posing_that_is_cut_short_leaves_no_copies(tmp_path, monkeypatch, fault):
    def pose(folder, *_):
        assert len(list(folder.rglob("*.jpg"))) == 3
        if fault == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        signal.raise_signal(signal.SIGTERM)

    for number in range(3):
        save(picture(number + 100), tmp_path / f"photos/{number}.png")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr("splatbase.capture.posing.few.pose_few", pose)
    with pytest.raises((Refusal, SystemExit), match="No space left.*TMPDIR" if fault == "full" else "143"):
        read(tmp_path / "photos")
    assert not list((tmp_path / "temporary").iterdir())


def test_posing_needs_room_for_its_database(tmp_path, monkeypatch):
    for number in range(3):
        save(picture(number + 100), tmp_path / f"{number}.png")
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(Refusal, match=r"needs 18 MB.*TMPDIR"):
        read(tmp_path)

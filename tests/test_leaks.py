"""What users hide stays hidden. Magenta marks it."""

import base64
import io
import json
import re
import shutil
import sys

import numpy as np
import pytest
from nerfstudio.configs.base_config import ViewerConfig
from PIL import Image

from splatbase.host.stored import read_config
from splatcli.main import main
from tests.capture.folders import read, save, write_ply
from tests.runs import train

MAGENTA = (255, 0, 255)


def magenta(pixels):
    pixels = np.asarray(pixels, float)
    return np.minimum(pixels[..., 0], pixels[..., 2]) - pixels[..., 1] > 60


@pytest.fixture(scope="module")
def masked(town, tmp_path_factory):
    """A magenta ball hangs in the street, with points on it and a mask over it."""
    data = shutil.copytree(town, tmp_path_factory.mktemp("masked") / "town")
    listing, centre = json.loads((data / "transforms.json").read_text()), np.array([-19.0, 0, 2])
    for frame in listing["frames"]:
        pose, photo = np.array(frame["transform_matrix"]), np.array(Image.open(data / frame["file_path"]))
        x, y, z = (centre - pose[:3, 3]) @ pose[:3, :3] * listing["fl_x"]
        rows, columns = np.mgrid[:48, :64] + 0.5
        gap = np.hypot(columns - 32 + listing["fl_x"] * x / z, rows - 24 - listing["fl_x"] * y / z)
        ball = gap < listing["fl_x"] ** 2 / -z
        photo[ball] = MAGENTA
        save(photo, data / frame["file_path"])
        save(~ball, data / f"{frame['file_path']}.mask.png")
    body = (data / "sparse_pc.ply").read_bytes().split(b"end_header\n")[1]
    cloud = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    xyz = np.vstack([cloud["xyz"], centre + np.random.default_rng(0).uniform(-0.4, 0.4, (60, 3))])
    write_ply(data / "sparse_pc.ply", xyz, np.vstack([cloud["rgb"], [MAGENTA] * 60]))
    return data


def test_masked_points_are_not_seeded(masked):
    capture = read(masked)
    ball = capture.scale * (capture.transform @ [-19, 0, 2, 1])
    assert len(capture.points.xyz) > 350 and not magenta(capture.points.rgb).any()
    assert np.linalg.norm(capture.points.xyz - ball, axis=1).min() > 0.7 * capture.scale


def test_nothing_masked_reaches_the_splat_the_viewer_or_the_report(method, masked, tmp_path):
    trainer = train(method, masked, tmp_path, 30, data__max_photo_size=50)
    assert not magenta(255 * trainer.pipeline.model.colors.detach()).any()
    for dataset in (trainer.pipeline.datamanager.train_dataset, trainer.pipeline.datamanager.eval_dataset):
        assert not any(magenta(255 * dataset[index]["image"]).any() for index in range(len(dataset)))
    main(["report", str(trainer.base_dir), "--output", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    photos = re.findall(r'base64,([^"]*)" alt="photo', page)
    assert len(photos) == 4 and not any(magenta(Image.open(io.BytesIO(base64.b64decode(p)))).any() for p in photos)
    for shared in (page.encode(), (trainer.base_dir / "splat.ply").read_bytes()):
        assert tmp_path.parent.name.encode() not in shared


@pytest.mark.parametrize(
    ("words", "host", "expected"),
    [
        ([], "0.0.0.0", "127.0.0.1"),
        (["--viewer.websocket-host", "0.0.0.0"], "0.0.0.0", "0.0.0.0"),
        (["--viewer.websocket_host=0.0.0.0"], "0.0.0.0", "0.0.0.0"),
        ([], "127.0.0.2", "127.0.0.2"),
    ],
)
def test_ns_viewer_keeps_to_loopback_unless_asked(finished, monkeypatch, words, host, expected):
    config = read_config(finished.base_dir / "config.yml")
    monkeypatch.setattr(sys, "argv", ["ns-viewer", *words])
    config.viewer = ViewerConfig(websocket_host=host)
    assert config.viewer.websocket_host == expected


@pytest.mark.parametrize(
    "value",
    ["!!python/object/apply:os.mkdir [{}]", "!!python/object/new:io.FileIO [{}, w]", "!!python/name:os.system ''"],
)
def test_the_report_builds_only_known_classes(finished, tmp_path, value):
    config = shutil.copytree(finished.base_dir, tmp_path / "run") / "config.yml"
    config.write_text(f"{config.read_text()}extra: {value.format(tmp_path / 'made')}\n")
    with pytest.raises(SystemExit, match="no part of a run's settings"):
        main(["report", str(config)])
    assert not (tmp_path / "made").exists()

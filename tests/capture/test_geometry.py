"""Cameras and points that do not fit the photos."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from splatcli.town import TOWNS, write_town
from tests.capture.folders import assert_same_cameras, edit, names, read, refusal, write_ply

OPENCV = np.array([1, -1, -1, 1])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("geometry")
    write_town(folder, replace(TOWNS["sparse"], width=160, height=120, street_photos=10, points=1500))
    return folder


@pytest.fixture
def root(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "town")


def change_poses(root, change):
    def apply(content):
        poses = change(np.array([frame["transform_matrix"] for frame in content["frames"]]))
        for frame, pose in zip(content["frames"], poses, strict=True):
            frame["transform_matrix"] = pose.tolist()

    edit(root, apply)


def test_a_clean_capture_is_left_alone(clean):
    capture = read(clean)
    assert not capture.notes and len(capture.points.xyz) == 1500


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda poses: poses * OPENCV, "camera to world, in OpenCV's axes"),
        (lambda poses: np.linalg.inv(poses * OPENCV), "world to camera, in OpenCV's axes"),
        (lambda poses: poses[:, :, [2, 0, 1, 3]] * [-1, -1, 1, 1], "x forward, y left, z up"),
    ],
)
def test_poses_in_other_axes_give_the_clean_capture(root, clean, change, named):
    change_poses(root, change)
    capture = read(root)
    assert named in capture.notes[0] and len(capture.points.xyz) == 1500
    assert_same_cameras(capture, read(clean))


@pytest.mark.parametrize("fault", ["far away", "along the path", "turned", "held out"])
def test_a_camera_astray_is_named_and_left_out(root, clean, fault):
    index = 0 if fault == "held out" else 5

    def stray(poses):
        if fault == "turned":
            poses[index, :3, :3] @= Rotation.from_euler("x", 20, degrees=True).as_matrix()
        else:
            poses[index, :3, 3] += 500 * (poses[6, :3, 3] - poses[5, :3, 3] if fault == "along the path" else 1)
        return poses

    change_poses(root, stray)
    capture, name = read(root), f"images/street/{index:03}.png"
    assert name in capture.notes[0] and name not in names(capture.train + capture.held_out)
    assert len(capture.train + capture.held_out) == 9 and capture.scale == pytest.approx(read(clean).scale, rel=0.2)


def test_the_poses_of_other_photos_are_refused(root):
    change_poses(root, lambda poses: poses[np.random.default_rng(0).permutation(len(poses))])
    assert "do not fit the photos" in refusal(root)
    assert len(read(root, check_geometry=False).train) == 8


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda xyz: xyz + np.array([5e5, 5e6, 0]), "no camera sees them"),
        (lambda xyz: xyz[:, [0, 2, 1]] * [1, -1, 1] + [0, 12, 0], "do not lie where"),
        (lambda xyz: xyz + np.array([4e4, 4e4, -3e4]), "no camera sees them"),  # a speck straight ahead
        (lambda xyz: xyz * 0.5, "do not lie where"),
    ],
)
def test_points_in_other_coordinates_are_not_used(root, move, cause):
    body = (root / "sparse_pc.ply").read_bytes().split(b"end_header\n")[1]
    cloud = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    write_ply(root / "sparse_pc.ply", move(cloud["xyz"]), cloud["rgb"])
    capture = read(root)
    assert capture.points is None and cause in capture.notes[-1]

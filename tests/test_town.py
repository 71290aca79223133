import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from splatcli.town import TOWNS, write_town
from splatcli.town.cameras import plan_photos

SPEC = replace(TOWNS["tiny"], width=128, height=96)


class Shot:
    """A photo read back from disk, with OpenGL camera geometry written out afresh."""

    def __init__(self, folder, transforms, frame):
        path = frame["file_path"]
        self.image = np.asarray(Image.open(folder / path), np.float32)
        self.depth = np.load(folder / path.replace("images", "depth").replace(".png", ".npy"))
        self.pose = np.array(frame["transform_matrix"])
        intrinsics = [[transforms["fl_x"], 0, transforms["cx"]], [0, transforms["fl_y"], transforms["cy"]], [0, 0, 1]]
        self.projection = np.array(intrinsics) @ np.diag([1, -1, -1]) @ self.pose[:3, :3].T

    def lift(self):
        rows, columns = np.nonzero(self.depth)
        pixels = np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))]) * self.depth[rows, columns]
        return np.linalg.solve(self.projection, pixels).T + self.pose[:3, 3], self.image[rows, columns]

    def look_up(self, points, shift=(0, 0)):
        """Which points lie on this photo's depth map, and its colours there."""
        x, y, z = self.projection @ (points - self.pose[:3, 3]).T
        where = (np.stack([x / z, y / z], axis=1) - 0.5 + shift).astype(np.float32)[None]
        depth, colours = (cv2.remap(layer, where, None, cv2.INTER_LINEAR)[0] for layer in (self.depth, self.image))
        return np.abs(depth - z) < 0.01 * z, colours


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("town")
    write_town(path, SPEC, depth=True)
    return path


@pytest.fixture(scope="module")
def shots(folder):
    transforms = json.loads((folder / "transforms.json").read_text())
    frames = transforms["frames"]
    return {
        group: [Shot(folder, transforms, frame) for frame in frames if f"/{group}/" in frame["file_path"]]
        for group in ("street", "aerial")
    }


def test_a_seed_fixes_every_byte(tmp_path):
    def files(name, seed):
        root = tmp_path / name
        write_town(root, replace(TOWNS["tiny"], seed=seed))
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.*")}

    first = files("first", 0)
    photos = {f"images/{group}/{number:03d}.png" for group in ("street", "aerial") for number in range(9)}
    assert set(first) == photos | {"transforms.json", "sparse_pc.ply"}
    assert first == files("again", 0)
    assert first["images/aerial/000.png"] != files("other", 1)["images/aerial/000.png"]


@pytest.mark.parametrize("group", ["street", "aerial"])
def test_photos_agree_through_depth_and_pose(shots, group):
    points, colours = shots[group][0].lift()

    def error(shift):
        views = (shot.look_up(points, shift) for shot in shots[group][1:])
        return np.concatenate([np.abs(found - colours)[seen] for seen, found in views]).mean()

    assert np.any([shot.look_up(points)[0] for shot in shots[group][1:]], axis=0).mean() > 0.75
    assert error((0, 0)) < 10
    assert all(error(shift) > 1.1 * error((0, 0)) for shift in [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])


def test_points_lie_on_the_depth_maps(folder, shots):
    header, body = (folder / "sparse_pc.ply").read_bytes().split(b"end_header\n", 1)
    cloud = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    assert f"element vertex {SPEC.points}\n".encode() in header
    assert len(cloud) == SPEC.points
    views = [shot.look_up(cloud["xyz"]) for shot in shots["street"] + shots["aerial"]]
    matches = [seen & (np.abs(found - cloud["rgb"]).max(axis=1) < 2) for seen, found in views]
    assert np.any(matches, axis=0).all()


def test_aerial_photos_are_ten_times_as_far_and_show_no_sky(shots):
    street, aerial = (np.median([np.median(s.depth[s.depth > 0]) for s in group]) for group in shots.values())
    assert 8 < aerial / street < 12
    assert all(shot.depth.all() for shot in shots["aerial"])


@pytest.mark.parametrize("name", ["tiny", "demo", "long-street", "sparse"])
def test_held_out_street_photos_lie_between_training_photos(name):
    x = np.array([photo.pose[0, 3] for photo in plan_photos(TOWNS[name]) if photo.name.startswith("street")])
    training = np.delete(x, np.s_[::8])
    assert training.min() < x[::8].min() <= x[::8].max() < training.max()


def test_a_rough_town_has_other_exposures_poses_a_little_off_and_no_held_out_points(tmp_path):
    exact = replace(TOWNS["tiny"], descent_photos=9, points=27 * 20)
    for name, spec in (("exact", exact), ("rough", replace(exact, is_rough=True))):
        write_town(tmp_path / name, spec)
    lists = [json.loads((tmp_path / name / "transforms.json").read_text())["frames"] for name in ("exact", "rough")]
    poses = np.array([[frame["transform_matrix"] for frame in frames] for frames in lists])
    assert 1e-3 < np.abs(poses[0] - poses[1]).max() < 0.03
    heights = np.sort(poses[0, 18:, 2, 3])
    assert heights[0] < 3 and heights[-1] > 70 and (heights[1:] / heights[:-1]).max() < 2.5
    means = [
        np.asarray(Image.open(tmp_path / name / "images/aerial/001.png")).mean(axis=(0, 1))
        for name in ("exact", "rough")
    ]
    assert (means[1] / means[0])[0] > 1.1 * (means[1] / means[0])[2]
    assert b"element vertex 420\n" in (tmp_path / "rough/sparse_pc.ply").read_bytes()

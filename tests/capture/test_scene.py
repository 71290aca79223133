"""Scene coordinates, points and limits."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from nerfstudio.cameras.camera_utils import auto_orient_and_center_poses
from scipy.spatial.transform import Rotation

from splatbase.capture.poses import normalisation
from tests.capture import folders as f


@pytest.mark.parametrize("seed", range(10))
def test_normalisation_is_nerfstudios(seed):
    poses = f.poses(2 + seed, seed)
    poses[:, :3] = Rotation.random(random_state=seed).as_matrix() @ poses[:, :3]
    moved, expected = auto_orient_and_center_poses(torch.tensor(poses).float())
    transform, scale = normalisation(poses[:, :3])
    np.testing.assert_allclose(transform, expected, atol=1e-4)
    assert scale == pytest.approx(1 / moved[:, :, 3].abs().max().item(), rel=1e-4)


@pytest.mark.parametrize("angle", [90, -90])
def test_up_may_already_be_along_z(angle):
    poses = f.poses(3)[:, :3]
    poses[:, :, :3] = Rotation.from_euler("x", angle, degrees=True).as_matrix()
    np.testing.assert_allclose(normalisation(poses)[0][:, :3] @ poses[0, :, 1], [0, 0, 1], atol=1e-9)


def test_held_out_cameras_do_not_shape_the_scene(tmp_path):
    before = f.read(f.write_transforms(tmp_path, f.numbered(10)))
    f.edit_frame(tmp_path, 0, transform_matrix=f.poses(1, seed=9)[0].tolist())
    after = f.read(tmp_path)
    assert (after.transform.tolist(), after.scale) == (before.transform.tolist(), before.scale)


@pytest.mark.parametrize("options", [{"train_views": 3}, {"train_views": 8}, {"train_photos": ("1", "2")}])
def test_points_are_withheld_from_a_sparse_run(tmp_path, options):
    capture = f.read(f.write_colmap(tmp_path, f.numbered(10)), **options)
    assert capture.points is None
    assert "points are not used" in capture.notes[0]


def test_points_are_kept_when_every_photo_is_trained_on(tmp_path):
    assert len(f.read(f.write_colmap(tmp_path, f.numbered(3)), train_views=3).points.xyz) == 40


def test_bad_points_are_dropped(tmp_path):
    bad = [f.POINTS[0], f.POINTS[1] + 1e-12, [np.nan, 0, 0], [np.inf, 0, 0], [1e5, 0, 0], [0, 1e300, 0]]
    capture = f.read(f.write_colmap(tmp_path, f.numbered(3), points=np.vstack([f.POINTS, bad])))
    np.testing.assert_array_equal(capture.points.rgb, f.COLOURS)


@pytest.mark.parametrize("points", [f.POINTS[:0], f.POINTS[:3], np.ones((50, 3))])
def test_too_few_points_are_none(tmp_path, points):
    assert f.read(f.write_colmap(tmp_path, f.numbered(3), points=points)).points is None


def test_one_photo(tmp_path):
    capture = f.read(f.write_colmap(tmp_path, f.numbered(1)))
    assert (len(capture.train), capture.scale) == (1, 1)


def test_a_photo_with_no_finite_pose_is_left_out(tmp_path):
    f.edit_frame(f.write_transforms(tmp_path, f.numbered(3)), 1, transform_matrix=np.full((4, 4), -np.inf).tolist())
    capture = f.read(tmp_path)
    assert f.names(capture.train) == ["00.png", "02.png"]
    assert "01.png" in capture.notes[0]


def test_identical_poses(tmp_path):
    f.write_transforms(tmp_path, f.numbered(3))
    f.edit_frame(tmp_path, 1, transform_matrix=f.poses(3)[0].tolist())
    assert "00.png, 01.png" in f.read(tmp_path).notes[0]
    f.edit_frame(tmp_path, 2, transform_matrix=f.poses(3)[0].tolist())
    assert "same position" in f.refusal(tmp_path)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"train_views": 0}, "train-views"),
        ({"hold_out_every": -1}, "hold-out-every"),
        ({"hold_out_every": 2, "held_out_photos": ("1",)}, "held-out-photos"),
        ({"max_photo_size": 10**5}, "max-photo-size"),
        ({"scale_factor": float("nan")}, "camera-res-scale-factor"),
    ],
)
def test_flags_out_of_range(tmp_path, options, flag):
    assert f"--pipeline.datamanager.{flag}" in f.refusal(tmp_path, **options)


def test_too_many_photos_are_refused_before_any_is_opened(tmp_path):
    f.edit(f.write_transforms(tmp_path, ["a.png"]), lambda c: c.update(frames=[{"file_path": "b.png"}] * 20_001))
    assert "limit is 20,000" in f.refusal(tmp_path)


def test_reading_imports_nothing_heavy():
    code = "import sys, splatbase.capture.read; print({'torch', 'nerfstudio', 'pycolmap', 'trimesh'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

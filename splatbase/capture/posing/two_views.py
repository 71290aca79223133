"""The matches of each pair of many photos, as evidence for or against the poses that a mapper found."""

from dataclasses import dataclass

import numpy as np
import pycolmap

from splatbase.capture.capture import Lens
from splatbase.capture.lens import colmap_lens, undistort
from splatbase.capture.posing.model import Model
from splatbase.capture.posing.parallax import STILL, parallax

SAMPLE = 64
TOLERANCE = 4.0  # pixels
MIN_EXPLAINED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class TwoViews:
    photos: tuple[int, int]
    matches: int
    """Those that one epipolar geometry explains."""
    pixels: np.ndarray  # [2, N, 2]: a sample of them
    guesses: tuple[Lens, Lens]


def read_two_views(database: pycolmap.Database, numbers: list[int], pairs: list[tuple[int, int]]) -> list[TwoViews]:
    keypoints = [database.read_keypoints(number)[:, :2].copy() for number in numbers]
    cameras = [database.read_camera(database.read_image(number).camera_id) for number in numbers]
    guesses = [colmap_lens(camera.model_name, camera.width, camera.height, camera.params) for camera in cameras]
    views = []
    for first, second in pairs:
        matches = database.read_two_view_geometry(numbers[first], numbers[second]).inlier_matches
        if len(matches):
            sample = matches[:: 1 + len(matches) // SAMPLE]
            pixels = np.array([keypoints[first][sample[:, 0]], keypoints[second][sample[:, 1]]], float)
            views.append(TwoViews((first, second), len(matches), pixels, (guesses[first], guesses[second])))
    return views


def all_from_one_spot(views: list[TwoViews]) -> bool:
    strong = [view for view in views if view.matches >= SAMPLE]
    moved = (
        parallax(*map(_rays, view.guesses, view.pixels, strict=True)) * view.guesses[1].pinhole.fx for view in strong
    )
    return bool(strong) and all(pixels < 2 * STILL for pixels in moved)  # features are less exact than patches


def explained_matches(model: Model, views: list[TwoViews], photos: int) -> np.ndarray:
    """[photos, photos]: how many of each pair's matches the poses explain, counting those that the mapper set aside."""
    explained = np.zeros((photos, photos))
    for view in views:
        if all(photo in model.poses for photo in view.photos):
            explained[view.photos] = view.matches * _explained_share(model, view)
    return explained + explained.T


def contradicted(explained: np.ndarray, shared: np.ndarray, model: Model) -> list[int]:
    """The photos whose poses explain too few of their `shared` matches."""
    placed = list(model.poses)
    weights = shared[:, placed]  # so that a photo's few close neighbours outweigh its many chance ones
    fails = (weights * explained[:, placed]).sum(axis=1) < MIN_EXPLAINED_SHARE * np.square(weights).sum(axis=1)
    return [photo for photo in placed if fails[photo]]


def _explained_share(model: Model, view: TwoViews) -> float:
    poses, lenses = [model.poses[photo] for photo in view.photos], [model.lenses[photo] for photo in view.photos]
    ours, theirs = (
        _rays(lens, pixels) @ pose[:, :3].T for pose, lens, pixels in zip(poses, lenses, view.pixels, strict=True)
    )
    normals = np.cross(ours, poses[1][:, 3] - poses[0][:, 3])
    misses = np.abs((normals * theirs).sum(axis=1)) * lenses[1].pinhole.fx
    return float(np.mean(misses <= TOLERANCE * np.linalg.norm(normals, axis=1)))


def _rays(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    return np.column_stack([undistort(lens, pixels), np.ones(len(pixels))])

"""Poses that matches suggest, by RANSAC. None is to be trusted yet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np
import pycolmap

from splatbase.capture.posing.cameras import Cameras, Fit
from splatbase.capture.posing.parallax import STILL, parallax
from splatbase.capture.posing.tracks import Tracks

MIN_MATCHES = 12
MOST_MATCHES = 500
ZOOMS = (1.0, 1.5, 0.7, 2.3)  # tried for a lens that no placed photo has yet
RIVALS = 3
WEAKEST_RIVAL = 0.25  # of the best pose's weight
AMPLE_PARALLAX = 12.0
_UNIT = pycolmap.Camera(model="SIMPLE_PINHOLE", width=1, height=1, params=[1, 0, 0])


@dataclass(frozen=True)
class Pair:
    photos: tuple[int, int]
    matches: int
    """Those that one epipolar geometry explains."""
    parallax: float
    """The pixels of their motion that no turn of the camera explains."""

    @property
    def promise(self) -> float:
        return self.matches * min(self.parallax, AMPLE_PARALLAX) if self.parallax > STILL else 0.0


def rate_pair(cameras: Cameras, tracks: Tracks, first: int, second: int) -> Pair:
    here, there = tracks.between(first, second)
    if len(here) < 2 * MIN_MATCHES:
        return Pair((first, second), 0, 0.0)
    step = 1 + len(here) // MOST_MATCHES
    here, there = here[::step], there[::step]
    agree = cv2.findFundamentalMat(here, there, cv2.USAC_FAST, 1.0, 0.99, 1000)[1]
    if agree is not None and agree.sum() >= MIN_MATCHES:  # it may find none if one homography explains all
        here, there = here[agree.ravel() > 0], there[agree.ravel() > 0]
    moved = parallax(cameras.rays(first, here[::4]), cameras.rays(second, there[::4]))
    return Pair((first, second), step * len(here), moved * cameras.focals[second])


def relate(cameras: Cameras, tracks: Tracks, first: int, second: int, tolerance: float) -> Cameras | None:
    """With only these two placed."""
    here, there = tracks.between(first, second)
    options = _ransac(tolerance / cameras.focals[first])
    pose = pycolmap.estimate_relative_pose(
        _UNIT, _flat(cameras, first, here), _UNIT, _flat(cameras, second, there), options
    )
    if not pose or pose["num_inliers"] < MIN_MATCHES:
        return None
    cameras = replace(cameras, placed=np.zeros_like(cameras.placed))
    return _posed(_posed(cameras, first, pycolmap.Rigid3d()), second, pose["cam2_from_cam1"])


def locate(fit: Fit, tracks: Tracks, photo: int, tolerance: float, rivals: int = RIVALS) -> list[tuple[float, Cameras]]:
    """Poses for one more photo, with their weights. A repeating pattern gives several."""
    cameras, xyz = fit.cameras, np.full((tracks.point.max(initial=0) + 1, 3), np.nan)
    xyz[fit.tracks.point] = fit.points()
    sightings = tracks[(tracks.target == photo) & np.isfinite(xyz[tracks.point, 0])]
    lens = cameras.lens_of[photo]
    guesses = [cameras] if lens in cameras.lens_of[cameras.placed] else [cameras.zoomed(zoom, lens) for zoom in ZOOMS]
    found = [one for guess in guesses for one in islice(_resections(guess, photo, sightings, xyz, tolerance), rivals)]
    found.sort(key=lambda proposal: -proposal[0])
    return [proposal for proposal in found[:rivals] if proposal[0] >= WEAKEST_RIVAL * found[0][0]]


def _resections(
    cameras: Cameras, photo: int, sightings: Tracks, xyz: np.ndarray, tolerance: float
) -> Iterator[tuple[float, Cameras]]:
    """Each from the matches that those before it left."""
    options = pycolmap.AbsolutePoseEstimationOptions(ransac=_ransac(tolerance / cameras.focals[photo]))
    while len(sightings) >= MIN_MATCHES:
        pose = pycolmap.estimate_absolute_pose(
            _flat(cameras, photo, sightings.pixel), xyz[sightings.point], _UNIT, options
        )
        if not pose or pose["num_inliers"] < MIN_MATCHES:
            return
        yield sightings.weights()[pose["inlier_mask"]].sum(), _posed(cameras, photo, pose["cam_from_world"])
        if pose["inlier_mask"].mean() > 1 - WEAKEST_RIVAL / 2:
            return
        sightings = sightings[~pose["inlier_mask"]]


def _flat(cameras: Cameras, photo: int, pixels: np.ndarray) -> np.ndarray:
    rays = cameras.rays(photo, pixels)
    return rays[:, :2] / rays[:, 2:]


def _posed(cameras: Cameras, photo: int, camera_from_world: pycolmap.Rigid3d) -> Cameras:
    pose = camera_from_world.inverse().matrix()
    return cameras.with_pose(photo, pose[:, :3], pose[:, 3])


def _ransac(tolerance: float) -> pycolmap.RANSACOptions:
    return pycolmap.RANSACOptions(
        max_error=tolerance,
        min_inlier_ratio=0.05,
        min_num_trials=100,
        max_num_trials=2000,
        confidence=0.999,
        random_seed=0,
    )

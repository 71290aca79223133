"""Matches between photos that owe nothing to their poses, and how well poses explain them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from splatbase.capture.capture import Photo
from splatbase.capture.lens import to_rays
from splatbase.capture.pixels import load_pixels
from splatbase.capture.progress import in_threads

_SIDE = 320
_MOST_ENLARGED = 3
_FEATURES = 800
_FEWEST, _KEPT = 16, 48  # matches of a pair


@dataclass(frozen=True, eq=False)
class Matches:
    """Of P pairs of photos that show the same things."""

    pairs: np.ndarray  # [P, 2]: indices of photos
    rays: np.ndarray  # [P, 2, K, 3]: of length 1, in each camera's OpenGL axes
    pixel: np.ndarray  # [P]: the angle of a pixel

    def of(self, chosen: np.ndarray) -> Matches:
        return Matches(self.pairs[chosen], self.rays[chosen], self.pixel[chosen])

    def errors(self, poses: np.ndarray) -> np.ndarray:
        """[P]: by what angle the poses ([N, 3, 4]) miss the best third of each pair's matches.

        Seen from the second camera, the first's ray is an arc from that camera to the ray's own direction.
        """
        first, second, baseline = self._in_world(poses)
        epipole = _unit(-baseline)
        normal = _unit(np.cross(epipole, first))
        on_arc = (_dot(np.cross(epipole, second), normal) > 0) & (_dot(np.cross(second, first), normal) > 0)
        to_ends = np.arccos(np.maximum(_dot(second, first), _dot(second, epipole)).clip(-1, 1))
        return np.quantile(np.where(on_arc, np.arcsin(np.abs(_dot(second, normal))), to_ends), 1 / 3, axis=1)

    def triangulated(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances [P, 2, K] from each camera, and the angles [P, K] at which the rays meet."""
        first, second, baseline = self._in_world(poses)
        cosine, along = _dot(first, second), (_dot(baseline, first), _dot(baseline, second))
        distances = np.stack([along[0] - cosine * along[1], cosine * along[0] - along[1]], axis=1)
        return distances / np.maximum(1 - cosine**2, 1e-12)[:, None], np.arccos(cosine.clip(-1, 1))

    def _in_world(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = poses[self.pairs]
        rays = self.rays @ own[..., :3].swapaxes(2, 3)
        return rays[:, 0], rays[:, 1], (own[:, 1, :, 3] - own[:, 0, :, 3])[:, None]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(axis=-1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


@dataclass(frozen=True, eq=False)
class _Features:
    rays: np.ndarray  # [N, 2]: x / z and y / z in OpenCV axes
    descriptors: np.ndarray  # [N, 128], of length 1
    pixel: float


def find_matches(root: Path, photos: list[Photo], pairs: list[tuple[int, int]]) -> Matches:
    """Leaves out the pairs that share too little."""
    needed = sorted({index for pair in pairs for index in pair})
    described = in_threads(lambda index: _describe(root, photos[index]), needed, "Checking poses")
    features = dict(zip(needed, described, strict=True))
    found = {pair: rays for pair in pairs if (rays := _match(features[pair[0]], features[pair[1]])) is not None}
    return Matches(
        np.array(list(found), int).reshape(-1, 2),
        np.array(list(found.values())).reshape(-1, 2, _KEPT, 3),
        np.array([max(features[index].pixel for index in pair) for pair in found]),
    )


def _describe(root: Path, photo: Photo) -> _Features:
    factor = min(_SIDE / max(photo.camera.size), _MOST_ENLARGED)
    camera = photo.camera.scaled(factor)
    pixels = load_pixels(root, photo.loaded_as(camera))
    grey = cv2.cvtColor(pixels.image[..., :3], cv2.COLOR_RGB2GRAY)
    used = None if pixels.mask is None else cv2.erode(pixels.mask.view(np.uint8), None, iterations=4)
    keypoints, descriptors = cv2.SIFT_create(_FEATURES, contrastThreshold=0.02).detectAndCompute(grey, used)
    places = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.25  # OpenCV's SIFT adds the rest
    descriptors = _unit(np.sqrt(descriptors)) if keypoints else np.zeros((0, 128), np.float32)
    return _Features(to_rays(camera, places), descriptors, max(factor, 1) / camera.fx)


def _match(first: _Features, second: _Features) -> np.ndarray | None:
    if min(len(first.rays), len(second.rays)) < _FEWEST:
        return None
    likeness = first.descriptors @ second.descriptors.T
    rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
    mutual, gap = likeness.argmax(axis=0)[best] == rows, 1 - likeness[rows, best]
    likeness[rows, best] = -1
    clear = mutual & (gap < 0.7 * (1 - likeness.max(axis=1)))
    ends = np.unique(np.stack([first.rays[clear], second.rays[best[clear]]], axis=1), axis=0)
    # What stays put, such as a watermark or a copy of the photo, says nothing about the poses.
    ends = ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > first.pixel]
    if len(ends) < _FEWEST:
        return None
    _, fits = cv2.findFundamentalMat(*ends.swapaxes(0, 1) / first.pixel, cv2.FM_RANSAC, 1.0, 0.99, 300)
    if fits is None or fits.sum() < max(_FEWEST, len(ends) / 2):
        return None
    ends = ends[fits[:, 0] > 0]
    ends = ends[np.arange(_KEPT) * len(ends) // _KEPT].swapaxes(0, 1)
    return _unit(np.concatenate([ends * [1, -1], -np.ones((2, _KEPT, 1))], axis=2))

"""Checking a data set's points against its cameras, its photos and its masks."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree

from splatbase.capture.capture import Photo, Points
from splatbase.capture.geometry.matches import Matches
from splatbase.capture.pixels import load_mask, load_pixels
from splatbase.capture.progress import in_threads

_SAMPLE, _PHOTOS, _SIDE = 20_000, 12, 96
_LEAST_IN_VIEW = 0.02
_LEAST_EVIDENCE = 100  # matches, or points in photos
_GREY = 128


def why_unfit(root: Path, points: Points, train: list[Photo], matches: Matches) -> str | None:
    """None if the points may well lie on what the photos show."""
    step = -(-len(points.xyz) // _SAMPLE)
    xyz, rgb = points.xyz[::step], points.rgb[::step]
    box = np.quantile(xyz[:: -(-len(xyz) // 500)], [0.02, 0.98], axis=0)
    seeing = [_project(photo, xyz)[1] & (not _is_speck(photo, *box)) for photo in train[:: -(-len(train) // 100)]]
    if np.any(seeing, axis=0).mean() < _LEAST_IN_VIEW or np.any(seeing, axis=1).mean() < 0.1:
        return "no camera sees them" if not np.any(seeing) else "the cameras hardly see them"
    on_surfaces = _share_on_surfaces(xyz, train, matches)
    likeness = _colour_likeness(root, xyz, rgb, train[:: -(-len(train) // _PHOTOS)])
    # Points that fit score above 0.5 on both, and others seldom 0.35. Flat ground fits itself when it is shifted.
    if likeness is None:
        unfit = on_surfaces is not None and on_surfaces < 0.3
    else:
        unfit = likeness < (0.35 if on_surfaces is not None and on_surfaces < 0.6 else 0.15)
    return "they do not lie where the photos show things" if unfit else None


def _is_speck(photo: Photo, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the box with these corners is so far away that it would cover next to nothing of the photo."""
    size, distance = np.linalg.norm(high - low), np.linalg.norm((low + high) / 2 - photo.camera_to_world[:, 3])
    return bool(size * photo.camera.fx < 0.02 * photo.camera.width * distance)


def _project(photo: Photo, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's flat pixel index, and whether it is in view."""
    camera, pose = photo.camera, photo.camera_to_world.astype(np.float32)
    x, y, z = pose[:, :3].T @ (xyz - pose[:, 3]).T
    shrink = 1 / np.maximum(-z, 1e-12)
    column, row = x * shrink * camera.fx + camera.cx, camera.cy - y * shrink * camera.fy
    inside = (z < 0) & (column >= 0) & (row >= 0) & (column < camera.width) & (row < camera.height)
    row, column = (np.where(inside, place, 0).astype(np.int32) for place in (row, column))
    return row * camera.width + column, inside


def _share_on_surfaces(xyz: np.ndarray, train: list[Photo], matches: Matches) -> float | None:
    """Of the matches, the share for which a point in about that direction lies at about that distance."""
    poses = np.array([photo.camera_to_world for photo in train])
    distances, angles = matches.triangulated(poses)
    exact = angles > 8 * matches.pixel[:, None]
    agree = []
    for index in np.unique(matches.pairs[exact.any(axis=1), 0])[:_PHOTOS]:
        own = exact & (matches.pairs[:, :1] == index)
        local = (xyz - poses[index, :, 3]) @ poses[index, :, :3]
        lengths = np.maximum(np.linalg.norm(local, axis=1), 1e-12)
        nearest = cKDTree(local / lengths[:, None]).query(matches.rays[:, 0][own], k=4)[1]
        agree += (np.abs(lengths[nearest] / distances[:, 0][own][:, None] - 1) < 0.08).any(axis=1).tolist()
    return float(np.mean(agree)) if len(agree) >= _LEAST_EVIDENCE else None


def _colour_likeness(root: Path, xyz: np.ndarray, rgb: np.ndarray, photos: list[Photo]) -> float | None:
    """The correlation of the nearest points' colours with the pixels that they fall on. None without colours."""

    def compare(photo: Photo) -> np.ndarray:
        photo = photo.loaded_as(photo.camera.scaled(min(_SIDE / max(photo.camera.size), 1)))
        loaded, (pixels, inside) = load_pixels(root, photo), _project(photo, xyz)
        inside &= True if loaded.mask is None else loaded.mask.take(pixels)
        order = np.flatnonzero(inside)
        order = order[np.linalg.norm(xyz[order] - photo.camera_to_world[:, 3], axis=1).argsort()]
        nearest = order[np.unique(pixels[order], return_index=True)[1]]
        both = np.stack([rgb[nearest], loaded.image[..., :3].reshape(-1, 3)[pixels[nearest]]]).astype(float)
        return both - both.sum(axis=1, keepdims=True) / max(len(nearest), 1)

    ours, theirs = np.concatenate(in_threads(compare, photos, "Checking points"), axis=1)
    if min(len(ours), len(xyz)) < _LEAST_EVIDENCE or min(ours.std(), theirs.std()) < 3:
        return None
    return float(np.corrcoef(ours.ravel(), theirs.ravel())[0, 1])


def without_masked(root: Path, points: Points, photos: list[Photo]) -> Points:
    """Drops the points that are masked in half the photos that have them in view.

    Others that a mask covers may be hidden in the rest, or a mask may hide them, so they only lose their colour.
    """
    in_view, masked = np.zeros((2, len(points.xyz)), np.int32)

    def look(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
        (pixels, inside), mask = _project(photo, points.xyz), load_mask(root, photo)
        return inside, inside & (False if mask is None else cv2.erode(mask.view(np.uint8), None).take(pixels) == 0)

    for start in range(0, len(photos), 32):
        for inside, hidden in in_threads(look, photos[start : start + 32], "Masking points"):
            in_view += inside
            masked += hidden
    kept = 2 * masked < in_view
    return Points(points.xyz[kept], np.where(masked[:, None] > 0, np.uint8(_GREY), points.rgb)[kept])

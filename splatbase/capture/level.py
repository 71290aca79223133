"""Finding which way is up, and turning a scene so that it is +z. With GPS, +y is north."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Capture, Photo, Place
from splatbase.capture.gps import Fit, fit_positions, read_position
from splatbase.capture.layouts.bare import BARE
from splatbase.capture.poses import compose, vertical
from splatbase.capture.progress import in_threads
from splatbase.capture.seeding.seeds import Seeds

_Z = np.array([0.0, 0, 1])
_POINTS, _TRIALS = 3000, 600
_THICKNESS = 0.015  # of the ground, over the scene's depth
_UNNOTICED = math.radians(2)


def up_of(capture: Capture, points: np.ndarray) -> np.ndarray:
    """In scene coordinates. `points` lie on the scene's surfaces."""
    if capture.is_level:
        return _Z
    # Where the data set's own z points. Survey software makes that up.
    return find_up(capture.train, points, capture.transform[:, 2] if "transforms" in capture.layout else None)


def find_up(photos: list[Photo], points: np.ndarray, stated: np.ndarray | None = None) -> np.ndarray:
    """From how the cameras are held if that tells, and else from the ground."""
    poses = np.array([photo.camera_to_world for photo in photos])
    rights, ups, backs, positions = poses.transpose(2, 0, 1)
    held = vertical(poses)
    held /= max(np.linalg.norm(held), 1e-9)
    spreads, axes = np.linalg.eigh(rights.T @ rights / len(poses))
    if spreads[1] > 0.05 and spreads[0] < 0.002:  # turned about one axis, and never rolled
        return axes[:, 0] * np.sign(axes[:, 0] @ (ups + backs / 2).mean(axis=0))
    points = points[:: max(len(points) // _POINTS, 1)].astype(float)
    if len(points) < 30:
        return held if held.any() else _Z
    depth = np.median(np.linalg.norm(points - positions[np.arange(len(points)) % len(poses)], axis=1))
    normals, inliers = _planes_below(points, positions, _THICKNESS * depth)
    shares = inliers.mean(axis=1)

    # A wall from the front looks like the ground from above, but nobody rolls the camera or climbs before a wall.
    climbs = np.ptp(positions @ ups.mean(axis=0)) > 0.4 * depth
    is_aerial = np.linalg.norm(ups.mean(axis=0)) < 0.85 or climbs
    faces_cameras = normals @ backs.mean(axis=0) > 0.7
    from_above = faces_cameras & (is_aerial or (stated is not None and np.abs(normals @ stated) > 0.99))
    # Otherwise the ground is level with the cameras' right axes, and they may look down at it.
    from_aside = (np.abs(normals @ rights.T).mean(axis=1) < 0.1) & (normals @ held > 0.5)
    from_aside &= normals @ backs.mean(axis=0) > -0.3
    for plausible, least in ((from_above, 0.25), (from_aside, 0.15)):
        if (shares * plausible).max(initial=0) > least:
            best = (shares * plausible).argmax()
            normal = np.linalg.eigh(np.cov(points[inliers[best]].T))[1][:, 0]
            return normal * np.sign(normal @ normals[best])
    return held if held.any() else _Z


def _planes_below(points: np.ndarray, cameras: np.ndarray, thickness: float) -> tuple[np.ndarray, np.ndarray]:
    """Random planes with the cameras on one side and little on the other: normals [P, 3], and inliers [P, N]."""
    first, second, third = points[np.random.default_rng(0).integers(len(points), size=(3, _TRIALS))]
    normals = np.cross(second - first, third - first)
    normals *= np.sign(((cameras.mean(axis=0) - first) * normals).sum(axis=1, keepdims=True))
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    offsets = (normals * first).sum(axis=1, keepdims=True)
    heights = normals @ points.T - offsets
    below = ((normals @ cameras.T > offsets).mean(axis=1) > 0.9) & ((heights < -3 * thickness).mean(axis=1) < 0.2)
    return normals[below], np.abs(heights[below]) < thickness


def _placed(capture: Capture, up: np.ndarray) -> tuple[Capture, Fit | None]:
    """With what the photos' GPS positions tell, if they have any. It is not turned yet."""
    cameras = {photo.name: photo.camera_to_world[:, 3] for photo in capture.train + capture.held_out}
    found = in_threads(lambda name: read_position(capture.root / name), list(cameras), "Reading positions")
    if not (positions := {name: position for name, position in zip(cameras, found, strict=True) if position}):
        return capture, None
    fit, note = fit_positions(cameras, positions, up)
    capture = replace(capture, notes=[*capture.notes, note])
    if fit is None:
        return capture, None
    if capture.layout != BARE:
        return replace(capture, place=Place(fit.metres, None)), fit
    # Poses of our own are in no frame that the user knows, so east, north and up take its place.
    back = fit.rotation.inv().as_matrix()
    transform = np.column_stack([back, -back @ fit.shift])
    return replace(capture, place=Place(fit.metres, fit.origin), transform=transform, scale=1 / fit.metres), fit


def levelled(capture: Capture, seeds: Seeds) -> tuple[Capture, Seeds]:
    """Both, turned about the origin. A capture whose orientation the user chose stays as it is."""
    if not capture.may_be_turned:
        return capture, seeds
    up = up_of(capture, seeds.measured)
    capture, fit = _placed(capture, up)
    turn = fit.rotation if fit else Rotation.align_vectors(_Z, up)[0]
    if not fit and turn.magnitude() < _UNNOTICED:
        return replace(capture, is_level=True), seeds
    matrix = np.column_stack([turn.as_matrix(), np.zeros(3)])

    def turned(photos: list[Photo]) -> list[Photo]:
        return [replace(photo, camera_to_world=compose(matrix, photo.camera_to_world)) for photo in photos]

    quats = seeds.quats
    if quats is not None:
        quats = np.roll((turn * Rotation.from_quat(np.roll(quats, -1, axis=1))).as_quat(), 1, axis=1).astype(np.float32)
    sides = turned(capture.train), turned(capture.held_out)
    return (
        replace(
            capture,
            train=sides[0],
            held_out=sides[1],
            transform=compose(matrix, capture.transform),
            points=None,
            is_level=True,
        ),
        replace(seeds, xyz=turn.apply(seeds.xyz).astype(np.float32), quats=quats),
    )

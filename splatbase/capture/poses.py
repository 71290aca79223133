"""Checking camera poses, and the scene coordinates that they define."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from splatbase.capture.listing import Cloud, Entry, Listing
from splatbase.capture.messages import counted, some
from splatbase.errors import Refusal

ROTATION_TOLERANCE = 0.02  # lets through matrices written with two or three decimals


def usable_entries(listing: Listing, notes: list[str]) -> dict[str, Entry]:
    """By name, in sorted order: each photo once, with a finite, rigid pose."""
    entries: dict[str, Entry] = {}
    lost = []
    for entry in sorted(listing.entries, key=lambda entry: entry.name):
        if not np.isfinite(entry.camera_to_world).all():
            lost.append(entry.name)
            continue
        entry = replace(entry, camera_to_world=_rigid(entry, listing))
        if not np.array_equal(entries.setdefault(entry.name, entry).camera_to_world, entry.camera_to_world):
            raise Refusal(f"{listing.source} gives {entry.name} two different poses. Remove the wrong one.")
    if not entries:
        raise Refusal(f"No pose in {listing.source} is finite. Pose the photos again.")
    if lost:
        notes.append(f"Left out {counted(len(lost))} whose pose is not finite: {some(lost)}.")
    _check_distinct(entries, listing, notes)
    return entries


def _mean_up(poses: np.ndarray) -> np.ndarray:
    return poses[:, :, 1].mean(axis=0)


def vertical(poses: np.ndarray) -> np.ndarray:
    """Cameras are seldom rolled, so up is across their right axes. If those all agree, it is their own mean up."""
    rights = poses[:, :, 0]
    return np.linalg.solve(rights.T @ rights / len(poses) + 0.003 * np.eye(3), _mean_up(poses))


def _across_the_path(poses: np.ndarray) -> np.ndarray:
    offsets = poses[:, :, 3] - poses[:, :, 3].mean(axis=0)
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    return normal if normal @ _mean_up(poses) >= 0 else -normal


ORIENTATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "up": _mean_up,
    "vertical": vertical,
    "pca": _across_the_path,
    "none": lambda poses: np.array([0.0, 0, 1]),
}


def normalisation(poses: np.ndarray, orientation: str | None = None) -> tuple[np.ndarray, float]:
    """The [3, 4] transform and the scale that turn up to +z and fit the cameras into ±1 about the origin."""
    up = ORIENTATIONS[orientation or "up"](poses)
    # Cameras that look straight down from opposite headings have no mean up.
    rotation = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix() if np.linalg.norm(up) > 1e-6 else np.eye(3)
    positions = poses[:, :, 3]
    centre = positions.mean(axis=0)
    scale = 1.0 if _coincide(positions) else 1 / np.abs((positions - centre) @ rotation.T).max()
    return np.column_stack([rotation, -rotation @ centre]), float(scale)


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Of two [3, 4] transforms."""
    return outer @ np.vstack([inner, [0, 0, 0, 1]])


def moved_pose(pose: np.ndarray, transform: np.ndarray, scale: float) -> np.ndarray:
    return compose(transform, pose) * [1, 1, 1, scale]


def moved_points(xyz: np.ndarray, transform: np.ndarray, scale: float = 1.0) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # non-finite points are dropped later
        return scale * (xyz @ transform[:, :3].T + transform[:, 3])


def moved_cloud(read: Callable[[], Cloud], transform: np.ndarray, scale: float = 1.0) -> Cloud:
    xyz, rgb = read()
    return moved_points(xyz, transform, scale), rgb


def _rigid(entry: Entry, listing: Listing) -> np.ndarray:
    """Without the uniform scale that Blender and Unreal leave in a scaled camera's matrix."""
    left, stretch, right = np.linalg.svd(entry.camera_to_world[:, :3])
    rotation = left @ right
    if stretch[2] <= (1 - ROTATION_TOLERANCE) * stretch[0] or np.linalg.det(rotation) < 0:
        raise Refusal(
            f"The pose of {entry.name} in {listing.source} is mirrored, sheared or empty. "
            "It must be a rotation and a position, from camera to world."
        )
    return np.column_stack([rotation, entry.camera_to_world[:, 3]])


def _coincide(positions: np.ndarray) -> bool:
    return bool(np.ptp(positions, axis=0).max() <= 1e-12 * np.abs(positions).max())


def _check_distinct(entries: dict[str, Entry], listing: Listing, notes: list[str]) -> None:
    if len(entries) > 1 and _coincide(np.array([entry.camera_to_world[:, 3] for entry in entries.values()])):
        raise Refusal(
            f"All {len(entries)} cameras in {listing.source} stand at the same position, so depth cannot be seen. "
            "Check the poses, or take photos from several places."
        )
    by_pose = defaultdict(list)
    for name, entry in entries.items():
        by_pose[entry.camera_to_world.tobytes()].append(name)
    twins = [name for names in by_pose.values() if len(names) > 1 for name in names]
    if twins:
        notes.append(f"These photos share their pose with another, which blurs the result if wrong: {some(twins)}.")

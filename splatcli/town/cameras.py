"""Where the photos are taken from."""

from typing import NamedTuple

import numpy as np

from splatcli.town.spec import TownSpec

HOLD_OUT_EVERY = 8
EYE_HEIGHT = 1.7
FIELD_OF_VIEW = 60.0  # horizontal, in degrees; one lens for all photos, so that only distance sets the scale


class Photo(NamedTuple):
    name: str  # such as street/007
    pose: np.ndarray  # [4, 4] camera to world, OpenGL axes


def focal_length(spec: TownSpec) -> float:
    return float(spec.width / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2)))


def plan_photos(spec: TownSpec) -> list[Photo]:
    groups = {"street": _arc(spec) if spec.forward_facing else _walk(spec), "aerial": _flight(spec)}
    groups["descent"] = _descent(spec)
    return [
        Photo(f"{group}/{number:03d}", pose)
        for group, poses in groups.items()
        for number, pose in enumerate(_keep_ends_for_training(poses))
    ]


def off_path_poses(pose: np.ndarray, distance: float) -> list[np.ndarray]:
    """The view from 30° higher, and from twice as far, of the spot that lies `distance` ahead."""
    x, y, z = ahead = -pose[:3, 2]
    spot, heading, pitch = pose[:3, 3] + distance * ahead, np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))
    return [_pose(spot, heading, pitch - 30, distance), _pose(spot, heading, pitch, 2 * distance)]


def _keep_ends_for_training(poses: list[np.ndarray]) -> list[np.ndarray]:
    """Reorders a path so that every held-out photo has training photos on both sides."""
    poses = list(poses)
    if len(poses) > HOLD_OUT_EVERY:
        poses.insert(0, poses.pop(3))
        if (len(poses) - 1) % HOLD_OUT_EVERY == 0:
            poses.append(poses.pop(-4))
    return poses


def _pose(spot: np.ndarray, heading: float, pitch: float, distance: float = 0.0) -> np.ndarray:
    """A level camera that looks at `spot` from `distance` away. Angles are in degrees."""
    heading, pitch = np.radians([heading, pitch])
    back = -np.array([np.cos(heading) * np.cos(pitch), np.sin(heading) * np.cos(pitch), np.sin(pitch)])
    right = np.array([np.sin(heading), -np.cos(heading), 0])
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(back, right), back, spot + distance * back])
    return pose


def _walk(spec: TownSpec) -> list[np.ndarray]:
    corners = np.array([complex(*corner) for corner in spec.route])
    walked = np.cumsum([0, *np.abs(np.diff(corners))])
    poses = []
    for i, metres in enumerate(np.linspace(0, walked[-1], spec.street_photos)):
        behind, here, ahead = np.interp([metres - 5, metres, metres + 5], walked, corners)
        here += 0.7j * np.sin(2.3 * i) * (ahead - behind) / abs(ahead - behind)
        # No period here divides HOLD_OUT_EVERY, or the held-out photos would all face one way.
        heading = np.angle(ahead - behind, deg=True) + spec.glance * np.sin(0.95 * i)
        eye = np.array([here.real, here.imag, EYE_HEIGHT + 0.15 * np.sin(1.3 * i)])
        poses.append(_pose(eye, heading, -1 + 4 * np.sin(1.9 * i)))
    return poses


def _flight(spec: TownSpec) -> list[np.ndarray]:
    middle = (np.min(spec.route, axis=0) + np.max(spec.route, axis=0)) / 2
    turn = 360 / min(max(spec.aerial_photos, 1), 13.4)
    poses = []
    for i, progress in enumerate(np.linspace(-1, 1, spec.aerial_photos)):
        aim = np.append(middle + np.multiply(spec.survey, [progress, np.sin(1.1 * i)]), 0)
        distance = spec.aerial_distance * (1 + 0.07 * np.sin(1.7 * i))
        poses.append(_pose(aim, 20 + turn * i, 6 * np.sin(2.1 * i) - spec.aerial_pitch, distance))
    return poses


def _descent(spec: TownSpec) -> list[np.ndarray]:
    """Over the street that runs along x, facing the crossing."""
    count = spec.descent_photos
    steps = zip(np.geomspace(spec.aerial_distance, 12, count), np.linspace(spec.aerial_pitch, 10, count), strict=True)
    return [_pose(np.array([0, np.sin(1.3 * i), 0]), 0, -pitch, distance) for i, (distance, pitch) in enumerate(steps)]


def _arc(spec: TownSpec) -> list[np.ndarray]:
    sweep = np.linspace(-1, 1, spec.street_photos)
    return [_pose(np.array([9.0, 8.0, 3.0]), 46 + 11 * s, -30 + 2.5 * np.cos(2 * np.pi * s), 21) for s in sweep]

"""Which photos stereo uses, and which it matches with which."""

import numpy as np

from splatbase.capture.capture import Photo
from splatbase.capture.seeding.depth_map import DepthMap
from splatbase.capture.seeding.frames import Frame

_SAME_PLACE = 1e-4  # in scene units, where the cameras span about 2
_CANDIDATES = 8
_SOURCES = 4
_GOOD_ANGLE = np.radians(8)


def spread_out(photos: list[Photo], count: int) -> list[Photo]:
    """At most `count` photos, each as far as can be from the others in place and heading."""
    if len(photos) <= count:
        return photos
    poses = np.array([photo.camera_to_world for photo in photos])
    places = np.hstack([poses[:, :, 3] / np.ptp(poses[:, :, 3], axis=0).max(), 0.25 * poses[:, :, 2]])
    chosen, gaps = [], np.full(len(photos), np.inf)
    for _ in range(count):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
        gaps[chosen[-1]] = -1
    return [photos[index] for index in sorted(chosen)]


def nearest(frames: list[Frame], count: int) -> list[list[int]]:
    """For each camera, the closest others."""
    positions = np.array([frame.position for frame in frames])
    orders = np.argsort(np.linalg.norm(positions[:, None] - positions, axis=2), kind="stable")
    return [order[order != index][:count].tolist() for index, order in enumerate(orders)]


def by_pose(frames: list[Frame]) -> list[list[int]]:
    """For each camera, the others that do not face away, from the most to the least alike."""
    positions = np.array([frame.position for frame in frames])
    headings = np.array([frame.rotation[:, 2] for frame in frames])
    found = []
    for position, heading in zip(positions, headings, strict=True):
        distances, alignment = np.linalg.norm(positions - position, axis=1), headings @ heading
        order = np.argsort(distances * (2 - alignment) ** 2, kind="stable")
        order = order[(distances[order] > _SAME_PLACE) & (alignment[order] > -0.2)]
        if len(order):  # a photo from almost the same spot fits at any depth
            order = order[distances[order] > 0.1 * np.median(distances[order[:_CANDIDATES]])]
        found.append(order[:_CANDIDATES].tolist())
    return found


def by_overlap(maps: list[DepthMap], index: int, candidates: list[int]) -> list[int]:
    """The few candidates that together confirm most of a map, from far enough aside to tell its depths."""
    own, support = maps[index], {}
    for other in candidates:
        seen = own.seen_by(maps[other])
        baseline = np.linalg.norm(maps[other].frame.position - own.frame.position)
        worth = np.minimum(baseline * own.inverse_depth / _GOOD_ANGLE, 1)
        support[other] = 0.05 * (seen.inside & own.picture.subject) + (seen.agrees & own.trusted) * worth
    chosen: list[int] = []
    wanted = np.ones(own.trusted.shape)
    while support and len(chosen) < _SOURCES:
        chosen.append(max(support, key=lambda other: (support[other] * wanted).sum()))
        wanted *= 1 - 0.6 * np.minimum(support.pop(chosen[-1]), 1)
    return chosen

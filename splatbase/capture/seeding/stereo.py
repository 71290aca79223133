"""Depth maps of posed photos, from those photos alone.

A coarse sweep over every depth at which the cameras overlap finds the scene's range, and a fine one searches it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from splatbase.capture.progress import in_threads
from splatbase.capture.seeding.frames import Frame, Picture
from splatbase.capture.seeding.sweep import sweep

_COARSE_SIDE = 128
_NEIGHBOURS = 4
_SILHOUETTES = 8
_MOST_PLANES = 160
_SAME_PLACE = 1e-4  # in scene units, where the cameras span about 2


@dataclass(frozen=True, eq=False)
class DepthMap:
    picture: Picture
    inverse_depth: np.ndarray  # [H, W]
    trusted: np.ndarray  # [H, W] bool: a neighbour's map agrees
    neighbours: list[int]

    def inverse_range(self) -> tuple[float, float] | None:
        """The far and near ends of what is trusted, with a margin."""
        if self.trusted.sum() < max(0.02 * self.picture.subject.sum(), 8):
            return None
        far, near = np.quantile(self.inverse_depth[self.trusted], [0.01, 0.99])
        margin = 0.2 * (near - far) + 0.03 * near
        return max(far - margin, 0.01 * near), near + margin


def coarse_depth_maps(pictures: list[Picture]) -> list[DepthMap]:
    small = [picture.reduced(_COARSE_SIDE) for picture in pictures]
    frames = [picture.frame for picture in small]
    poses = np.array([(frame.position, frame.rotation[:, 2]) for frame in frames])
    neighbours = [_neighbours(poses, index) for index in range(len(frames))]
    ranges = [_overlap_range(frame, [frames[i] for i in near]) for frame, near in zip(frames, neighbours, strict=True)]
    return _match(small, neighbours, ranges, None, "Finding the depth range")


def fine_depth_maps(pictures: list[Picture], coarse: list[DepthMap]) -> list[DepthMap]:
    """At half size first, so that at full size it is known which photo sees what."""
    neighbours, ranges = [found.neighbours for found in coarse], inverse_ranges(coarse)
    halves = [picture.reduced(max(max(picture.frame.camera.size) // 2, _COARSE_SIDE)) for picture in pictures]
    return _match(pictures, neighbours, ranges, _match(halves, neighbours, ranges, None, "Matching"), "Refining")


def inverse_ranges(maps: list[DepthMap]) -> list[tuple[float, float]]:
    """A photo that matched no other is taken to see as far as the rest do, or else a few times the cameras' span."""
    ranges = [found.inverse_range() for found in maps]
    known = [ends for ends in ranges if ends is not None]
    far, near = np.median(known, axis=0) if known else (1 / 6, 1 / 2)
    return [ends or (far, near) for ends in ranges]


def _neighbours(poses: np.ndarray, index: int) -> list[int]:
    """The other cameras, from the most to the least alike, that stand elsewhere and do not face away."""
    distances = np.linalg.norm(poses[:, 0] - poses[index, 0], axis=1)
    alignment = poses[:, 1] @ poses[index, 1]
    order = np.argsort(distances * (2 - alignment) ** 2, kind="stable")
    return order[(distances[order] > _SAME_PLACE) & (alignment[order] > -0.2)][:_NEIGHBOURS].tolist()


def _probe(frame: Frame, inverse_depths: np.ndarray) -> np.ndarray:
    """[D, 5, 5, 3]: a grid of the frame's pixels at each depth."""
    steps = np.linspace(0.1, 0.9, 5)
    return frame.unproject(
        steps * frame.camera.width, steps[:, None] * frame.camera.height, 1 / inverse_depths[:, None, None]
    )


def _overlap_range(frame: Frame, others: list[Frame]) -> tuple[float, float]:
    if not others:
        return 0.1, 1.0
    baseline = np.median([np.linalg.norm(other.position - frame.position) for other in others])
    candidates = np.linspace(0.002, 2, 200) / baseline
    shared = np.mean([other.project(_probe(frame, candidates))[2].mean(axis=(1, 2)) for other in others], axis=0)
    usable = candidates[shared >= 0.4 * shared.max()]
    return usable[0], max(usable[-1], 1.5 * usable[0])


def _planes(frame: Frame, others: list[Frame], far: float, near: float) -> np.ndarray:
    """About one for each pixel that a point travels in a typical neighbour."""
    points = _probe(frame, np.linspace(far, near, 17))
    travels = []
    for other in others:
        pixels, _, inside = other.project(points)
        steps = np.linalg.norm(np.diff(pixels, axis=0), axis=-1)[inside[1:] & inside[:-1]]
        travels += [16 * np.median(steps)] if len(steps) else []
    return np.linspace(far, near, int(np.clip(np.median(travels or [0]), 24, _MOST_PLANES)))


def _match(
    pictures: list[Picture],
    neighbours: list[list[int]],
    ranges: list[tuple[float, float]],
    earlier: list[DepthMap] | None,
    description: str,
) -> list[DepthMap]:
    cut_out = [picture for picture in pictures if not picture.solid.all()]
    silhouettes = cut_out[:: max(len(cut_out) // _SILHOUETTES, 1)]

    def known(index: int) -> np.ndarray:
        if earlier is None:
            return np.zeros_like(pictures[index].grey)
        trusted = earlier[index].inverse_depth * earlier[index].trusted
        return cv2.resize(trusted, pictures[index].frame.camera.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def inverse_depth(index: int) -> np.ndarray:
        picture, others = pictures[index], [pictures[other] for other in neighbours[index]]
        planes = _planes(picture.frame, [other.frame for other in others], *ranges[index])
        sources = [(pictures[other], known(other)) for other in neighbours[index]]
        return sweep(picture, sources, [other for other in silhouettes if other is not picture], planes)

    found = in_threads(inverse_depth, range(len(pictures)), description)

    def cross_checked(index: int) -> DepthMap:
        picture = pictures[index]
        xyz = picture.frame.unproject_map(1 / found[index])
        agreed = np.zeros_like(picture.subject)
        for other in neighbours[index]:
            agreed |= _agrees(picture.frame, xyz, pictures[other], found[other])
        return DepthMap(picture, found[index], _without_specks(agreed & picture.subject), neighbours[index])

    return in_threads(cross_checked, range(len(pictures)), "Cross-checking")


def _agrees(frame: Frame, xyz: np.ndarray, other: Picture, inverse_depth: np.ndarray) -> np.ndarray:
    """Whether the other photo's map puts each point where `frame` sees it, to within a pixel."""
    pixels, depths, inside = other.frame.project(xyz)
    other_depths = 1 / other.frame.look_up(inverse_depth, pixels)
    theirs = other.frame.position + (xyz - other.frame.position) * (other_depths / np.maximum(depths, 1e-9))[..., None]
    error = np.linalg.norm(frame.project(theirs)[0] - frame.project(xyz)[0], axis=-1)
    return inside & other.frame.look_up(other.subject, pixels) & (error < 1)


def _without_specks(flags: np.ndarray) -> np.ndarray:
    """Small patches agree by chance."""
    return cv2.morphologyEx(flags.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0

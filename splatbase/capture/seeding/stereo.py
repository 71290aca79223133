"""Depth maps of posed photos, from those photos alone.

Planes are found on small copies and refined on ever larger ones. Each round also sees the other photos' maps from the
round before, which tell what is hidden and what space is empty (as in ACMM: Xu and Tao 2019).
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from splatbase.capture.progress import in_threads
from splatbase.capture.seeding import neighbours, patchmatch
from splatbase.capture.seeding.depth_map import DepthMap, without_specks
from splatbase.capture.seeding.frames import Frame, Picture
from splatbase.capture.seeding.patchmatch import MASKED, VOID, Atlas, Cameras, Reference, Search
from splatbase.capture.seeding.votes import ENOUGH_WITNESSES

_COARSEST_SIDE = 64
_SILHOUETTES = 12
_NEAREST, _FARTHEST = 0.5, 200  # in baselines
_SWEEPS = [(6, 4, 4), (4, 2, 2), (2,)]  # in each round, for the smallest size, the next, and all others
_EXPLORING_SIZES = 2
# The most mismatch that a trusted pixel has, if one other map agrees with it and if several do.
_MOST_MISMATCH = (0.4, 0.75)
_MOST_MISMATCH_UNWITNESSED = (0.25, 0.6)
_SPECK = 0.0005  # of a map


class _Match(NamedTuple):
    found: DepthMap
    mismatch: np.ndarray


def depth_maps(pictures: list[Picture], random_seed: int) -> list[DepthMap]:
    longest = max(max(picture.frame.camera.size) for picture in pictures)
    halvings = int(np.log2(max(longest / _COARSEST_SIDE, 1)))
    candidates = sources = neighbours.by_pose([picture.frame for picture in pictures])
    random = np.random.default_rng(random_seed)
    maps: list[DepthMap] = []
    for size in range(halvings + 1):
        reduced = [picture.reduced(round(longest / 2 ** (halvings - size))) for picture in pictures]
        maps = [found.resized(picture) for found, picture in zip(maps, reduced, strict=False)]
        for sweeps in _SWEEPS[min(size, len(_SWEEPS) - 1)]:
            searches = [
                _search(picture.frame, [reduced[other].frame for other in others], sweeps, size, random)
                for picture, others in zip(reduced, candidates, strict=True)
            ]
            maps = _round(reduced, maps, sources, searches)
        if size < min(_EXPLORING_SIZES, halvings):
            sources = [neighbours.by_overlap(maps, *own) for own in enumerate(candidates)]
    return maps


def _search(frame: Frame, others: list[Frame], sweeps: int, size: int, random: np.random.Generator) -> Search:
    baselines = [float(np.linalg.norm(other.position - frame.position)) for other in others] or [1.0]
    farthest, nearest = 1 / (_FARTHEST * max(baselines)), 1 / (_NEAREST * min(baselines))
    focal = float(frame.camera.fx)
    step = 1 / (focal * float(np.median(baselines[:4])))
    return Search(sweeps, size < _EXPLORING_SIZES, farthest, nearest, step, focal, int(random.integers(2**31)))


def _round(
    pictures: list[Picture], earlier: list[DepthMap], sources: list[list[int]], searches: list[Search]
) -> list[DepthMap]:
    """Improves every map on its own, so that no result depends on the number of threads."""
    colours = [_colours(picture) for picture in pictures]
    surfaces = [np.where(m.trusted, m.inverse_depth, -m.inverse_depth) * m.picture.subject for m in earlier]
    atlas = Atlas(
        _packed([_greys(picture) for picture in pictures]),
        _packed(colours),
        _packed(surfaces or [np.zeros_like(picture.grey) for picture in pictures]),
    )
    starts = np.cumsum([0, *(picture.grey.size for picture in pictures)])
    cut_out = [index for index, picture in enumerate(pictures) if not picture.solid.all()]
    silhouettes = cut_out[:: -(-len(cut_out) // _SILHOUETTES) or 1]

    def improved(index: int) -> _Match:
        picture, search = pictures[index], searches[index]

        def cameras(others: list[int]) -> Cameras:
            rows = np.array([_camera_row(picture.frame, pictures[other]) for other in others], np.float32)
            return Cameras(rows.reshape(-1, patchmatch.ROW), starts[others])

        planes = earlier[index].planes.copy() if earlier else _random_planes(picture.grey.shape, search)
        reference = Reference(picture.grey, colours[index], planes, np.ones_like(picture.grey))
        outlines = cameras([other for other in silhouettes if other != index])
        patchmatch.improve(reference, atlas, cameras(sources[index]), outlines, search)
        return _Match(DepthMap(picture, planes, picture.subject, np.zeros_like(picture.subject)), reference.mismatch)

    matches = in_threads(improved, range(len(pictures)), "Matching")
    witnessed = len(pictures) > ENOUGH_WITNESSES
    return in_threads(
        lambda index: _cross_checked(matches[index], [matches[other] for other in sources[index]], witnessed),
        range(len(pictures)),
        "Cross-checking",
    )


def _random_planes(shape: tuple[int, ...], search: Search) -> np.ndarray:
    planes = np.zeros((*shape, 3), np.float32)
    planes[..., 0] = search.farthest + search.nearest * np.random.default_rng(search.random_seed).random(shape) ** 2
    return planes


def _cross_checked(own: _Match, others: list[_Match], witnessed: bool) -> DepthMap:
    close, fair = _MOST_MISMATCH if witnessed else _MOST_MISMATCH_UNWITNESSED
    agreeing = np.zeros(own.mismatch.shape, np.uint8)
    for other in others:
        seen = own.found.seen_by(other.found)
        agreeing += seen.agrees & (seen.read(other.mismatch) < fair)
    allowed = np.array([-1, close, fair], np.float32).take(agreeing, mode="clip")
    trusted = own.found.picture.subject & (cv2.blur(own.mismatch, (3, 3)) < allowed)
    return replace(own.found, trusted=without_specks(trusted, max(round(_SPECK * trusted.size), 20)))


def _packed(maps: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([values.ravel() for values in maps]).view(np.float32)


def _greys(picture: Picture) -> np.ndarray:
    grey = np.pad(picture.grey.round().astype(np.uint8), (0, 1), "edge")
    return np.dstack([grey[:-1, :-1], grey[:-1, 1:], grey[1:, :-1], grey[1:, 1:]])


def _colours(picture: Picture) -> np.ndarray:
    # An outline is known only to a pixel.
    void = cv2.erode((~picture.solid).view(np.uint8), None) > 0
    kinds = np.where(void, VOID, MASKED * ~picture.subject).astype(np.uint8)
    return np.dstack([cv2.GaussianBlur(picture.colour, (3, 3), 0), kinds])


def _camera_row(reference: Frame, other: Picture) -> list[float]:
    (at_infinity, shift), camera, solid = reference.homography_to(other.frame), other.frame.camera, other.solid
    area = camera.fx * camera.fy / (reference.camera.fx * reference.camera.fy)
    # Where an object is whole in a photo, there is none of it beyond the border.
    outside = MASKED if solid[[0, -1]].any() or solid[:, [0, -1]].any() else VOID
    return [*at_infinity.T.ravel(), *shift, *camera.size, reference.parallax(other.frame), area, outside]

"""Seeds on the surfaces that stereo finds, or at random within its range of depths."""

import math
from dataclasses import replace

import numpy as np

from splatbase.capture.capture import Capture, Photo
from splatbase.capture.progress import in_threads
from splatbase.capture.seeding import fuse, neighbours
from splatbase.capture.seeding.depth_map import DepthMap
from splatbase.capture.seeding.fill import filled
from splatbase.capture.seeding.frames import Picture, upward
from splatbase.capture.seeding.seeds import SKY_DISTANCE, Seeds
from splatbase.capture.seeding.sky import with_sky
from splatbase.capture.seeding.votes import without_outvoted
from splatbase.errors import Refusal

_MOST_PHOTOS = 96
_MOST_PIXELS = 2_000_000  # of all maps together
_LONGEST_SIDE = 768
_WITNESSES = 16  # photos that a map is filled and fused against
_OPACITY = 0.5
_SPACING = 1.5  # pixels between seeds


def stereo_seeds(capture: Capture, random_seed: int) -> Seeds:
    photos = neighbours.spread_out(capture.train, _MOST_PHOTOS)
    maps = _complete(_match(capture, photos, _LONGEST_SIDE, random_seed))
    coarse = [found.resized(found.picture.reduced(_seeding_side(found.picture))) for found in maps]
    others = neighbours.nearest([found.frame for found in maps], _WITNESSES)

    def surface(index: int) -> tuple[np.ndarray, ...]:
        return fuse.surfels(coarse[index], fuse.is_first_choice(coarse, index, others[index]))

    columns = zip(*in_threads(surface, range(len(maps)), "Fusing"), strict=True)
    xyz, rgb, covariances, guessed = map(np.concatenate, columns)
    surfaces = {capture.train.index(photo): found.confirmed() for photo, found in zip(photos, maps, strict=True)}
    return replace(Seeds.from_covariances(xyz, rgb, covariances, _OPACITY, guessed), surfaces=surfaces)


def _complete(maps: list[DepthMap]) -> list[DepthMap]:
    """Without contradictions, and with a depth for every pixel."""
    frames = [found.frame for found in maps]
    others, up = neighbours.nearest(frames, _WITNESSES), upward(frames)
    maps = without_outvoted(maps, others)
    far, typical, _ = _inverse_range(maps)
    maps = in_threads(lambda found: with_sky(found, up, min(typical / SKY_DISTANCE, far)), maps, "Finding the sky")
    return in_threads(
        lambda index: filled(maps[index], [maps[other] for other in others[index]], typical),
        range(len(maps)),
        "Filling holes",
    )


def _seeding_side(picture: Picture) -> int:
    return max(round(max(picture.frame.camera.size) / _SPACING), 64)


def random_seeds(capture: Capture, count: int, random_seed: int) -> Seeds:
    """Evenly over the photos' pixels and over inverse depth, where a second photo sees them too."""
    maps = _match(capture, neighbours.spread_out(capture.train, _MOST_PHOTOS), 128, random_seed)
    generator = np.random.default_rng(random_seed)
    candidates, shared, overall = [], [], _inverse_range(maps)
    for found, others in zip(maps, neighbours.by_pose([found.frame for found in maps]), strict=True):
        y, x = np.nonzero(found.picture.subject)
        chosen = generator.integers(max(len(x), 1), size=2 * count // len(maps) + 1 if len(x) else 0)
        x, y = (whole[chosen] + generator.random(len(chosen)) for whole in (x, y))
        far, _, near = _inverse_range([found], overall)
        xyz = found.frame.unproject(x, y, 1 / generator.uniform(far, near, len(chosen)))
        candidates.append(xyz)
        seen = [maps[other].frame.project(xyz)[2] for other in others]
        shared.append(np.any([np.zeros(len(xyz), bool), *seen], axis=0))
    # A few go where only one photo looks, as that must be drawn too.
    weights = np.where(np.concatenate(shared), 1, 0.3)
    chosen = generator.choice(len(weights), min(count, len(weights)), replace=False, p=weights / weights.sum())
    colours = generator.integers(128, 200, (len(chosen), 3), dtype=np.uint8)
    return Seeds.from_points(np.concatenate(candidates)[np.sort(chosen)], colours)


def _match(capture: Capture, photos: list[Photo], longer_side: int, random_seed: int) -> list[DepthMap]:
    """More photos are matched at a smaller size, so that time and memory level off."""
    from splatbase.capture.seeding.stereo import depth_maps  # imports Numba

    shapes = sum(min(photo.camera.size) / max(photo.camera.size) for photo in photos)
    side = min(longer_side, round(math.sqrt(_MOST_PIXELS / shapes)))
    pictures = in_threads(lambda photo: Picture.load(capture.root, photo, side), photos, "Reading")
    if not any(picture.reduced(_seeding_side(picture)).subject.any() for picture in pictures):
        raise Refusal("Every training photo is masked out or transparent, so there is nothing to train on.")
    return depth_maps(pictures, random_seed)


def _inverse_range(maps: list[DepthMap], otherwise: tuple[float, ...] = (1 / 6, 1 / 3, 1 / 2)) -> tuple[float, ...]:
    """The far end, median and near end of what is trusted, with a margin. Else a few times the cameras' span."""
    trusted = np.concatenate([found.inverse_depth[found.trusted] for found in maps])
    if len(trusted) < 50:
        return otherwise
    far, median, near = np.quantile(trusted, [0.01, 0.5, 0.99]).tolist()
    margin = 0.2 * (near - far) + 0.03 * near
    return max(far - margin, 0.5 * far), median, near + margin

"""Seeds on the surfaces that stereo finds, or at random within its range of depths."""

import cv2
import numpy as np

from splatbase.capture.capture import Capture
from splatbase.capture.progress import in_threads
from splatbase.capture.seeding.fill import fill_holes
from splatbase.capture.seeding.frames import Picture
from splatbase.capture.seeding.seeds import Seeds
from splatbase.capture.seeding.stereo import (
    DepthMap,
    coarse_depth_maps,
    fine_depth_maps,
    inverse_ranges,
)
from splatbase.errors import Refusal

FEW_PHOTOS = 12
_MOST_SEEDS = 500_000
_OPACITY = 0.5
_SPACING = 2  # pixels between seeds, and their standard deviation
# A guessed depth's relative doubt grows by this much over a photo's longer side, away from the nearest match.
_DOUBT_GROWTH = 15.0
_MOST_DOUBT = 0.2


def stereo_seeds(capture: Capture) -> Seeds:
    pictures = _load(capture, 512 if len(capture.train) <= FEW_PHOTOS else 256)
    coarse = coarse_depth_maps(pictures)
    maps, ranges = fine_depth_maps(pictures, coarse), inverse_ranges(coarse)
    dense = in_threads(lambda index: _dense(maps[index], sum(ranges[index]) / 2), range(len(maps)), "Filling holes")
    xyz, rgb, radius, smear = (np.concatenate(column) for column in zip(*map(_surface, dense), strict=True))
    return Seeds(xyz.astype(np.float32), rgb, radius.astype(np.float32), _OPACITY, smear.astype(np.float32)).at_most(
        _MOST_SEEDS
    )


def random_seeds(capture: Capture, count: int, generator: np.random.Generator) -> Seeds:
    """Evenly over the photos' pixels and over inverse depth, where a second photo sees them too."""
    maps = coarse_depth_maps(_load(capture, 128))
    candidates, shared = [], []
    for found, (far, near) in zip(maps, inverse_ranges(maps), strict=True):
        y, x = np.nonzero(found.picture.subject)
        chosen = generator.integers(max(len(x), 1), size=2 * count // len(maps) + 1 if len(x) else 0)
        x, y = (whole[chosen] + generator.random(len(chosen)) for whole in (x, y))
        xyz = found.picture.frame.unproject(x, y, 1 / generator.uniform(far, near, len(chosen)))
        candidates.append(xyz)
        seen = [maps[other].picture.frame.project(xyz)[2] for other in found.neighbours]
        shared.append(np.any([np.zeros(len(xyz), bool), *seen], axis=0))
    # A few go where only one photo looks, as that must be drawn too.
    weights = np.where(np.concatenate(shared), 1, 0.3)
    chosen = generator.choice(len(weights), min(count, len(weights)), replace=False, p=weights / weights.sum())
    colours = generator.integers(128, 200, (len(chosen), 3), dtype=np.uint8)
    return Seeds.from_points(np.concatenate(candidates)[np.sort(chosen)], colours)


def _load(capture: Capture, longer_side: int) -> list[Picture]:
    photos = capture.train
    pictures = in_threads(
        lambda index: Picture.load(capture.root, photos[index], longer_side), range(len(photos)), "Reading"
    )
    if not any(picture.reduced(longer_side // _SPACING).subject.any() for picture in pictures):
        raise Refusal("Every training photo is masked out or transparent, so there is nothing to train on.")
    return pictures


def _dense(found: DepthMap, typical: float) -> DepthMap:
    """A map without holes, with one pixel for each seed."""
    picture = found.picture.reduced(max(max(found.picture.frame.camera.size) // _SPACING, 64))
    size = picture.frame.camera.size
    inverse_depth = cv2.resize(cv2.medianBlur(found.inverse_depth, 3), size, interpolation=cv2.INTER_NEAREST_EXACT)
    trusted = cv2.resize(found.trusted.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
    if not trusted.any():
        inverse_depth[:] = typical
    elif picture.solid.all():  # silhouettes bound a sweep's depths better than neighbouring pixels do
        # The sweep's own guess and the filling err differently, so their mean is better than either.
        inverse_depth = (inverse_depth + fill_holes(inverse_depth, trusted, picture.colour)) / 2
    return DepthMap(picture, inverse_depth, trusted, found.neighbours)


def _surface(found: DepthMap) -> tuple[np.ndarray, ...]:
    """Positions, colours, radii and smears. A seed of doubtful depth is drawn out along its ray, and so blurs."""
    frame, depths, subject = found.picture.frame, 1 / found.inverse_depth, found.picture.subject
    xyz = frame.unproject_map(depths)
    from_trusted = cv2.distanceTransform((~found.trusted).view(np.uint8), cv2.DIST_L2, 3) / max(frame.camera.size)
    smear = (xyz - frame.position) * np.minimum(_DOUBT_GROWTH * from_trusted, _MOST_DOUBT)[..., None]
    return xyz[subject], found.picture.colour[subject], depths[subject] / frame.camera.fx, smear[subject]

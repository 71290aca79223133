"""Giving a depth to the pixels that stereo could not."""

from dataclasses import replace

import cv2
import numpy as np

from splatbase.capture.seeding.depth_map import DepthMap, without_specks
from splatbase.capture.seeding.interpolate import fill_holes
from splatbase.capture.seeding.votes import ENOUGH_WITNESSES

_SIDES = (64, 128)  # holes are filled at half size, within these
# How hard a pixel is pulled to a depth, where a neighbour of its own colour pulls with 1.
_BORROWED = _RETREATED = 0.3
_AGREED = 0.01
_SINKING = 0.0003  # to the far end, as a guess does less harm behind the scene than in front of it
_RETREAT, _RETREATS = 0.93, 45
_CLEARANCE = 0.9  # of the distance to a photo's nearest surface, within which nothing stands before it
_ALIKE = 25  # in grey, from 0 to 255
_OUTLINE = 0.1  # a jump of this share of the depth
_KEPT_SHARE, _KEPT_PIXELS = 0.03, 10  # so near to the filling, stereo's own guess is the more exact


def filled(own: DepthMap, others: list[DepthMap], typical: float) -> DepthMap:
    """Holes continue the surfaces round them, but keep out of the space that `others` show to be empty.

    `typical` is the inverse depth for a photo that matched no other.
    """
    if others and not own.picture.solid.all():  # silhouettes bound the guesses better
        return own
    small = own.resized(own.picture.reduced(int(np.clip(max(own.trusted.shape) // 2, *_SIDES))))
    (wanted, weights), smooth = _hints(small, others, typical), None
    for _ in range(2):
        spread = fill_holes(wanted, weights, small.picture.colour, smooth)
        smooth = _retreated(small, spread, others)
        moved = smooth < spread
        wanted[moved], weights[moved] = 0.9 * smooth[moved], _RETREATED

    assert smooth is not None
    large = _enlarged(smooth, own.frame.camera.size)
    parallax = np.median([own.frame.parallax(other.frame) for other in others[:2]] or [1e6])
    astray = np.abs(large - own.inverse_depth) > np.maximum(_KEPT_SHARE * large, _KEPT_PIXELS / parallax)
    guessed = astray & ~own.trusted & ~own.sky
    planes = own.planes * ~guessed[..., None]
    planes[..., 0] += large * guessed
    return replace(own, planes=planes)


def _hints(own: DepthMap, others: list[DepthMap], typical: float) -> tuple[np.ndarray, np.ndarray]:
    """An inverse depth for each pixel, and how much it counts."""
    agreed = np.zeros_like(own.trusted)
    for other in others:
        agreed |= own.seen_by(other).agrees
    borrowed = _borrowed(own, others if len(others) >= ENOUGH_WITNESSES else [])
    cases = [own.trusted, borrowed > 0, without_specks(agreed & own.picture.subject, 1)]
    far = np.quantile(own.inverse_depth[own.trusted], 0.02) if own.trusted.any() else typical
    wanted = np.select(cases, [own.inverse_depth, borrowed, own.inverse_depth], far).astype(np.float32)
    return wanted, np.select([own.sky, *cases], [1e-9, np.inf, _BORROWED, _AGREED], _SINKING)


def _borrowed(own: DepthMap, others: list[DepthMap]) -> np.ndarray:
    """The inverse depth of the nearest surface that others matched, if it has this photo's colour, and else 0."""
    nearest, alike = np.zeros((2, own.trusted.size), np.float32)
    for other in others:
        seen = other.seen_by(own)
        chosen = seen.inside & other.trusted
        pixels, inverse_depth = seen.pixels[chosen], seen.inverse_depth[chosen]
        fits = np.abs(other.picture.grey[chosen] - own.picture.grey.take(pixels)) < _ALIKE
        np.maximum.at(nearest, pixels, inverse_depth)
        np.maximum.at(alike, pixels[fits], inverse_depth[fits])
    return cv2.medianBlur(np.where(alike > 0.97 * nearest, alike, 0).reshape(own.trusted.shape), 3)


def _retreated(own: DepthMap, inverse_depth: np.ndarray, others: list[DepthMap]) -> np.ndarray:
    """Each guess moves away along its ray while more photos see past it, or have it in their face, than confirm it."""
    y, x = np.nonzero(~own.trusted & ~own.sky & own.picture.subject)
    moved = inverse_depth.copy()
    for _ in range(_RETREATS):
        against, points = np.zeros(len(x), np.int8), (x.astype(np.float32), y.astype(np.float32), moved[y, x])
        for other in others:
            seen = other.sight(own.frame, *points)
            known, too_near = seen.read(other.trusted) | seen.read(other.sky), other.nearest / _CLEARANCE
            against += np.where(known, seen.sees_past, seen.inside & (seen.inverse_depth > too_near))
            against -= known & seen.inside & (np.abs(seen.nearer_by) < 3)
        y, x = y[against > 0], x[against > 0]
        if not len(x):
            break
        moved[y, x] *= _RETREAT
    return moved


def _enlarged(inverse_depth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """At an outline, what only one photo sees belongs to the far side."""
    large = cv2.resize(cv2.medianBlur(inverse_depth, 3), size, interpolation=cv2.INTER_LINEAR)
    farthest = cv2.erode(large, np.ones((2 * round(max(size) / max(inverse_depth.shape)) + 1,) * 2, np.uint8))
    return np.where(farthest < (1 - _OUTLINE) * large, farthest, large)

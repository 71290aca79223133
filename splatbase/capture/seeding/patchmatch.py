"""PatchMatch stereo (Bleyer et al. 2011): each pixel tries eight slanted planes at once, and keeps the best.

A plane is an inverse depth and its slopes by x and y, as inverse depth is linear over a plane's image. Pixel centres
lie at whole numbers here.
"""

from typing import NamedTuple

import numpy as np

from splatbase.kernels.maths import clamp
from splatbase.kernels.memory import gather, load_narrow, scratch
from splatbase.kernels.threads import inline, kernel
from splatbase.kernels.vector import (
    NARROW,
    Mask,
    Vec,
    absolute,
    at_least,
    at_most,
    floor,
    lane,
    mask_bits,
    narrow,
    sqrt,
    unpack_bytes,
    where,
)

Array = np.ndarray
Planes = tuple[Vec, Vec, Vec]

# The fourth byte of a pixel's colour.
SUBJECT, MASKED, VOID = 0, 1, 2
# A camera's row: the three columns of the homography at infinity, its shift by inverse depth, and then these.
SHIFT, WIDTH, HEIGHT, PARALLAX, AREA, OUTSIDE, ROW = 9, 12, 13, 14, 15, 16, 17

_WINDOW = np.array([(x, y) for y in range(-2, 3) for x in range(-2, 3) if abs(x * y) < 4])
_SAMPLE_FLOATS, _PLANE_FLOATS = 4 * len(_WINDOW), 3 * NARROW
# Both are variances of grey, from 0 to 255. A blanker window is spread twice as wide.
_NOISE, _BLANK = 2.0, 15.0
_LIKENESS = np.exp(-np.arange(3 * 256, dtype=np.float32) / 100) + 0.01  # by the colours' summed difference
_MOST_WARP = 6  # of a window's area
# Costs are 1 − correlation, so 0 for a perfect match and about 1 for a chance one, plus up to these.
_COLOUR, _DISAGREEING, _IN_FRONT, _BENDING = 0.3, 0.2, 0.3, 0.15
_UNSEEN, _WORST = 0.7, 1.1


class Atlas(NamedTuple):
    """The pixels of all photos, one photo after another. Each is four bytes in a float32, so one load fetches it."""

    greys: Array  # of a pixel, and of those to its right, below it and across
    colours: Array  # slightly blurred
    surfaces: Array  # inverse depths: negative where in doubt, and 0 where unknown


class Cameras(NamedTuple):
    rows: Array  # [S, ROW], from the reference's pixels to theirs
    starts: Array  # [S], in the atlas


class Reference(NamedTuple):
    grey: Array  # [H, W] float32, 0 to 255
    colour: Array  # [H, W, 4] uint8, as in the atlas
    planes: Array  # [H, W, 3], improved in place
    mismatch: Array  # [H, W], written: 1 − the best correlation. A blank window correlates with nothing.


class Search(NamedTuple):
    sweeps: int
    explores: bool
    """Whether to try planes at random, and not only those near the known ones."""
    farthest: float
    nearest: float
    """Both are inverse depths."""
    step: float
    """The change of inverse depth that moves a point by a pixel in a typical source."""
    focal: float
    random_seed: int


@inline
def _transfer(row: Array, x: int, y: int, inverse_depth: Vec) -> tuple[Vec, Vec, Vec, Mask]:
    """Where the points lie in another photo, their depth here over that there, and whether they are in view."""
    depth_ratio = inverse_depth * row[SHIFT + 2] + (row[2] * x + row[5] * y + row[8])
    shrink = 1.0 / at_least(depth_ratio, 1e-6)
    u = (inverse_depth * row[SHIFT] + (row[0] * x + row[3] * y + row[6])) * shrink
    v = (inverse_depth * row[SHIFT + 1] + (row[1] * x + row[4] * y + row[7])) * shrink
    inside = (depth_ratio > 1e-3) & (u > -0.5) & (v > -0.5) & (u < row[WIDTH] - 0.5) & (v < row[HEIGHT] - 0.5)
    return u, v, shrink, inside


@inline
def _nearest_pixel(row: Array, u: Vec, v: Vec, inside: Mask) -> Vec:
    column, line = at_most(floor(u + 0.5), row[WIDTH] - 1), at_most(floor(v + 0.5), row[HEIGHT] - 1)
    return where(inside, line * row[WIDTH] + column, 0.0)


@inline
def _likeness(colour: Array, x: int, y: int, other_x: int, other_y: int) -> float:
    total = np.int64(0)
    for channel in range(3):
        total += abs(np.int64(colour[y, x, channel]) - np.int64(colour[other_y, other_x, channel]))
    return _LIKENESS[total]


@inline
def _read_window(reference: Reference, stride: int, x: int, y: int, samples: Array) -> tuple:
    """Writes each sample's offset, weight, and weight × difference from the mean. Gives their count and variance."""
    height, width = reference.grey.shape
    count, total, mean, square = 0, 0.0, 0.0, 0.0
    for k in range(len(_WINDOW)):
        at_x, at_y = x + stride * _WINDOW[k, 0], y + stride * _WINDOW[k, 1]
        if 0 <= at_x < width and 0 <= at_y < height and reference.colour[at_y, at_x, 3] == SUBJECT:
            weight, grey = _likeness(reference.colour, x, y, at_x, at_y), reference.grey[at_y, at_x]
            samples[4 * count], samples[4 * count + 1] = at_x - x, at_y - y
            samples[4 * count + 2], samples[4 * count + 3] = weight, grey
            count, total, mean, square = count + 1, total + weight, mean + weight * grey, square + weight * grey * grey
    mean /= total
    for k in range(count):
        samples[4 * k + 2] /= total
        samples[4 * k + 3] = samples[4 * k + 2] * (samples[4 * k + 3] - mean)
    return count, max(square / total - mean * mean, 0.0)


@inline
def _moments(greys: Array, start: int, row: Array, warp: tuple, samples: Array, count: int) -> tuple[Vec, Vec]:
    """The warped window's variance, and its covariance with the reference's."""
    u, v, u_by_x, u_by_y, v_by_x, v_by_y = warp
    zero, right, bottom, width = narrow(0.0), narrow(row[WIDTH] - 1), narrow(row[HEIGHT] - 1), row[WIDTH]
    mean, square, covariance = zero, zero, zero
    for k in range(count):
        dx, dy = samples[4 * k], samples[4 * k + 1]
        at_u, at_v = (
            clamp(u + u_by_x * dx + u_by_y * dy, zero, right),
            clamp(v + v_by_x * dx + v_by_y * dy, zero, bottom),
        )
        column, line = floor(at_u), floor(at_v)
        here, beside, below, across = unpack_bytes(gather(greys, start, line * width + column))
        upper, lower = here + (beside - here) * (at_u - column), below + (across - below) * (at_u - column)
        grey = upper + (lower - upper) * (at_v - line)
        weighted = grey * samples[4 * k + 2]
        mean, square, covariance = mean + weighted, square + weighted * grey, covariance + grey * samples[4 * k + 3]
    return at_least(square - mean * mean, 0.0), covariance


@inline
def _matching_costs(
    atlas: Atlas, sources: Cameras, colour: Array, x: int, y: int, planes: Planes, window: tuple
) -> tuple[Vec, Vec]:
    """The cost, and the least mismatch. Only the two best sources count, as the point may be hidden from the rest."""
    (inverse_depth, by_x, by_y), (samples, count, variance) = planes, window
    best, second, least, in_front = narrow(2.0), narrow(2.0), narrow(1.0), narrow(0.0)
    for source in range(len(sources.starts)):
        row, start = sources.rows[source], sources.starts[source]
        u, v, shrink, inside = _transfer(row, x, y, inverse_depth)
        cost = narrow(_UNSEEN)
        if mask_bits(inside):
            pixel = _nearest_pixel(row, u, v, inside)
            red, green, blue, kind = unpack_bytes(gather(atlas.colours, start, pixel))
            surface, ours = gather(atlas.surfaces, start, pixel), inverse_depth * shrink
            # How much nearer the source finds its surface, over what a pixel's error and 1% of the depth allow.
            nearer_by = (absolute(surface) - ours) / (1 / row[PARALLAX] + 0.01 * ours)
            in_front = where(inside & (surface > 0.0) & (nearer_by < -3.0), _IN_FRONT, in_front)

            # The window is warped by the Jacobian of the plane's homography.
            along_u, along_v = row[SHIFT] - u * row[SHIFT + 2], row[SHIFT + 1] - v * row[SHIFT + 2]
            u_by_x, u_by_y = (row[0] - u * row[2] + along_u * by_x), (row[3] - u * row[5] + along_u * by_y)
            v_by_x, v_by_y = (row[1] - v * row[2] + along_v * by_x), (row[4] - v * row[5] + along_v * by_y)
            warp = (u, v, u_by_x * shrink, u_by_y * shrink, v_by_x * shrink, v_by_y * shrink)
            area = (warp[2] * warp[5] - warp[3] * warp[4]) / row[AREA]
            seen = inside & (absolute(kind - MASKED) > 0.5) & (area > 1 / _MOST_WARP) & (area < _MOST_WARP)
            if mask_bits(seen):
                theirs, covariance = _moments(atlas.greys, start, row, warp, samples, count)
                spreads = sqrt((theirs + _NOISE) * (variance + _NOISE))
                unlike = absolute(red - colour[y, x, 0]) + absolute(green - colour[y, x, 1])
                unlike = at_most((unlike + absolute(blue - colour[y, x, 2])) * (1 / 120), 1.0)
                # With the noise in the numerator too, one blank window fits another, and the colour decides.
                found = 1.0 - (covariance + 0.6 * _NOISE) / spreads + _COLOUR * unlike
                found += where(surface != 0.0, _DISAGREEING * at_most(absolute(nearer_by) * (1 / 3), 1.0), 0.0)
                hidden = (surface > 0.0) & (nearer_by > 3.0)
                cost = where(seen, at_most(found, where(hidden, _UNSEEN, _WORST)), cost)
                least = at_most(where(seen, 1.0 - covariance / spreads + _COLOUR * unlike, 1.0), least)
        second, best = at_most(at_least(best, cost), second), at_most(best, cost)
    return 0.6 * best + 0.4 * at_most(second, _UNSEEN) + in_front, least


@inline
def _void_costs(atlas: Atlas, silhouettes: Cameras, x: int, y: int, inverse_depth: Vec) -> Vec:
    """Nothing lies where a cut-out photo shows empty space."""
    cost = narrow(0.0)
    for photo in range(len(silhouettes.starts)):
        row = silhouettes.rows[photo]
        u, v, _, inside = _transfer(row, x, y, inverse_depth)
        kind = unpack_bytes(gather(atlas.colours, silhouettes.starts[photo], _nearest_pixel(row, u, v, inside)))[3]
        cost += where(where(inside, kind, row[OUTSIDE]) > VOID - 0.5, 1.0, 0.0)
    return cost


@inline
def _bending_costs(reference: Reference, x: int, y: int, planes: Planes, step: float) -> Vec:
    """How far the planes are from continuing those of like-coloured neighbours, from 0 to 1."""
    height, width = reference.grey.shape
    cost = narrow(0.0)
    for dx, dy in ((-2, 0), (2, 0), (0, -2), (0, 2)):
        if 0 <= x + dx < width and 0 <= y + dy < height and reference.colour[y + dy, x + dx, 3] == SUBJECT:
            theirs = reference.planes[y + dy, x + dx]
            gap = absolute(planes[0] + planes[1] * dx + planes[2] * dy - theirs[0])
            gap += absolute(planes[0] - (theirs[0] - theirs[1] * dx - theirs[2] * dy))
            weight = 0.25 * _likeness(reference.colour, x, y, x + dx, y + dy)
            cost += weight * at_most(gap * (1 / step), 1.0)
    return cost


@inline
def _either_way() -> float:
    return 2 * np.random.random() - 1


@inline
def _propose(reference: Reference, search: Search, x: int, y: int, direction: int, tried: Array) -> Planes:
    """The pixel's own plane, two just visited, two from further off, two nudged, and one more or less at random."""
    height, width = reference.grey.shape
    for number in range(NARROW):
        dx = dy = 0
        if number == 1:
            dx = -direction
        elif number == 2:
            dy = -direction
        elif number in (3, 4):
            reach = 5 if number == 3 else 20
            dx, dy = int(reach * _either_way()), int(reach * _either_way())
        if not (0 <= x + dx < width and 0 <= y + dy < height) or reference.colour[y + dy, x + dx, 3] != SUBJECT:
            dx = dy = 0
        plane = reference.planes[y + dy, x + dx]
        inverse_depth, by_x, by_y = plane[0] - plane[1] * dx - plane[2] * dy, float(plane[1]), float(plane[2])
        if number == 7 and search.explores:
            inverse_depth = search.nearest * np.random.random() ** 2
            if np.random.random() < 0.5:
                by_x = (1.5 * inverse_depth / search.focal) * _either_way()
                by_y = (2.5 * inverse_depth / search.focal) * _either_way()
        elif number >= 5:
            if number != 6:
                inverse_depth += 3 * search.step * _either_way() ** 3
            if number != 5:
                tilt = (inverse_depth / search.focal + 0.5 * (abs(by_x) + abs(by_y))) * np.random.random()
                by_x, by_y = by_x + tilt * _either_way(), by_y + tilt * _either_way()
        tried[number] = min(max(inverse_depth, search.farthest), search.nearest)
        tried[NARROW + number], tried[2 * NARROW + number] = by_x, by_y
    return load_narrow(tried, 0), load_narrow(tried, NARROW), load_narrow(tried, 2 * NARROW)


@kernel
def improve(reference: Reference, atlas: Atlas, sources: Cameras, silhouettes: Cameras, search: Search) -> None:
    """Sweeps over the reference, from opposite corners in turn."""
    np.random.seed(search.random_seed)  # Numba has a generator for each thread
    height, width = reference.grey.shape
    samples, tried = scratch(_SAMPLE_FLOATS, np.float32), scratch(_PLANE_FLOATS, np.float32)
    for sweep in range(search.sweeps):
        direction = 1 - 2 * (sweep % 2)
        for y in range(height) if direction > 0 else range(height - 1, -1, -1):
            for x in range(width) if direction > 0 else range(width - 1, -1, -1):
                if reference.colour[y, x, 3] != SUBJECT:
                    continue
                count, variance = _read_window(reference, 1, x, y, samples)
                if variance < _BLANK:
                    count, variance = _read_window(reference, 2, x, y, samples)
                planes = _propose(reference, search, x, y, direction, tried)
                costs, mismatch = _matching_costs(
                    atlas, sources, reference.colour, x, y, planes, (samples, count, variance)
                )
                costs += _void_costs(atlas, silhouettes, x, y, planes[0])
                costs += _BENDING * _bending_costs(reference, x, y, planes, 2 * search.step)
                best = 0
                for number in range(1, NARROW):
                    best = number if lane(costs, number) < lane(costs, best) else best
                for part in range(3):
                    reference.planes[y, x, part] = tried[part * NARROW + best]
                reference.mismatch[y, x] = lane(mismatch, best)

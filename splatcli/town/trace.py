"""Finds what a ray hits."""

import math
from typing import Any

import numpy as np

from splatbase.caches import cached_njit
from splatcli.town.solids import CELL, Grid, Vec

GROUND, SKY = -1, -2  # in place of a solid's index
FAR = 2000.0
UP = (0.0, 0.0, 1.0)

kernel = cached_njit(nogil=True, error_model="numpy", fastmath=True, forceinline=True)


@kernel
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def scale(a: Vec, factor: float) -> Vec:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def advance(a: Vec, b: Vec, t: float) -> Vec:
    return a[0] + t * b[0], a[1] + t * b[1], a[2] + t * b[2]


@kernel
def _enter(solid: Any, origin: Vec, ray: Vec) -> tuple[float, Vec]:
    """Where the ray enters a solid (FAR if it misses), and the outward normal there, of any length."""
    rx, ry, rz = (solid.x1 - solid.x0) / 2, (solid.y1 - solid.y0) / 2, (solid.z1 - solid.z0) / 2
    start = (origin[0] - solid.x0 - rx, origin[1] - solid.y0 - ry, origin[2] - solid.z0 - rz)
    if solid.round:
        p, d = (start[0] / rx, start[1] / ry, start[2] / rz), (ray[0] / rx, ray[1] / ry, ray[2] / rz)
        discriminant = dot(p, d) ** 2 - dot(d, d) * (dot(p, p) - 1)
        if discriminant < 0:
            return FAR, UP
        t = -(dot(p, d) + math.sqrt(discriminant)) / dot(d, d)
        p = advance(p, d, t)
        return t, (p[0] / rx, p[1] / ry, p[2] / rz)
    lean_x, lean_y = solid.inset_x / (2 * rz), solid.inset_y / (2 * rz)
    enter, leave, entered = -FAR, FAR, UP
    for side in (-1.0, 1.0):
        for normal, offset in (
            ((side, 0.0, lean_x), rx - solid.inset_x / 2),
            ((0.0, side, lean_y), ry - solid.inset_y / 2),
            ((0.0, 0.0, side), rz),
        ):
            speed, gap = dot(normal, ray), offset - dot(normal, start)
            if speed > 0:
                leave = min(leave, gap / speed)
            elif speed == 0 and gap < 0:
                return FAR, UP
            elif speed < 0 and gap / speed > enter:
                enter, entered = gap / speed, normal
    return (enter if enter <= leave else FAR), entered


@kernel
def _span(low: float, high: float, start: float, inverse: float) -> tuple[float, float]:
    a, b = (low - start) * inverse, (high - start) * inverse
    return min(a, b), max(a, b)


@kernel
def trace(solids: np.ndarray, grid: Grid, origin: Vec, ray: Vec) -> tuple[float, int, Vec]:
    """The nearest hit of origin + t·ray: t, the solid's index, and the unit normal."""
    nearest, hit, normal = FAR, SKY, UP
    if -ray[2] * FAR > origin[2]:
        nearest, hit = -origin[2] / ray[2], GROUND
    tops, starts, members, ceiling = grid
    half_x, half_y = tops.shape[0] * CELL / 2, tops.shape[1] * CELL / 2
    ix, iy, iz = 1 / (ray[0] + 1e-30), 1 / (ray[1] + 1e-30), 1 / (ray[2] + 1e-30)
    x, y, z = origin
    sx, sy, sz = _span(-half_x, half_x, x, ix), _span(-half_y, half_y, y, iy), _span(0.0, ceiling, z, iz)
    t, end = max(0.0, sx[0], sy[0], sz[0]) + 1e-6, min(sx[1], sy[1], sz[1]) - 1e-6
    i, j = int((x + t * ray[0] + half_x) / CELL), int((y + t * ray[1] + half_y) / CELL)
    while t < min(end, nearest):
        exit_x, exit_y = ((i + (ix > 0)) * CELL - half_x - x) * ix, ((j + (iy > 0)) * CELL - half_y - y) * iy
        leave, column = min(exit_x, exit_y), i * tops.shape[1] + j
        if z + min(t * ray[2], leave * ray[2]) <= tops[i, j]:
            for member in range(starts[column], starts[column + 1]):
                s = solids[members[member]]
                sx, sy, sz = _span(s.x0, s.x1, x, ix), _span(s.y0, s.y1, y, iy), _span(s.z0, s.z1, z, iz)
                if max(0.0, sx[0], sy[0], sz[0]) <= min(nearest, sx[1], sy[1], sz[1]):
                    distance, outward = _enter(s, origin, ray)
                    if 0 < distance < nearest:
                        nearest, hit, normal = distance, members[member], outward
        t = leave
        if exit_x < exit_y:
            i += 1 if ix > 0 else -1
        else:
            j += 1 if iy > 0 else -1
    return nearest, hit, scale(normal, 1 / math.sqrt(dot(normal, normal)))

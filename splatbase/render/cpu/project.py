"""From Gaussians to rows of splats: activations, projection, culling and colour."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import clamp, log2, plus, times
from splatbase.kernels.memory import scratch
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, at_least, at_most, broadcast, ceil, floor, sqrt, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.geometry import (
    CHUNK,
    CX,
    CY,
    FX,
    FY,
    HEIGHT,
    NEAR,
    WIDTH,
    Footprint,
    footprint,
    gather,
    get,
    get3,
    pad_to_vectors,
    put,
    scatter,
    view_direction,
)
from splatbase.render.cpu.harmonics import BANDS, C0, write_basis
from splatbase.render.cpu.layout import BLOCK, CONIC_TO_ROW, REACH, ROW, Array
from splatbase.render.types import FAR_PLANE, GSPLAT_TILE

BATCH_FLOATS = 3 * BANDS * LANES


@inline
def _blocks_covered(centre: Vec, extent: Vec, radius: Vec, size: float) -> tuple[Vec, Vec]:
    """The first block and one past the last, along one axis. gsplat draws only in its tiles within `radius`."""
    start = at_least(ceil(centre - extent - 0.5), floor((centre - radius) * (1 / GSPLAT_TILE)) * GSPLAT_TILE)
    stop = at_most(floor(centre + extent + 0.5), ceil((centre + radius) * (1 / GSPLAT_TILE)) * GSPLAT_TILE)
    zero, limit = broadcast(0.0), broadcast(size)
    start, stop = clamp(start, zero, limit), clamp(stop, zero, limit)
    return floor(start * (1 / BLOCK)), where(start < stop, ceil(stop * (1 / BLOCK)), 0.0)


@inline
def _write_shape(splat: Footprint, opacity: Vec, camera: Array, batch: Array) -> Vec:
    """Fills in a batch of rows but for their colour. Returns the radii."""
    x, y = camera[FX] * splat.slope_x + camera[CX], camera[FY] * splat.slope_y + camera[CY]
    skew = 0.5 * (splat.xx - splat.yy)
    largest_variance = 0.5 * (splat.xx + splat.yy) + sqrt(at_least(skew * skew + splat.xy * splat.xy, 0.01))
    radius = at_most(ceil(3.0 * sqrt(largest_variance)), 1e9)
    # Each comparison is false for NaN, so that whatever is broken is culled.
    in_range = (splat.depth > camera[NEAR]) & (splat.depth < FAR_PLANE) & (splat.determinant < 1e37)
    on_screen = (x + radius > 0.0) & (x - radius < camera[WIDTH]) & (y + radius > 0.0) & (y - radius < camera[HEIGHT])
    visible = in_range & on_screen

    log_opacity = at_most(log2(opacity), 16.0)
    reach = (log_opacity + REACH) * (-1 / CONIC_TO_ROW)  # in squared standard deviations
    extent_x = sqrt(reach * splat.xx)
    left, right = _blocks_covered(x, extent_x, radius, camera[WIDTH])
    top, bottom = _blocks_covered(y, sqrt(reach * splat.yy), radius, camera[HEIGHT])
    drawn = visible & (reach > 0.0) & (left < right) & (top < bottom)

    to_row = CONIC_TO_ROW / splat.determinant
    put(batch, layout.X, x)
    put(batch, layout.Y, y)
    put(batch, layout.XX, splat.yy * to_row)
    put(batch, layout.XY, -splat.xy * to_row)
    put(batch, layout.YY, splat.xx * to_row)
    put(batch, layout.LOG_OPACITY, log_opacity)
    put(batch, layout.DEPTH, splat.depth)
    put(batch, layout.DETERMINANT, CONIC_TO_ROW * to_row)
    put(batch, layout.APEX, extent_x * splat.xy / splat.xx)
    put(batch, layout.LEFT, left)
    put(batch, layout.TOP, top)
    put(batch, layout.RIGHT, where(drawn, right, 0.0))
    put(batch, layout.BOTTOM, bottom)
    return where(visible, radius, 0.0)


@inline
def _colour(means: Array, colours: Any, bands: int, ids: Array, start: int, camera: Array, rows: Array) -> None:
    batch, basis = scratch(BATCH_FLOATS, np.float32), scratch(BATCH_FLOATS, np.float32)
    gather(colours[0], 3, ids, start, batch, 0)
    colour = times(broadcast(C0), get3(batch, 0))
    if bands > 0:
        gather(means, 3, ids, start, batch, 0)
        write_basis(view_direction(get3(batch, 0), camera)[0], basis)
        gather(colours[1], 3 * bands, ids, start, batch, 0)
        for band in range(bands):
            colour = plus(colour, times(get(basis, band), get3(batch, 3 * band)))
    for channel in range(3):
        put(batch, channel, clamp(colour[channel] + 0.5, broadcast(0.0), broadcast(1e30)))
    for lane in range(LANES):
        for channel in range(3):
            rows[ids[start + lane], layout.RED + channel] = batch[channel * LANES + lane]


@worker
def _project_chunks(
    queue: Array,
    shape: Any,
    colours: Any,
    opacity_factor: Array,
    bands: int,
    antialiased: bool,
    camera: Array,
    rows: Array,
    radii: Array,
) -> None:
    ids, batch = scratch(CHUNK, np.uint32), scratch(BATCH_FLOATS, np.float32)
    while True:
        first = take(queue) * CHUNK
        if first >= (len(rows)):
            return
        count = min(CHUNK, len(rows) - first)
        for number in range(count):
            ids[number] = first + number
        pad_to_vectors(ids, count)
        for start in range(0, count, LANES):
            splat = footprint(shape, ids, start, camera, batch)
            opacity = splat.opacity
            if antialiased:
                opacity = opacity * sqrt(splat.sharp_determinant / splat.determinant)
            if len(opacity_factor):
                gather(opacity_factor, 1, ids, start, batch, 0)
                opacity = opacity * get(batch, 0)
            put(batch, ROW, _write_shape(splat, opacity, camera, batch))
            scatter(rows, ROW, ids, start, batch, 0)
            for lane in range(LANES):
                radii[ids[start + lane]] = batch[ROW * LANES + lane]

        drawn = 0
        for number in range(first, first + count):
            ids[drawn] = number
            drawn += rows[number, layout.RIGHT] > 0
        pad_to_vectors(ids, drawn)
        for start in range(0, drawn, LANES):
            _colour(shape[0], colours, bands, ids, start, camera, rows)


@kernel
def project(threads: int, args: Any) -> None:
    on_all_threads(threads, _project_chunks, args)

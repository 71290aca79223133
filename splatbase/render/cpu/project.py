"""From Gaussians to rows of splats: activations, projection, culling and colour."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import Vec3, clamp, log2, plus, times
from splatbase.kernels.memory import load_columns, scratch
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
    WIDTH,
    Footprint,
    footprint,
    gather,
    get,
    get3,
    is_in_view,
    pad_to_vectors,
    put,
    put3,
    scatter,
    view_direction,
)
from splatbase.render.cpu.harmonics import BANDS, C0, write_basis
from splatbase.render.cpu.layout import BLOCK, CONIC_TO_ROW, REACH, ROW, TILE_BLOCKS, Array
from splatbase.render.types import GSPLAT_TILE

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
def _tiles_between(first_block: Vec, stop: Vec) -> Vec:
    return ceil(stop * (1 / TILE_BLOCKS)) - floor(first_block * (1 / TILE_BLOCKS))


@inline
def _write_shape(splat: Footprint, opacity: Vec, camera: Array, batch: Array) -> tuple[Vec, Vec]:
    """Fills in a batch of rows but for their colour. Returns the radii, and the number of tiles in each box."""
    x, y = camera[FX] * splat.slope_x + camera[CX], camera[FY] * splat.slope_y + camera[CY]
    skew = 0.5 * (splat.xx - splat.yy)
    largest_variance = 0.5 * (splat.xx + splat.yy) + sqrt(at_least(skew * skew + splat.xy * splat.xy, 0.01))
    radius = at_most(ceil(3.0 * sqrt(largest_variance)), 1e9)
    visible = is_in_view(splat.depth, x, y, radius, camera) & (splat.determinant < 1e37)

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
    left, right = where(drawn, left, 0.0), where(drawn, right, 0.0)
    top, bottom = where(drawn, top, 0.0), where(drawn, bottom, 0.0)
    put3(batch, layout.LEFT, (left, top, right))
    put(batch, layout.BOTTOM, bottom)
    return where(visible, radius, 0.0), _tiles_between(left, right) * _tiles_between(top, bottom)


@inline
def _colour(mean: Vec3, colours: Any, bands: int, ids: Array, start: int, camera: Array) -> Vec3:
    batch, basis = scratch(BATCH_FLOATS, np.float32), scratch(BATCH_FLOATS, np.float32)
    colour = times(broadcast(C0), load_columns(colours[0], ids, start, 0, 3))
    if bands > 0:
        write_basis(view_direction(mean, camera)[0], basis)
        gather(colours[1], 3 * bands, ids, start, batch)
        for band in range(bands):
            colour = plus(colour, times(get(basis, band), get3(batch, 3 * band)))
    return clamp(colour[0] + 0.5, 0.0, 1e30), clamp(colour[1] + 0.5, 0.0, 1e30), clamp(colour[2] + 0.5, 0.0, 1e30)


@worker
def _project_chunks(
    queue: Array,
    shape: Any,
    colours: Any,
    opacity_factor: Array,
    bands: int,
    antialiased: bool,
    camera: Array,
    candidates: Array,
    rows: Array,
    radii: Array,
    tiles_each: Array,
) -> None:
    """`rows` and `tiles_each` have a place for each candidate, and `radii` one for each Gaussian."""
    ids, places, batch = scratch(CHUNK, np.uint32), scratch(CHUNK, np.uint32), scratch(BATCH_FLOATS, np.float32)
    while True:
        first = take(queue) * CHUNK
        if first >= len(rows):
            return
        count = min(CHUNK, len(rows) - first)
        for number in range(count):
            ids[number], places[number] = candidates[first + number], first + number
        pad_to_vectors(ids, count)
        pad_to_vectors(places, count)
        for start in range(0, count, LANES):
            splat = footprint(shape, ids, start, camera)
            opacity = splat.opacity
            if antialiased:
                opacity = opacity * sqrt(splat.sharp_determinant / splat.determinant)
            if len(opacity_factor):
                opacity = opacity * load_columns(opacity_factor, ids, start, 0, 1)[0]
            radius, tiles = _write_shape(splat, opacity, camera, batch)
            put3(batch, layout.RED, _colour(splat.mean, colours, bands, ids, start, camera))
            scatter(rows, ROW, places, start, batch)
            put(batch, 0, radius)
            put(batch, 1, tiles)
            for lane in range(LANES):
                radii[ids[start + lane]], tiles_each[places[start + lane]] = batch[lane], batch[LANES + lane]


@kernel
def project(threads: int, args: Any) -> None:
    on_all_threads(threads, _project_chunks, args)

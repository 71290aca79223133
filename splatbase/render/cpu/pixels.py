"""A tile's pixels as vectors, and a splat's alpha on them: shared by the forward and backward blending kernels."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from splatbase.kernels.maths import exp2
from splatbase.kernels.memory import load, load_halves, prefetch, scratch, store, store_halves
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES, Mask, Vec, absolute, at_most, broadcast, floor, lane_numbers, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.layout import BLOCK, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE, ROW, TILE, TILE_VECTORS, Array
from splatbase.render.cpu.tiles import TileLists

# A tile's state is planes of this many floats, block after block. The padding spreads them over the cache's sets.
PLANE = (TILE_VECTORS + 8) * LANES
CENTRES = 2 * PLANE
_LOOK_AHEAD = 6


@inline
def vector_corner(vector: int) -> tuple[int, int]:
    """The top left of a vector's 4×2 pixels within its tile."""
    return (vector >> 1 & 7) * BLOCK, (vector >> 4) * BLOCK + (vector & 1) * 2


@inline
def write_centres(centres: Array) -> None:
    """Two planes: each pixel's x and y within a tile."""
    lower = floor(lane_numbers(0.0) * (1 / BLOCK))
    for vector in range(TILE_VECTORS):
        x, y = vector_corner(vector)
        store(centres, vector * LANES, lane_numbers(x + 0.5) - lower * BLOCK)
        store(centres, PLANE + vector * LANES, lower + (y + 0.5))


@inline
def tile_corner(lists: TileLists, tile: int) -> tuple[int, int]:
    return tile % lists.columns * TILE, tile // lists.columns * TILE


@inline
def read_pixels(image: Array, channel: int, x: int, y: int) -> Vec:
    """4×2 pixels of a [C, H, W] image, with 0 outside it."""
    _, height, width = image.shape
    if x + BLOCK <= width and y + 2 <= height:
        return load_halves(image, (channel * height + y) * width + x, width)
    lanes = scratch(LANES, np.float32)
    store(lanes, 0, broadcast(0.0))
    for down in range(min(2, height - y)):
        for across in range(min(BLOCK, width - x)):
            lanes[down * BLOCK + across] = image[channel, y + down, x + across]
    return load(lanes, 0)


@inline
def write_pixels(image: Array, channel: int, x: int, y: int, value: Vec) -> None:
    _, height, width = image.shape
    if x + BLOCK <= width and y + 2 <= height:
        store_halves(image, (channel * height + y) * width + x, width, value)
        return
    lanes = scratch(LANES, np.float32)
    store(lanes, 0, value)
    for down in range(min(2, height - y)):
        for across in range(min(BLOCK, width - x)):
            image[channel, y + down, x + across] = lanes[down * BLOCK + across]


@inline
def entry_at(rows: Array, lists: TileLists, start: int, stop: int, place: int) -> Any:
    """The tile's entry at a place in depth order. Asks for a later one's row, as rows lie scattered in memory."""
    later = np.uint64(start + (lists.order[np.uint64(min(place + _LOOK_AHEAD, stop - 1))] & 0xFFFFFFFF))
    prefetch(rows, np.int64(lists.splats[later]) * ROW)
    return np.uint64(start + (lists.order[np.uint64(place)] & 0xFFFFFFFF))


@inline
def pop_block(blocks: int) -> tuple[int, int]:
    """The first block's number, and the mask without it."""
    block = trailing_zeros(blocks)
    return block, blocks ^ (1 << block)


@inline
def read_splat(row: Array, corner: tuple[int, int]) -> tuple[Any, Any]:
    """A row's shape, placed within the tile, and its colour and depth."""
    x, y = broadcast(row[layout.X]) - corner[0], broadcast(row[layout.Y]) - corner[1]
    return (
        (x, y, row[layout.XX], row[layout.XY], row[layout.YY], row[layout.LOG_OPACITY]),
        (row[layout.RED], row[layout.GREEN], row[layout.BLUE], row[layout.DEPTH]),
    )


@inline
def splat_alpha(shape: Any, centres: Array, at: int) -> tuple[Vec, Vec, Vec, Vec, Vec]:
    """Alpha, the offset (dx, dy) from pixel to splat, and half the slope of log₂ α along each."""
    x, y, xx, xy, yy, log_opacity = shape
    dx, dy = x - load(centres, at), y - load(centres, PLANE + at)
    slope_x, slope_y = xx * dx + xy * dy, xy * dx + yy * dy
    alpha = at_most(exp2(dx * slope_x + (dy * slope_y + log_opacity)), MAX_ALPHA)
    return where(alpha > MIN_ALPHA, alpha, 0.0), dx, dy, slope_x, slope_y


@inline
def pass_through(state: Array, at: int, alpha: Vec) -> tuple[Vec, Mask]:
    """Dims the transmittance at `at`. Returns the splat's weight, and which pixels are still open.

    A pixel that has stopped keeps its transmittance negated.
    """
    before = load(state, at)
    weight = alpha * before
    after = before - weight
    still_open = after > MIN_TRANSMITTANCE
    store(state, at, where(still_open, after, -absolute(before)))
    return where(still_open, weight, 0.0), still_open

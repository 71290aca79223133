"""A tile's pixels as vectors: shared by the forward and backward blending kernels."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from splatbase.kernels.maths import quick_exp2
from splatbase.kernels.memory import load, load_block, prefetch, scratch, store, store_block
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES, Mask, Vec, absolute, at_most, broadcast, floor, lane_numbers, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.layout import (
    BLOCK,
    BLOCKS,
    MAX_ALPHA,
    MIN_ALPHA,
    MIN_TRANSMITTANCE,
    ROW,
    TILE,
    TILE_BLOCKS,
    Array,
)
from splatbase.render.cpu.tiles import TileLists

# A tile's state has planes of a vector for each block, the first being transmittance. An odd number of cache lines
# apart, a block's planes fall into different sets of the cache.
PLANE = (BLOCKS + 1) * LANES
_LOOK_AHEAD = 8
_LOG_MIN_ALPHA, _LOG_MAX_ALPHA = math.log2(MIN_ALPHA), math.log2(MAX_ALPHA)
_BLOCK_Y, _BLOCK_X = BLOCK * np.indices((TILE_BLOCKS, TILE_BLOCKS), np.float32).reshape(2, -1)


class Splat(NamedTuple):
    dx: Vec  # from the pixels of the tile's first block to its centre
    dy: Vec
    xx: Vec
    xy: Vec
    yy: Vec
    log_opacity: Vec
    colour: tuple[Vec, Vec, Vec]
    depth: Vec


@inline
def tile_corner(lists: TileLists, tile: int) -> tuple[int, int]:
    return tile % lists.columns * TILE, tile // lists.columns * TILE


@inline
def block_corner(corner: tuple[int, int], block: int) -> tuple[int, int]:
    return corner[0] + (block & 7) * BLOCK, corner[1] + (block >> 3) * BLOCK


@inline
def first_pixels(corner: tuple[int, int]) -> tuple[Vec, Vec]:
    """The centres of those of a tile's first block."""
    down = floor(lane_numbers(0.0) * (1 / BLOCK))
    return lane_numbers(0.5) - down * BLOCK + corner[0], down + 0.5 + corner[1]


@inline
def fetch_ahead(rows: Array, lists: TileLists, entry: int, stop: int) -> None:
    prefetch(rows, np.int64(lists.splats[np.uint64(min(entry + _LOOK_AHEAD, stop - 1))]) * ROW)


@inline
def read_splat(row: Array, pixels: tuple[Vec, Vec]) -> Splat:
    colour = broadcast(row[layout.RED]), broadcast(row[layout.GREEN]), broadcast(row[layout.BLUE])
    xx, xy, yy = broadcast(row[layout.XX]), broadcast(row[layout.XY]), broadcast(row[layout.YY])
    dx, dy = row[layout.X] - pixels[0], row[layout.Y] - pixels[1]
    return Splat(dx, dy, xx, xy, yy, broadcast(row[layout.LOG_OPACITY]), colour, broadcast(row[layout.DEPTH]))


@inline
def next_block(blocks: int) -> tuple[int, int]:
    """The number of the lowest bit that is set, and the other bits."""
    return trailing_zeros(blocks), blocks & (blocks - 1)


@inline
def offsets(splat: Splat, block: int) -> tuple[Vec, Vec, Vec, Vec]:
    """From a block's pixels to the splat's centre, and half the derivatives of log₂ α by those."""
    dx, dy = splat.dx - _BLOCK_X[np.uint64(block)], splat.dy - _BLOCK_Y[np.uint64(block)]
    return dx, dy, splat.xx * dx + splat.xy * dy, splat.xy * dx + splat.yy * dy


@inline
def alpha_at(splat: Splat, offset: tuple[Vec, Vec, Vec, Vec]) -> Vec:
    dx, dy, slope_x, slope_y = offset
    log_alpha = dx * slope_x + (dy * slope_y + splat.log_opacity)
    return where(log_alpha > _LOG_MIN_ALPHA, quick_exp2(at_most(log_alpha, _LOG_MAX_ALPHA)), 0.0)


@inline
def read_pixels(image: Array, channel: int, x: int, y: int) -> Vec:
    """A block of a [C, H, W] image, with 0 outside it."""
    _, height, width = image.shape
    if x + BLOCK <= width and y + BLOCK <= height:
        return load_block(image, (channel * height + y) * width + x, width)
    lanes = scratch(LANES, np.float32)
    store(lanes, 0, broadcast(0.0))
    for down in range(min(BLOCK, height - y)):
        for across in range(min(BLOCK, width - x)):
            lanes[down * BLOCK + across] = image[channel, y + down, x + across]
    return load(lanes, 0)


@inline
def write_pixels(image: Array, channel: int, x: int, y: int, value: Vec) -> None:
    _, height, width = image.shape
    if x + BLOCK <= width and y + BLOCK <= height:
        store_block(image, (channel * height + y) * width + x, width, value)
        return
    lanes = scratch(LANES, np.float32)
    store(lanes, 0, value)
    for down in range(min(BLOCK, height - y)):
        for across in range(min(BLOCK, width - x)):
            image[channel, y + down, x + across] = lanes[down * BLOCK + across]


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

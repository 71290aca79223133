"""A tile's pixels as vectors: shared by the forward and backward blending kernels."""

import numpy as np

from splatbase.kernels.memory import load, load_halves, scratch, store, store_halves
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES, Mask, Vec, absolute, broadcast, where
from splatbase.render.cpu.layout import BLOCK, MIN_TRANSMITTANCE, TILE, TILE_BLOCKS, Array
from splatbase.render.cpu.tiles import TileLists

# A tile's state has up to six planes for each block, the first being transmittance. A plane is two vectors.
PLANE = 2 * LANES
BLOCK_STATE = 6 * PLANE
STATE = TILE_BLOCKS**2 * BLOCK_STATE


@inline
def place_vector(vector: int, corner: tuple[int, int]) -> tuple[int, int, int]:
    """The x and y of the top left of a vector's 4×2 pixels, and where it lies in the tile's state."""
    block, half = vector >> 1, vector & 1
    x, y = corner[0] + (block & 7) * BLOCK, corner[1] + (block >> 3) * BLOCK + 2 * half
    return x, y, block * BLOCK_STATE + half * LANES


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

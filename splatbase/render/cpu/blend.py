"""Front-to-back blending of one image, or of two that share their alphas."""

from typing import Any

import numpy as np

from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, absolute, at_most, broadcast, mask_bits
from splatbase.render.cpu.layout import TILE_VECTORS, Array
from splatbase.render.cpu.pixels import (
    CENTRES,
    PLANE,
    entry_at,
    pass_through,
    pop_block,
    read_splat,
    splat_alpha,
    tile_corner,
    vector_corner,
    write_centres,
    write_pixels,
)
from splatbase.render.cpu.tiles import TileLists

# Planes: transmittance, red, green, blue, depth.
_STATE = 5 * PLANE


@inline
def _reset(state: Array, channels: int) -> None:
    for at in range(0, TILE_VECTORS * LANES, LANES):
        store(state, at, broadcast(1.0))
        for channel in range(1, channels + 1):
            store(state, channel * PLANE + at, broadcast(0.0))


@inline
def _add(state: Array, at: int, alpha: Vec, values: Any, channels: int) -> int:
    """Blends a splat into eight pixels. Returns a bit for each that is still open."""
    weight, still_open = pass_through(state, at, alpha)
    for channel in range(channels):
        plane_at = (channel + 1) * PLANE + at
        store(state, plane_at, load(state, plane_at) + weight * values[channel])
    return mask_bits(still_open)


@inline
def _write_colours(state: Array, at: int, background: Array, rgb: Array, x: int, y: int) -> None:
    transmittance = absolute(load(state, at))
    for channel in range(3):
        colour = load(state, (channel + 1) * PLANE + at) + transmittance * background[channel]
        write_pixels(rgb, channel, x, y, at_most(colour, 1.0))


@worker
def _blend_tiles(
    queue: Array,
    rows: Array,
    lists: TileLists,
    keep: Array,
    background: Array,
    blended: Array,
    rgb: Array,
    coverage: Array,
    depth: Array | None,
    thinned_rgb: Array | None,
) -> None:
    """`keep`, unless empty, picks the splats of `thinned_rgb` if there is one, and else those of the only image.

    Numba compiles a version for each choice of None.
    """
    centres = scratch(CENTRES, np.float32)
    state, thinned = scratch(_STATE, np.float32), scratch(_STATE, np.float32)
    channels = 3 if depth is None else 4
    write_centres(centres)
    while True:
        tile = take(queue)
        if tile >= (len(lists.starts) - 1):
            return
        corner = tile_corner(lists, tile)
        _reset(state, channels)
        if thinned_rgb is not None:
            _reset(thinned, 3)
        open_blocks = -1
        open_thinned_blocks = 0 if thinned_rgb is None else -1
        start, stop = lists.starts[tile], lists.starts[tile + 1]
        for place in range(start, stop):
            entry = entry_at(rows, lists, start, stop, place)
            splat = lists.splats[entry]
            kept = len(keep) == 0 or keep[splat]
            blocks = lists.blocks[entry] & (open_blocks | open_thinned_blocks if kept else open_blocks)
            if thinned_rgb is None and not kept:
                blocks = 0
            blended[entry] = blocks
            if blocks == 0:
                continue
            shape, values = read_splat(rows[splat], corner)
            while blocks != 0:
                block, blocks = pop_block(blocks)
                upper, lower = 2 * block * LANES, (2 * block + 1) * LANES
                upper_alpha, lower_alpha = splat_alpha(shape, centres, upper)[0], splat_alpha(shape, centres, lower)[0]
                still_open = _add(state, upper, upper_alpha, values, channels)
                still_open |= _add(state, lower, lower_alpha, values, channels)
                open_blocks &= ~(np.int64(still_open == 0) << block)
                if thinned_rgb is not None and kept:
                    still_open = _add(thinned, upper, upper_alpha, values, 3) | _add(
                        thinned, lower, lower_alpha, values, 3
                    )
                    open_thinned_blocks &= ~(np.int64(still_open == 0) << block)

        for vector in range(TILE_VECTORS):
            x, y = vector_corner(vector)
            x, y, at = corner[0] + x, corner[1] + y, vector * LANES
            _write_colours(state, at, background, rgb, x, y)
            write_pixels(coverage, 0, x, y, 1.0 - absolute(load(state, at)))
            if depth is not None:
                write_pixels(depth, 0, x, y, load(state, 4 * PLANE + at))
            if thinned_rgb is not None:
                _write_colours(thinned, at, background, thinned_rgb, x, y)


@kernel
def blend(threads: int, args: Any) -> None:
    on_all_threads(threads, _blend_tiles, args)

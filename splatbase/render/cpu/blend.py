"""Front-to-back blending of one image, or of two that share their alphas."""

from typing import Any

import numpy as np

from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, absolute, at_most, broadcast, mask_bits
from splatbase.render.cpu import layout
from splatbase.render.cpu.batch import Batch, fill, new_batch
from splatbase.render.cpu.layout import TILE_VECTORS, Array
from splatbase.render.cpu.pixels import BLOCK_STATE, PLANE, STATE, pass_through, place_vector, tile_corner, write_pixels
from splatbase.render.cpu.tiles import TileLists

# After transmittance, the state's planes are red, green, blue and depth.


@inline
def _reset(state: Array) -> None:
    for at in range(0, STATE, LANES):
        store(state, at, broadcast(0.0))
    for at in range(0, STATE, BLOCK_STATE):
        store(state, at, broadcast(1.0))
        store(state, at + LANES, broadcast(1.0))


@inline
def _add(state: Array, batch: Batch, item: int, rows: Array, channels: int) -> np.int64:
    """Blends an item in. Returns its block's bit if all the block's pixels have stopped."""
    block, row = np.int64(batch.blocks[np.uint64(item)]), rows[batch.splats[np.uint64(item)]]
    at = block * BLOCK_STATE
    upper, upper_open = pass_through(state, at, load(batch.alphas, item * PLANE))
    lower, lower_open = pass_through(state, at + LANES, load(batch.alphas, item * PLANE + LANES))
    for channel in range(channels):
        at += PLANE
        value = row[layout.RED + channel]
        store(state, at, load(state, at) + upper * value)
        store(state, at + LANES, load(state, at + LANES) + lower * value)
    return np.int64((mask_bits(upper_open) | mask_bits(lower_open)) == 0) << block


@inline
def _write_colours(state: Array, at: int, background: Array, rgb: Array, x: int, y: int) -> None:
    transmittance = absolute(load(state, at))
    for channel in range(3):
        colour = load(state, at + (channel + 1) * PLANE) + transmittance * background[channel]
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
    depth: Array,
    thinned_rgb: Array,
) -> None:
    """Empty images are left out. `keep` picks the splats of `thinned_rgb` if there is one, and else those of `rgb`."""
    state, thinned = scratch(STATE, np.float32), scratch(STATE, np.float32)
    batch = new_batch()
    while True:
        tile = take(queue)
        if tile >= len(lists.starts) - 1:
            return
        corner, place = tile_corner(lists, tile), lists.starts[tile]
        _reset(state)
        closed, closed_thinned = np.int64(0), np.int64(-1)
        if thinned_rgb.size:
            _reset(thinned)
            closed_thinned = np.int64(0)
        while place < lists.starts[tile + 1]:
            wanted = (0 if len(keep) and not thinned_rgb.size else ~closed, ~(closed & closed_thinned))
            place, items, kept_items, _ = fill(
                batch, rows, lists, tile, corner, place, keep, lists.blocks, wanted, blended
            )
            if depth.size:
                for item in range(items):
                    closed |= _add(state, batch, item, rows, 4)
            else:
                for item in range(items):
                    closed |= _add(state, batch, item, rows, 3)
            for number in range(kept_items if thinned_rgb.size else 0):
                closed_thinned |= _add(thinned, batch, np.int64(batch.kept_items[number]), rows, 3)

        for vector in range(TILE_VECTORS):
            x, y, at = place_vector(vector, corner)
            _write_colours(state, at, background, rgb, x, y)
            write_pixels(coverage, 0, x, y, 1.0 - absolute(load(state, at)))
            if depth.size:
                write_pixels(depth, 0, x, y, load(state, at + 4 * PLANE))
            if thinned_rgb.size:
                _write_colours(thinned, at, background, thinned_rgb, x, y)


@kernel
def blend(threads: int, args: Any) -> None:
    on_all_threads(threads, _blend_tiles, args)

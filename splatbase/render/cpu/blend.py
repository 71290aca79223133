"""Front-to-back blending of one image, or of two that share their alphas."""

from typing import Any

import numpy as np

from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, absolute, at_most, broadcast, mask_bits
from splatbase.render.cpu.layout import BLOCKS, Array
from splatbase.render.cpu.pixels import (
    PLANE,
    Splat,
    alpha_at,
    block_corner,
    fetch_ahead,
    first_pixels,
    next_block,
    offsets,
    pass_through,
    read_splat,
    tile_corner,
    write_pixels,
)
from splatbase.render.cpu.tiles import TileLists

# After transmittance, the state's planes are red, green, blue and depth, and then the thinned image's four.
_DEPTH, _THINNED, _STATE = 4 * PLANE, 5 * PLANE, 9 * PLANE
_ENTRIES_PER_LOOK = 32  # for blocks that have stopped; a look after each would make the next wait for it


@inline
def _reset(state: Array, first: int, stop: int) -> None:
    for at in range(first, stop, LANES):
        store(state, at, broadcast(at < first + PLANE))


@inline
def _open_blocks(state: Array, first: int) -> np.int64:
    found = np.int64(0)
    for block in range(BLOCKS):
        found |= np.int64(mask_bits(load(state, first + block * LANES) > 0.0) != 0) << block
    return found


@inline
def _add(state: Array, at: int, splat: Splat, alpha: Vec) -> Vec:
    weight, _ = pass_through(state, at, alpha)
    store(state, at + PLANE, load(state, at + PLANE) + weight * splat.colour[0])
    store(state, at + 2 * PLANE, load(state, at + 2 * PLANE) + weight * splat.colour[1])
    store(state, at + 3 * PLANE, load(state, at + 3 * PLANE) + weight * splat.colour[2])
    return weight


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
    """Empty images are left out. `keep` picks the splats of `thinned_rgb` if there is one, and else those of `rgb`.

    Each entry's blocks that were blended are noted in `blended`, which starts as 0.
    """
    state, with_depth, with_thinned = scratch(_STATE, np.float32), depth.size > 0, thinned_rgb.size > 0
    while True:
        tile = take(queue)
        if tile >= len(lists.starts) - 1:
            return
        corner, start, stop = tile_corner(lists, tile), lists.starts[tile], lists.starts[tile + 1]
        pixels, still_open = first_pixels(corner), np.int64(-1)
        _reset(state, 0, _THINNED)
        _reset(state, _THINNED, _STATE if with_thinned else 0)
        while start < stop and still_open != 0:
            for entry in range(start, min(start + _ENTRIES_PER_LOOK, stop)):
                number = lists.splats[np.uint64(entry)]
                is_kept = len(keep) == 0 or keep[number]
                if not (is_kept | with_thinned):
                    continue
                fetch_ahead(rows, lists, entry, stop)
                blocks = lists.blocks[np.uint64(entry)] & still_open
                blended[np.uint64(entry)] = blocks
                splat, kept = read_splat(rows[number], pixels), broadcast(is_kept)
                while blocks != 0:
                    block, blocks = next_block(blocks)
                    at, alpha = block * LANES, alpha_at(splat, offsets(splat, block))
                    weight = _add(state, at, splat, alpha)
                    if with_depth:
                        store(state, at + _DEPTH, load(state, at + _DEPTH) + weight * splat.depth)
                    if with_thinned:
                        _add(state, at + _THINNED, splat, alpha * kept)
            start += _ENTRIES_PER_LOOK
            still_open = _open_blocks(state, 0) | (_open_blocks(state, _THINNED) if with_thinned else 0)

        for block in range(BLOCKS):
            (x, y), at = block_corner(corner, block), block * LANES
            _write_colours(state, at, background, rgb, x, y)
            write_pixels(coverage, 0, x, y, 1.0 - absolute(load(state, at)))
            if with_depth:
                write_pixels(depth, 0, x, y, load(state, at + _DEPTH))
            if with_thinned:
                _write_colours(state, at + _THINNED, background, thinned_rgb, x, y)


@kernel
def blend(threads: int, args: Any) -> None:
    on_all_threads(threads, _blend_tiles, args)

"""The alphas of a tile's next few splats.

One loop from a splat to its pixels' colours is a long chain of dependent steps, on which a processor mostly waits. So
the work goes through a small buffer of *items*, each one splat on one block, in several short loops.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from splatbase.kernels.maths import quick_exp2
from splatbase.kernels.memory import load, prefetch, scratch, store
from splatbase.kernels.threads import inline, macro
from splatbase.kernels.vector import LANES, Vec, at_most, broadcast, floor, lane_numbers, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.layout import BLOCK, MAX_ALPHA, MIN_ALPHA, ROW, TILE_BLOCKS, Array
from splatbase.render.cpu.pixels import PLANE
from splatbase.render.cpu.tiles import TileLists

_ENOUGH = 96
ITEMS = _ENOUGH + TILE_BLOCKS**2
ITEM_FLOATS = ITEMS * PLANE
_LOOK_AHEAD = 8
_LOG_MIN_ALPHA, _LOG_MAX_ALPHA = math.log2(MIN_ALPHA), math.log2(MAX_ALPHA)
_BLOCK_Y, _BLOCK_X = BLOCK * np.indices((TILE_BLOCKS, TILE_BLOCKS), np.float32).reshape(2, -1)


class Batch(NamedTuple):
    alphas: Array  # a plane for each item
    blocks: Array  # of each item
    splats: Array  # of each item
    kept_items: Array
    entries: Array  # that have items
    ends: Array  # of those entries' items


@macro
def new_batch() -> Batch:
    blocks, splats, kept_items = scratch(ITEMS, np.uint32), scratch(ITEMS, np.uint32), scratch(ITEMS, np.uint32)
    entries, ends = scratch(ITEMS, np.uint64), scratch(ITEMS, np.uint32)
    return Batch(scratch(ITEM_FLOATS, np.float32), blocks, splats, kept_items, entries, ends)


@inline
def offsets_in_first_block(row: Array, corner: tuple[int, int]) -> tuple[Vec, Vec]:
    """From the pixels of the upper half of a tile's first block to a splat's centre."""
    down = floor(lane_numbers(0.0) * (1 / BLOCK))
    across = lane_numbers(0.5) - down * BLOCK
    return broadcast(row[layout.X]) - corner[0] - across, broadcast(row[layout.Y]) - corner[1] - (down + 0.5)


@inline
def offsets_in_block(first: tuple[Vec, Vec], block: int) -> tuple[Vec, Vec]:
    return first[0] - _BLOCK_X[np.uint64(block)], first[1] - _BLOCK_Y[np.uint64(block)]


@inline
def _entry_at(lists: TileLists, start: int, place: int) -> np.uint64:
    return np.uint64(start + (lists.order[np.uint64(place)] & 0xFFFFFFFF))


@inline
def fill(
    batch: Batch,
    rows: Array,
    lists: TileLists,
    tile: int,
    corner: tuple[int, int],
    place: int,
    keep: Array,
    touched: Array,
    wanted: tuple[int, int],
    taken: Array,
) -> tuple[int, int, int, int]:
    """Takes entries from `place` on: of the blocks that each has `touched`, those `wanted` of dropped or kept splats.

    Returns the next place, and the numbers of items, kept items and entries. Notes each entry's blocks in `taken`.
    """
    start, stop = lists.starts[tile], lists.starts[tile + 1]
    items = kept_items = entries = 0
    while place < stop and items < _ENOUGH:
        prefetch(rows, np.int64(lists.splats[_entry_at(lists, start, min(place + _LOOK_AHEAD, stop - 1))]) * ROW)
        entry = _entry_at(lists, start, place)
        place += 1
        splat = lists.splats[entry]
        kept = len(keep) > 0 and keep[splat]
        blocks = touched[entry] & (wanted[1] if kept else wanted[0])
        taken[entry] = blocks
        if blocks == 0:
            continue
        row = rows[splat]
        xx, xy, yy, log_opacity = row[layout.XX], row[layout.XY], row[layout.YY], row[layout.LOG_OPACITY]
        first = offsets_in_first_block(row, corner)
        while blocks != 0:
            block = trailing_zeros(blocks)
            blocks ^= 1 << block
            dx, dy = offsets_in_block(first, block)
            slope_y = xy * dx + yy * dy
            upper = dx * (xx * dx + xy * dy) + (dy * slope_y + log_opacity)
            store(batch.alphas, items * PLANE, upper)
            store(batch.alphas, items * PLANE + LANES, upper + 4.0 * (yy - slope_y))  # two rows down
            batch.blocks[np.uint64(items)], batch.splats[np.uint64(items)] = block, splat
            batch.kept_items[np.uint64(kept_items)] = items
            kept_items += kept
            items += 1
        batch.entries[np.uint64(entries)], batch.ends[np.uint64(entries)] = entry, items
        entries += 1

    for item in range(items):
        for at in (item * PLANE, item * PLANE + LANES):
            log_alpha = load(batch.alphas, at)
            store(
                batch.alphas, at, where(log_alpha > _LOG_MIN_ALPHA, quick_exp2(at_most(log_alpha, _LOG_MAX_ALPHA)), 0.0)
            )
    return place, items, kept_items, entries

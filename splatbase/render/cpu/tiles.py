"""Tile lists: which splats touch each tile, in which of its blocks, and in which order.

An *entry* is one splat in one tile. It is made in a *slot*, in the order of the splats, and then sorted into its tile.
Gradients go back through the slots, so each splat's are summed in an order that does not depend on timing.
"""

from typing import Any, NamedTuple

import numpy as np

from splatbase.kernels.maths import clamp
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, run, take, thread_count, worker
from splatbase.kernels.vector import Vec, at_least, broadcast, floor, lane, lane_numbers, narrow, span_bits, sqrt, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.layout import BLOCK, REACH, ROW, TILE, TILE_BLOCKS, Array

_MAKE, _DEAL, _SORT = range(3)
_DIGITS = 256


class Slots(NamedTuple):
    runs: Array  # [runs + 1, 2]: the first splat and the first slot of each thread's share
    splats: Array
    tiles: Array
    blocks: Array


class TileLists(NamedTuple):
    columns: int
    starts: Array  # [tiles + 1]: where each tile's entries start; they run from near to far
    splats: Array  # [entries]
    blocks: Array  # [entries]: a bit for each block of the tile that the splat touches
    keys: Array  # [entries]: the depth's bits << 32 | the slot


def list_tiles(rows: Array, tiles_each: Array, width: int, height: int) -> tuple[TileLists, Slots]:
    """`tiles_each` is the number of tiles in each splat's box."""
    columns, count = -(-width // TILE), 2 * thread_count()
    firsts = len(rows) * np.arange(count + 1) // count
    runs = np.column_stack(
        [firsts, np.cumsum([0, *(part.sum() for part in np.split(tiles_each, firsts[1:-1]))])]
    ).astype(np.int64)

    def each(*kinds: Any) -> list[Array]:
        return [np.empty(runs[-1, 1], kind) for kind in kinds]

    cursors = np.zeros((count, columns * -(-height // TILE)), np.int64)
    slots = Slots(runs, *each(np.uint32, np.uint32, np.int64))
    lists = TileLists(columns, np.zeros(cursors.shape[1] + 1, np.int64), *each(np.uint32, np.int64, np.int64))
    run(_passes, _MAKE, rows, slots, lists, cursors)
    ends = np.cumsum(cursors.T).reshape(-1, count)
    lists.starts[1:], cursors[:] = ends[:, -1], ends.T - cursors
    run(_passes, _DEAL, rows, slots, lists, cursors)
    run(_passes, _SORT, rows, slots, lists, cursors)
    return lists, slots


@inline
def _block_spans(rows: Array, splat: int, tile_y: int) -> tuple[Vec, Vec]:
    """For each of a tile's eight rows of blocks, the first block that the ellipse touches and one past the last."""
    row = rows[splat]
    block_y = lane_numbers(narrow(tile_y * TILE_BLOCKS))
    upper = block_y * BLOCK + 0.5 - row[layout.Y]
    lower = upper + (BLOCK - 1)
    room = (narrow(row[layout.LOG_OPACITY]) + REACH) * -row[layout.XX]
    inverse = -1.0 / narrow(row[layout.XX])
    # Within a band of pixel rows, the ellipse reaches farthest where the band is nearest to its apex.
    dy_left = clamp(narrow(-row[layout.APEX]), upper, lower)
    dy_right = clamp(narrow(row[layout.APEX]), upper, lower)
    left = row[layout.XY] * dy_left - sqrt(at_least(room - row[layout.DETERMINANT] * dy_left * dy_left, 0.0))
    right = row[layout.XY] * dy_right + sqrt(at_least(room - row[layout.DETERMINANT] * dy_right * dy_right, 0.0))
    first, last = narrow(row[layout.LEFT]), narrow(row[layout.RIGHT])
    start = clamp(floor((left * inverse + row[layout.X] + 0.5) * (1 / BLOCK)), first, last)
    stop = clamp(floor((right * inverse + row[layout.X] - 0.5) * (1 / BLOCK)) + 1.0, first, last)
    return start, where((block_y + 1.0 > row[layout.TOP]) & (block_y < row[layout.BOTTOM]), stop, 0.0)


@inline
def _make(rows: Array, splat: int, columns: int, slots: Slots, slot: int, counts: Array) -> int:
    """Fills a splat's slots from `slot` on, and returns the next."""
    left, top = int(rows[splat, layout.LEFT]) >> 3, int(rows[splat, layout.TOP]) >> 3
    right, bottom = (int(rows[splat, layout.RIGHT]) + 7) >> 3, (int(rows[splat, layout.BOTTOM]) + 7) >> 3
    tile_x, tile_y = left, top
    # One loop, as the processor mispredicts the end of each.
    for _ in range((right - left) * (bottom - top)):
        start, stop = _block_spans(rows, splat, tile_y)
        tile, origin, at = np.uint64(tile_y * columns + tile_x), tile_x * TILE_BLOCKS, np.uint64(slot)
        slots.splats[at], slots.tiles[at] = splat, tile
        slots.blocks[at] = span_bits(clamp(start - origin, 0, TILE_BLOCKS), clamp(stop - origin, 0, TILE_BLOCKS))
        counts[tile] += 1
        wraps = tile_x + 1 == right
        slot, tile_x, tile_y = slot + 1, left if wraps else tile_x + 1, tile_y + wraps
    return slot


@inline
def _sort_by_high_half(keys: Array, spare: Array) -> None:
    """A stable radix sort, a byte at a time."""
    places = scratch(_DIGITS, np.uint32)
    for shift in range(32, 64, 8):
        for digit in range(_DIGITS):
            places[digit] = 0
        for key in keys:
            places[(key >> shift) & 255] += 1
        total = 0
        for digit in range(_DIGITS):
            total, places[digit] = total + places[digit], total
        for key in keys:
            digit = (key >> shift) & 255
            spare[places[digit]] = key
            places[digit] += 1
        keys, spare = spare, keys


@worker
def _work(queue: Array, job: int, rows: Array, slots: Slots, lists: TileLists, cursors: Array) -> None:
    while True:
        item = take(queue)
        if item >= (cursors.shape[1] if job == _SORT else len(cursors)):
            return
        if job == _MAKE:
            slot = slots.runs[item, 1]
            for splat in range(slots.runs[item, 0], slots.runs[item + 1, 0]):
                slot = _make(rows, np.uint64(splat), lists.columns, slots, slot, cursors[item])
        elif job == _DEAL:
            for slot in range(slots.runs[item, 1], slots.runs[item + 1, 1]):
                tile, depth = slots.tiles[np.uint64(slot)], rows[slots.splats[np.uint64(slot)], layout.DEPTH]
                # Positive floats sort as their bits do.
                lists.keys[np.uint64(cursors[item, tile])] = np.int64(np.float32(depth).view(np.int32)) << 32 | slot
                cursors[item, tile] += 1
        else:
            start, stop = lists.starts[item], lists.starts[item + 1]
            _sort_by_high_half(lists.keys[start:stop], lists.blocks[start:stop])
            for entry in range(start, stop):
                at = np.uint64(lists.keys[np.uint64(entry)] & 0xFFFFFFFF)
                lists.splats[np.uint64(entry)], lists.blocks[np.uint64(entry)] = slots.splats[at], slots.blocks[at]


@kernel
def _passes(threads: int, args: Any) -> None:
    """One kernel for all three passes, as each kernel adds to the first start's compile time."""
    on_all_threads(threads, _work, args)


@worker
def _collect_runs(
    queue: Array, slots: Slots, d_slots: Array, is_written: Array, ids: Array, d_rows: Array, d_screen: Array
) -> None:
    while True:
        item = take(queue)
        if item >= len(slots.runs) - 1:
            return
        for splat in range(slots.runs[item, 0], slots.runs[item + 1, 0]):
            store(d_rows, splat * ROW, broadcast(0.0))
        for slot in range(slots.runs[item, 1], slots.runs[item + 1, 1]):
            number = slots.splats[np.uint64(slot)]
            own = where(broadcast(is_written[np.uint64(slot)]) > 0.0, load(d_slots, slot * ROW), 0.0)
            total = load(d_rows, np.int64(number) * ROW) + own
            store(d_rows, np.int64(number) * ROW, total)
            d_screen[ids[number], 0], d_screen[ids[number], 1] = (
                lane(total, layout.SCREEN_X),
                lane(total, layout.SCREEN_X + 1),
            )


@kernel
def collect_gradients(threads: int, args: Any) -> None:
    """Sums each splat's slots into its row, and gives its Gaussian the gradient on screen."""
    on_all_threads(threads, _collect_runs, args)

"""Tile lists: which splats touch each tile, in which of its blocks, and in which order.

An *entry* is one splat in one tile. Splats are dealt into runs, and each run has a cursor per tile, so that threads
list entries, and later collect their gradients, in an order that does not depend on timing.
"""

from typing import Any, NamedTuple

import numpy as np

from splatbase.kernels.maths import clamp
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, run, take, thread_count, worker
from splatbase.kernels.vector import LANES, Vec, at_least, broadcast, floor, lane_numbers, span_bits, sqrt, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.layout import BLOCK, REACH, ROW, TILE, TILE_BLOCKS, Array

_COUNT, _LIST, _SORT, _COLLECT = range(4)
_DIGITS = 256


class TileLists(NamedTuple):
    columns: int
    starts: Array  # [tiles + 1]: where each tile's entries start
    run_starts: Array  # [runs, tiles]
    splats: Array  # [entries]
    blocks: Array  # [entries]: a bit for each block of the tile that the splat touches
    order: Array  # [entries]: per tile, from near to far, its depth bits << 32 | an entry's place in the tile


def list_tiles(rows: Array, width: int, height: int) -> TileLists:
    columns = -(-width // TILE)
    runs = 4 * thread_count()
    counts = np.zeros((runs, columns * -(-height // TILE)), np.int64)
    _run_pass(_COUNT, rows, _allocate(columns, counts[0], counts, 0), counts)
    ends = np.cumsum(counts.T).reshape(-1, runs)
    lists = _allocate(columns, np.append(0, ends[:, -1]), np.ascontiguousarray(ends.T - counts), ends[-1, -1])
    _run_pass(_LIST, rows, lists, lists.run_starts.copy())
    _run_pass(_SORT, rows, lists, counts, np.empty_like(lists.order))
    return lists


def collect_gradients(rows: Array, lists: TileLists, blended: Array, d_entries: Array, d_rows: Array) -> None:
    """Sums each splat's rows of `d_entries`, which are written only where `blended` is not 0."""
    _run_pass(_COLLECT, rows, lists, lists.run_starts.copy(), blended, (d_entries, d_rows))


def _allocate(columns: int, starts: Array, run_starts: Array, entries: int) -> TileLists:
    per_entry = (np.empty(entries, dtype) for dtype in (np.uint32, np.int64, np.int64))
    return TileLists(columns, starts, run_starts, *per_entry)


def _run_pass(
    job: int, rows: Array, lists: TileLists, cursors: Array, per_entry: Array | None = None, gradients: Any = None
) -> None:
    run(_passes, job, rows, lists, cursors, lists.order if per_entry is None else per_entry, gradients or (rows, rows))


@inline
def _tile_box(rows: Array, splat: int) -> tuple[int, int, int, int]:
    left, top = int(rows[splat, layout.LEFT]), int(rows[splat, layout.TOP])
    right, bottom = int(rows[splat, layout.RIGHT]), int(rows[splat, layout.BOTTOM])
    bottom = bottom if right > 0 else 0
    return left >> 3, top >> 3, (right + 7) >> 3, (bottom + 7) >> 3


@inline
def _block_spans(rows: Array, splat: int, tile_y: int) -> tuple[Vec, Vec]:
    """For each of a tile's eight rows of blocks, the first block that the ellipse touches and one past the last."""
    row = rows[splat]
    block_y = lane_numbers(tile_y * TILE_BLOCKS)
    upper = block_y * BLOCK + 0.5 - row[layout.Y]
    lower = upper + (BLOCK - 1)
    room = (broadcast(row[layout.LOG_OPACITY]) + REACH) * -row[layout.XX]
    inverse = -1.0 / broadcast(row[layout.XX])
    # Within a band of pixel rows, the ellipse reaches farthest where the band is nearest to its apex.
    dy_left = clamp(broadcast(-row[layout.APEX]), upper, lower)
    dy_right = clamp(broadcast(row[layout.APEX]), upper, lower)
    left = row[layout.XY] * dy_left - sqrt(at_least(room - row[layout.DETERMINANT] * dy_left * dy_left, 0.0))
    right = row[layout.XY] * dy_right + sqrt(at_least(room - row[layout.DETERMINANT] * dy_right * dy_right, 0.0))
    first, last = broadcast(row[layout.LEFT]), broadcast(row[layout.RIGHT])
    start = clamp(floor((left * inverse + row[layout.X] + 0.5) * (1 / BLOCK)), first, last)
    stop = clamp(floor((right * inverse + row[layout.X] - 0.5) * (1 / BLOCK)) + 1.0, first, last)
    return start, where((block_y + 1.0 > row[layout.TOP]) & (block_y < row[layout.BOTTOM]), stop, 0.0)


@inline
def _count(rows: Array, splat: int, lists: TileLists, counts: Array) -> None:
    left, top, right, bottom = _tile_box(rows, splat)
    for tile_y in range(top, bottom):
        for tile_x in range(left, right):
            counts[np.uint64(tile_y * lists.columns + tile_x)] += 1


@inline
def _list(rows: Array, splat: int, lists: TileLists, cursors: Array) -> None:
    left, top, right, bottom = _tile_box(rows, splat)
    # Positive floats sort as their bits do.
    depth_bits = np.int64(np.float32(rows[splat, layout.DEPTH]).view(np.int32)) << 32
    zero, eight = broadcast(0.0), broadcast(TILE_BLOCKS)
    for tile_y in range(top, bottom):
        start, stop = _block_spans(rows, splat, tile_y)
        for tile_x in range(left, right):
            tile = np.uint64(tile_y * lists.columns + tile_x)
            entry = cursors[tile]
            cursors[tile] = entry + 1
            origin = broadcast(tile_x * TILE_BLOCKS)
            lists.splats[entry] = splat
            lists.blocks[entry] = span_bits(clamp(start - origin, zero, eight), clamp(stop - origin, zero, eight))
            lists.order[entry] = depth_bits | (entry - lists.starts[tile])


@inline
def _collect(rows: Array, splat: int, lists: TileLists, cursors: Array, blended: Array, gradients: Any) -> None:
    d_entries, d_rows = gradients
    left, top, right, bottom = _tile_box(rows, splat)
    low = high = broadcast(0.0)
    for tile_y in range(top, bottom):
        for tile_x in range(left, right):
            tile = np.uint64(tile_y * lists.columns + tile_x)
            entry = cursors[tile]
            cursors[tile] = entry + 1
            if blended[entry] != 0:
                low += load(d_entries, entry * ROW)
                high += load(d_entries, entry * ROW + LANES)
    store(d_rows, splat * ROW, low)
    store(d_rows, splat * ROW + LANES, high)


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
def _work(
    queue: Array, job: int, rows: Array, lists: TileLists, cursors: Array, per_entry: Array, gradients: Any
) -> None:
    runs, tiles = cursors.shape
    while True:
        item = take(queue)
        if item >= (tiles if job == _SORT else runs):
            return
        if job == _SORT:
            start, stop = lists.starts[item], lists.starts[item + 1]
            _sort_by_high_half(lists.order[start:stop], per_entry[start:stop])
            continue
        for splat in range(len(rows) * item // runs, len(rows) * (item + 1) // runs):
            if job == _COUNT:
                _count(rows, splat, lists, cursors[item])
            elif job == _LIST:
                _list(rows, splat, lists, cursors[item])
            else:
                _collect(rows, splat, lists, cursors[item], per_entry, gradients)


@kernel
def _passes(threads: int, args: Any) -> None:
    """One kernel for all four passes, as each kernel adds to the first start's compile time."""
    on_all_threads(threads, _work, args)

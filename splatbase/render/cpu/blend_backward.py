"""The gradient of blending.

It runs front to back, as blending did. Each pixel starts with ⟨its final value, its gradient⟩ and takes each splat's
share off, which leaves the share of all behind that splat. So the forward pass stores nothing per pixel and splat.
"""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LN_2
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, broadcast, sums, where, with_sign_of
from splatbase.render.cpu import layout
from splatbase.render.cpu.batch import ITEM_FLOATS, Batch, fill, new_batch, offsets_in_block, offsets_in_first_block
from splatbase.render.cpu.layout import MAX_ALPHA, ROW, TILE_VECTORS, Array
from splatbase.render.cpu.pixels import BLOCK_STATE, PLANE, STATE, pass_through, place_vector, read_pixels, tile_corner
from splatbase.render.cpu.tiles import TileLists

# After transmittance, the state's planes are the share of what lies behind, and the gradients of the four channels.
_BEHIND, _D_RED, _D_GREEN, _D_BLUE, _D_DEPTH = (number * PLANE for number in range(1, 6))
_UNCLAMPED = MAX_ALPHA - 2e-6

# An image's state, and for each item its blending weights and the gradients by ln α.
Layer = tuple[Array, Array, Array]


@inline
def _start_pixels(state: Array, at: int, colours: tuple[Array, Array], x: int, y: int, other_shares: Vec) -> None:
    behind = other_shares
    for channel in range(3):
        colour = read_pixels(colours[0], channel, x, y)
        d_colour = where(colour < 1.0, read_pixels(colours[1], channel, x, y), 0.0)
        store(state, at + _D_RED + channel * PLANE, d_colour)
        behind += colour * d_colour
    store(state, at, broadcast(1.0))
    store(state, at + _BEHIND, behind)


@inline
def _peel(layer: Layer, batch: Batch, item: int, rows: Array, with_depth: bool) -> None:
    """Takes an item off its pixels."""
    state, weights, d_logs = layer
    block, row = np.int64(batch.blocks[np.uint64(item)]), rows[batch.splats[np.uint64(item)]]
    red, green, blue, depth = row[layout.RED], row[layout.GREEN], row[layout.BLUE], row[layout.DEPTH]
    for half in range(2):
        at, slot = block * BLOCK_STATE + half * LANES, item * PLANE + half * LANES
        alpha = load(batch.alphas, slot)
        worth = load(state, at + _D_RED) * red + load(state, at + _D_GREEN) * green + load(state, at + _D_BLUE) * blue
        if with_depth:
            worth += load(state, at + _D_DEPTH) * depth
        weight, still_open = pass_through(state, at, alpha)
        share = weight * worth
        behind = load(state, at + _BEHIND) - share
        store(state, at + _BEHIND, behind)
        store(weights, slot, weight)
        store(d_logs, slot, where(still_open & (alpha < _UNCLAMPED), share - behind * (alpha / (1.0 - alpha)), 0.0))


@inline
def _weighted(layer: Layer, item: int, block: int, plane: int, total: Vec) -> Vec:
    state, weights, _ = layer
    at, slot = block * BLOCK_STATE + plane, item * PLANE
    return total + load(weights, slot) * load(state, at) + load(weights, slot + LANES) * load(state, at + LANES)


@inline
def _sum_entry(
    layers: tuple[Layer, Layer], batch: Batch, items: tuple[int, int], row: Array, corner: Any, options: Any
) -> tuple[Vec, Vec]:
    """An entry's row of gradients, from its items."""
    full, thinned = layers
    with_thinned, with_depth, sign = options
    xx, xy, yy = row[layout.XX], row[layout.XY], row[layout.YY]
    first = offsets_in_first_block(row, corner)
    d_red = d_green = d_blue = d_depth = screen_x = screen_y = broadcast(0.0)
    d_log_opacity = by_x = by_y = by_xx = by_xy = by_yy = broadcast(0.0)
    for item in range(items[0], items[1]):
        block = np.int64(batch.blocks[np.uint64(item)])
        dx, dy = offsets_in_block(first, block)
        upper, lower = load(full[2], item * PLANE), load(full[2], item * PLANE + LANES)
        slope_x, slope_y = xx * dx + xy * dy, xy * dx + yy * dy
        screen_x += with_sign_of(upper * slope_x, sign) + with_sign_of(lower * (slope_x - 2.0 * broadcast(xy)), sign)
        screen_y += with_sign_of(upper * slope_y, sign) + with_sign_of(lower * (slope_y - 2.0 * broadcast(yy)), sign)
        d_red, d_green = _weighted(full, item, block, _D_RED, d_red), _weighted(full, item, block, _D_GREEN, d_green)
        d_blue = _weighted(full, item, block, _D_BLUE, d_blue)
        if with_thinned:
            upper, lower = upper + load(thinned[2], item * PLANE), lower + load(thinned[2], item * PLANE + LANES)
            d_red = _weighted(thinned, item, block, _D_RED, d_red)
            d_green = _weighted(thinned, item, block, _D_GREEN, d_green)
            d_blue = _weighted(thinned, item, block, _D_BLUE, d_blue)
        both, lower_dy = upper + lower, dy - 2.0
        along_x, upper_along_y, lower_along_y = both * dx, upper * dy, lower * lower_dy
        along_y = upper_along_y + lower_along_y
        d_log_opacity += both
        by_x += along_x
        by_y += along_y
        by_xx += along_x * dx
        by_xy += along_y * dx
        by_yy += upper_along_y * dy + lower_along_y * lower_dy
    for item in range(items[0], items[1] if with_depth else 0):
        d_depth = _weighted(full, item, np.int64(batch.blocks[item]), _D_DEPTH, d_depth)

    d_x, d_y = 2 * LN_2 * (xx * by_x + xy * by_y), 2 * LN_2 * (xy * by_x + yy * by_y)
    return (
        sums(d_x, d_y, LN_2 * by_xx, 2 * LN_2 * by_xy, LN_2 * by_yy, LN_2 * d_log_opacity, d_red, d_green),
        sums(d_blue, d_depth, 2 * LN_2 * screen_x, 2 * LN_2 * screen_y),
    )


@worker
def _backward_tiles(
    queue: Array,
    rows: Array,
    lists: TileLists,
    keep: Array,
    absgrad: bool,
    blended: Array,
    colours: tuple[Array, Array],
    coverage: tuple[Array, Array],
    depth: tuple[Array, Array],
    thinned_colours: tuple[Array, Array],
    d_entries: Array,
) -> None:
    """Each pair is an output of the forward pass and its gradient, or is empty."""
    batch = new_batch()
    # The full image is peeled last, so its weights can take the place of the alphas.
    full = (scratch(STATE, np.float32), batch.alphas, scratch(ITEM_FLOATS, np.float32))
    thinned = (scratch(STATE, np.float32), scratch(ITEM_FLOATS, np.float32), scratch(ITEM_FLOATS, np.float32))
    with_depth, with_thinned, sign = depth[1].size > 0, thinned_colours[1].size > 0, broadcast(1 if absgrad else -1)
    while True:
        tile = take(queue)
        if tile >= len(lists.starts) - 1:
            return
        corner, place = tile_corner(lists, tile), lists.starts[tile]
        for vector in range(TILE_VECTORS):
            x, y, at = place_vector(vector, corner)
            other_shares = broadcast(0.0)
            if with_thinned:
                _start_pixels(thinned[0], at, thinned_colours, x, y, other_shares)
            if coverage[1].size:
                other_shares = (read_pixels(coverage[0], 0, x, y) - 1.0) * read_pixels(coverage[1], 0, x, y)
            if with_depth:
                store(full[0], at + _D_DEPTH, read_pixels(depth[1], 0, x, y))
                other_shares += read_pixels(depth[0], 0, x, y) * load(full[0], at + _D_DEPTH)
            _start_pixels(full[0], at, colours, x, y, other_shares)

        while place < lists.starts[tile + 1]:
            place, items, kept_items, entries = fill(
                batch, rows, lists, tile, corner, place, keep, blended, (-1, -1), blended
            )
            for number in range(kept_items if with_thinned else 0):
                _peel(thinned, batch, np.int64(batch.kept_items[number]), rows, False)
            for item in range(items):
                _peel(full, batch, item, rows, with_depth)
            first = 0
            for number in range(entries):
                splat, last = batch.splats[first], int(np.int64(batch.ends[number]))
                options = (with_thinned and keep[splat], with_depth, sign)
                low, high = _sum_entry((full, thinned), batch, (first, last), rows[splat], corner, options)
                store(d_entries, np.int64(batch.entries[number]) * ROW, low)
                store(d_entries, np.int64(batch.entries[number]) * ROW + LANES, high)
                first = last


@kernel
def blend_backward(threads: int, args: Any) -> None:
    on_all_threads(threads, _backward_tiles, args)

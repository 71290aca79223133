"""The gradient of blending.

It runs front to back, as blending did. Each pixel starts with ⟨its final value, its gradient⟩ and takes each splat's
share off, which leaves the share of all behind that splat. So the forward pass stores nothing per pixel and splat.
"""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LN_2, Vec3, dot, plus, times
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, broadcast, sums, where, with_sign_of
from splatbase.render.cpu.layout import BLOCKS, MAX_ALPHA, ROW, Array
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
    read_pixels,
    read_splat,
    tile_corner,
)
from splatbase.render.cpu.tiles import TileLists

# After transmittance, the state's planes are the share of what lies behind, and the gradients of the four channels.
# The thinned image's five follow.
_BEHIND, _D_RED, _D_GREEN, _D_BLUE, _D_DEPTH, _THINNED = (number * PLANE for number in range(1, 7))
_STATE = 11 * PLANE
_UNCLAMPED = MAX_ALPHA - 2e-6
# What turns the sums into a row: it holds logarithms to base 2, and offsets and XY count twice in them.
_FACTORS = np.array([*(LN_2 * n for n in (2, 2, 1, 2, 1, 1)), 1, 1, 1, 1, 2 * LN_2, 2 * LN_2, 0, 0, 0, 0], np.float32)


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
def _d_colour(state: Array, at: int) -> Vec3:
    return load(state, at + _D_RED), load(state, at + _D_GREEN), load(state, at + _D_BLUE)


@inline
def _peel(state: Array, at: int, alpha: Vec, odds: Vec, worth: Vec) -> tuple[Vec, Vec]:
    """Takes a splat off a block. Returns its weights, and the gradients by ln α."""
    weight, still_open = pass_through(state, at, alpha)
    share = weight * worth
    behind = load(state, at + _BEHIND) - share
    store(state, at + _BEHIND, behind)
    return weight, where(still_open & (alpha < _UNCLAMPED), share - behind * odds, 0.0)


@inline
def _peel_entry(state: Array, splat: Splat, blocks: int, kept: Vec, options: tuple[bool, bool, Vec]) -> Vec:
    """An entry's row of gradients."""
    with_thinned, with_depth, sign = options
    d_depth = screen_x = screen_y = d_log_opacity = by_x = by_y = by_xx = by_xy = by_yy = broadcast(0.0)
    d_colour = (d_depth, d_depth, d_depth)
    while blocks != 0:
        block, blocks = next_block(blocks)
        at, offset = block * LANES, offsets(splat, block)
        (dx, dy, slope_x, slope_y), alpha = offset, alpha_at(splat, offset)
        odds, d_pixels = alpha / (1.0 - alpha), _d_colour(state, at)
        worth = dot(d_pixels, splat.colour)
        if with_depth:
            worth += load(state, at + _D_DEPTH) * splat.depth
        weight, d_log = _peel(state, at, alpha, odds, worth)
        d_colour = plus(d_colour, times(weight, d_pixels))
        if with_depth:
            d_depth += weight * load(state, at + _D_DEPTH)
        screen_x += with_sign_of(d_log * slope_x, sign)
        screen_y += with_sign_of(d_log * slope_y, sign)
        if with_thinned:
            d_pixels = _d_colour(state, at + _THINNED)
            weight, d_thinned = _peel(state, at + _THINNED, alpha * kept, odds, dot(d_pixels, splat.colour))
            d_colour, d_log = plus(d_colour, times(weight, d_pixels)), d_log + d_thinned * kept
        along_x, along_y = d_log * dx, d_log * dy
        d_log_opacity += d_log
        by_x += along_x
        by_y += along_y
        by_xx += along_x * dx
        by_xy += along_x * dy
        by_yy += along_y * dy

    d_x, d_y = splat.xx * by_x + splat.xy * by_y, splat.xy * by_x + splat.yy * by_y
    red, green, blue = d_colour
    totals = sums((d_x, d_y, by_xx, by_xy, by_yy, d_log_opacity, red, green, blue, d_depth, screen_x, screen_y))
    return totals * load(_FACTORS, 0)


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
    d_slots: Array,
    is_written: Array,
) -> None:
    """Each pair is an output of the forward pass and its gradient, or is empty."""
    state, with_depth, with_thinned = scratch(_STATE, np.float32), depth[1].size > 0, thinned_colours[1].size > 0
    options = (with_thinned, with_depth, broadcast(1 if absgrad else -1))
    while True:
        tile = take(queue)
        if tile >= len(lists.starts) - 1:
            return
        corner, stop = tile_corner(lists, tile), lists.starts[tile + 1]
        for block in range(BLOCKS):
            (x, y), at = block_corner(corner, block), block * LANES
            other_shares = broadcast(0.0)
            if with_thinned:
                _start_pixels(state, at + _THINNED, thinned_colours, x, y, other_shares)
            if coverage[1].size:
                other_shares = (read_pixels(coverage[0], 0, x, y) - 1.0) * read_pixels(coverage[1], 0, x, y)
            if with_depth:
                store(state, at + _D_DEPTH, read_pixels(depth[1], 0, x, y))
                other_shares += read_pixels(depth[0], 0, x, y) * load(state, at + _D_DEPTH)
            _start_pixels(state, at, colours, x, y, other_shares)

        pixels = first_pixels(corner)
        for entry in range(lists.starts[tile], stop):
            fetch_ahead(rows, lists, entry, stop)
            blocks, number = blended[np.uint64(entry)], lists.splats[np.uint64(entry)]
            if blocks != 0:
                kept, slot = broadcast(with_thinned and keep[number]), lists.keys[np.uint64(entry)] & 0xFFFFFFFF
                store(d_slots, slot * ROW, _peel_entry(state, read_splat(rows[number], pixels), blocks, kept, options))
                is_written[np.uint64(slot)] = True


@kernel
def blend_backward(threads: int, args: Any) -> None:
    on_all_threads(threads, _backward_tiles, args)

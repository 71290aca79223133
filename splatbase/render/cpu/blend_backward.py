"""The gradient of blending.

It runs front to back, as blending did. Each pixel starts with ⟨its final value, its gradient⟩ and takes each splat's
share off, which leaves the share of everything behind that splat. So the forward pass stores nothing per pixel and splat.
"""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LN_2
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Vec, broadcast, sums, where, with_sign_of
from splatbase.render.cpu.layout import MAX_ALPHA, ROW, TILE_VECTORS, Array
from splatbase.render.cpu.pixels import (
    CENTRES,
    PLANE,
    entry_at,
    pass_through,
    pop_block,
    read_pixels,
    read_splat,
    splat_alpha,
    tile_corner,
    vector_corner,
    write_centres,
)
from splatbase.render.cpu.tiles import TileLists

# Planes: transmittance, the share of what lies behind, and the gradients of red, green, blue and depth.
_BEHIND, _D_RED, _D_GREEN, _D_BLUE, _D_DEPTH, _STATE = (number * PLANE for number in range(1, 7))


@inline
def _start_pixels(state: Array, at: int, rgb: Array, d_rgb: Array, x: int, y: int, other_shares: Vec) -> None:
    behind = other_shares
    for channel in range(3):
        colour = read_pixels(rgb, channel, x, y)
        d_colour = where(colour < 1.0, read_pixels(d_rgb, channel, x, y), 0.0)
        store(state, _D_RED + channel * PLANE + at, d_colour)
        behind += colour * d_colour
    store(state, at, broadcast(1.0))
    store(state, _BEHIND + at, behind)


@inline
def _peel(
    state: Array, at: int, alpha: Vec, odds: Vec, values: Any, with_depth: bool, d_values: Any
) -> tuple[Vec, Any]:
    """Takes a splat off eight pixels. Returns the gradient by ln α, and `d_values` with these pixels added."""
    weight, still_open = pass_through(state, at, alpha)
    d_red, d_green, d_blue = load(state, _D_RED + at), load(state, _D_GREEN + at), load(state, _D_BLUE + at)
    worth = d_red * values[0] + d_green * values[1] + d_blue * values[2]
    d_depth = d_values[3]
    if with_depth:
        worth += load(state, _D_DEPTH + at) * values[3]
        d_depth += weight * load(state, _D_DEPTH + at)
    share = weight * worth
    behind = load(state, _BEHIND + at) - share
    store(state, _BEHIND + at, behind)
    d_values = (d_values[0] + weight * d_red, d_values[1] + weight * d_green, d_values[2] + weight * d_blue, d_depth)
    return where(still_open & (alpha < MAX_ALPHA), share - behind * odds, 0.0), d_values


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
    depth: tuple[Array, Array] | None,
    thinned_colours: tuple[Array, Array] | None,
    d_entries: Array,
) -> None:
    """Each pair is an output of the forward pass and its gradient. That of `coverage` may be empty."""
    centres = scratch(CENTRES, np.float32)
    state, thinned = scratch(_STATE, np.float32), scratch(_STATE, np.float32)
    write_centres(centres)
    zero, sign = broadcast(0.0), broadcast(1.0 if absgrad else -1.0)
    while True:
        tile = take(queue)
        if tile >= (len(lists.starts) - 1):
            return
        corner = tile_corner(lists, tile)
        for vector in range(TILE_VECTORS):
            x, y = vector_corner(vector)
            x, y, at = corner[0] + x, corner[1] + y, vector * LANES
            other_shares = zero
            if coverage[1].size:
                other_shares = (read_pixels(coverage[0], 0, x, y) - 1.0) * read_pixels(coverage[1], 0, x, y)
            if depth is not None:
                store(state, _D_DEPTH + at, read_pixels(depth[1], 0, x, y))
                other_shares += read_pixels(depth[0], 0, x, y) * load(state, _D_DEPTH + at)
            _start_pixels(state, at, colours[0], colours[1], x, y, other_shares)
            if thinned_colours is not None:
                _start_pixels(thinned, at, thinned_colours[0], thinned_colours[1], x, y, zero)

        start, stop = lists.starts[tile], lists.starts[tile + 1]
        for place in range(start, stop):
            entry = entry_at(rows, lists, start, stop, place)
            blocks = blended[entry]
            if blocks == 0:
                continue
            splat = lists.splats[entry]
            in_thinned = thinned_colours is not None and keep[splat]
            shape, values = read_splat(rows[splat], corner)
            d_x = d_y = d_xx = d_xy = d_yy = d_log_opacity = screen_x = screen_y = zero
            d_values = (zero, zero, zero, zero)
            while blocks != 0:
                block, blocks = pop_block(blocks)
                for half in range(2):
                    at = (2 * block + half) * LANES
                    alpha, dx, dy, slope_x, slope_y = splat_alpha(shape, centres, at)
                    odds = alpha / (1.0 - alpha)
                    d_log, d_values = _peel(state, at, alpha, odds, values, depth is not None, d_values)
                    screen_x += with_sign_of(d_log * slope_x, sign)
                    screen_y += with_sign_of(d_log * slope_y, sign)
                    if in_thinned:
                        d_thinned_log, d_values = _peel(thinned, at, alpha, odds, values, False, d_values)
                        d_log += d_thinned_log
                    along_x, along_y = d_log * dx, d_log * dy
                    d_log_opacity += d_log
                    d_x += along_x
                    d_y += along_y
                    d_xx += along_x * dx
                    d_xy += along_x * dy
                    d_yy += along_y * dy

            _, _, xx, xy, yy, _ = shape
            d_x, d_y = 2 * LN_2 * (xx * d_x + xy * d_y), 2 * LN_2 * (xy * d_x + yy * d_y)
            d_red, d_green, d_blue, d_depth = d_values
            at = np.int64(entry) * ROW
            store(
                d_entries,
                at,
                sums(d_x, d_y, LN_2 * d_xx, 2 * LN_2 * d_xy, LN_2 * d_yy, LN_2 * d_log_opacity, d_red, d_green),
            )
            store(d_entries, at + LANES, sums(d_blue, d_depth, 2 * LN_2 * screen_x, 2 * LN_2 * screen_y))


@kernel
def blend_backward(threads: int, args: Any) -> None:
    on_all_threads(threads, _backward_tiles, args)

"""From the gradients of rows of splats to those of the Gaussians and the camera."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LOG2_E, Vec3, apply_transposed, cross, dot, plus, product, times
from splatbase.kernels.memory import clear, load, load_columns, scratch, store, store_columns
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Mask, Vec, at_least, broadcast, lane_numbers, mask_bits, sums, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.geometry import (
    CHUNK,
    FX,
    FY,
    Footprint,
    camera_rotation,
    footprint,
    gather,
    get,
    get3,
    pad_to_vectors,
    put,
    put3,
    scatter,
    view_direction,
)
from splatbase.render.cpu.harmonics import BANDS, C0, basis_gradient, write_basis
from splatbase.render.cpu.layout import CONIC_TO_ROW, ROW, Array
from splatbase.render.cpu.project import BATCH_FLOATS

# Throughout, `d_name` is the gradient of the loss by `name`.


@inline
def _colour_backward(
    mean: Vec3, d_row: Array, colour: Vec3, rest: Array, bands: int, ids: Array, start: int, camera: Array, out: Any
) -> Vec3:
    """Writes the coefficients' gradients to `out`. Returns the mean's, through the direction of view."""
    batch, basis = scratch(BATCH_FLOATS, np.float32), scratch(BATCH_FLOATS, np.float32)
    red, green, blue = get3(d_row, layout.RED)
    d_colour = where(colour[0] > 0.0, red, 0.0), where(colour[1] > 0.0, green, 0.0), where(colour[2] > 0.0, blue, 0.0)
    store_columns(out[0], ids, start, 0, times(broadcast(C0), d_colour))
    zero = broadcast(0.0)
    if bands == 0:
        return zero, zero, zero

    direction, nearness = view_direction(mean, camera)
    write_basis(direction, basis)
    gather(rest, 3 * bands, ids, start, batch)
    for band in range(bands):
        d_basis = dot(d_colour, get3(batch, 3 * band))
        put3(batch, 3 * band, times(get(basis, band), d_colour))
        put(basis, band, d_basis)
    if out[1].size:
        scatter(out[1], 3 * bands, ids, start, batch)
    for band in range(bands, BANDS):
        put(basis, band, zero)
    d_direction = basis_gradient(direction, basis)
    return times(nearness, plus(d_direction, times(-dot(d_direction, direction), direction)))


@inline
def _spread_backward(splat: Footprint, d_row: Array, antialiased: bool) -> tuple[Vec3, Vec3]:
    inverse = 1.0 / splat.determinant
    a, b, c = splat.yy * inverse, -splat.xy * inverse, splat.xx * inverse
    # Twice the covariance's gradient is -2 · conic · d_conic · conic.
    d_a = -2 * CONIC_TO_ROW * get(d_row, layout.XX)
    d_b = -CONIC_TO_ROW * get(d_row, layout.XY)
    d_c = -2 * CONIC_TO_ROW * get(d_row, layout.YY)
    d_xx = a * (a * d_a + b * d_b) + b * (a * d_b + b * d_c)
    d_xy = b * (a * d_a + b * d_b) + c * (a * d_b + b * d_c)
    d_yy = b * (b * d_a + c * d_b) + c * (b * d_b + c * d_c)
    d_log_opacity = LOG2_E * get(d_row, layout.LOG_OPACITY)
    if antialiased:  # the opacity was multiplied by √(sharp_determinant / determinant)
        d_xx, d_xy, d_yy = d_xx - d_log_opacity * a, d_xy - d_log_opacity * b, d_yy - d_log_opacity * c
    d_spread_x = plus(times(d_xx, splat.spread_x), times(d_xy, splat.spread_y))
    d_spread_y = plus(times(d_xy, splat.spread_x), times(d_yy, splat.spread_y))
    if antialiased:
        d_normal = times(
            d_log_opacity / at_least(splat.sharp_determinant, 1e-30), cross(splat.spread_x, splat.spread_y)
        )
        d_spread_x = plus(d_spread_x, cross(splat.spread_y, d_normal))
        d_spread_y = plus(d_spread_y, cross(d_normal, splat.spread_x))
    return d_spread_x, d_spread_y


@inline
def _add_lanes(total: Array, at: int, real: Mask, three: Vec3, fourth: Vec) -> None:
    """Adds the sums over the `real` lanes to four floats of `total`."""
    a, b, c = where(real, three[0], 0.0), where(real, three[1], 0.0), where(real, three[2], 0.0)
    store(total, at, load(total, at) + sums((a, b, c, where(real, fourth, 0.0))))


@inline
def _shape_backward(
    splat: Footprint,
    d_row: Array,
    d_offset: Vec3,
    antialiased: bool,
    camera: Array,
    real: Mask,
    d_camera: Array,
) -> tuple[Vec3, Vec3, Any, Vec]:
    """The gradients of the means, scales, quats and opacities. Adds to `d_camera` unless that is empty."""
    d_spread_x, d_spread_y = _spread_backward(splat, d_row, antialiased)
    d_to_x = apply_transposed(splat.axes, product(splat.scales, d_spread_x))
    d_to_y = apply_transposed(splat.axes, product(splat.scales, d_spread_y))

    rotation = camera_rotation(camera)
    nearness = 1.0 / splat.depth
    d_row_x, d_row_y = times(camera[FX] * nearness, d_to_x), times(camera[FY] * nearness, d_to_y)
    d_slope_x = camera[FX] * get(d_row, layout.X) - where(
        splat.slope_x != splat.clamped_x, 0.0, dot(d_row_x, rotation[2])
    )
    d_slope_y = camera[FY] * get(d_row, layout.Y) - where(
        splat.slope_y != splat.clamped_y, 0.0, dot(d_row_y, rotation[2])
    )
    d_zoom = dot(d_to_x, splat.to_x) + dot(d_to_y, splat.to_y) + d_slope_x * splat.slope_x + d_slope_y * splat.slope_y
    d_position = (d_slope_x * nearness, d_slope_y * nearness, get(d_row, layout.DEPTH) - d_zoom * nearness)

    if len(d_camera):
        mean = splat.mean
        d_rotation = (d_row_x, d_row_y, plus(times(-splat.clamped_x, d_row_x), times(-splat.clamped_y, d_row_y)))
        for axis in range(3):
            _add_lanes(
                d_camera, 4 * axis, real, plus(d_rotation[axis], times(d_position[axis], mean)), d_position[axis]
            )
        _add_lanes(d_camera, 12, real, times(broadcast(-1.0), d_offset), broadcast(0.0))

    d_mean = plus(apply_transposed(rotation, d_position), d_offset)
    d_scales = plus(product(d_spread_x, splat.spread_x), product(d_spread_y, splat.spread_y))
    # The gradient by a small turn is a torque, and a turn moves the quaternion by half of itself times the quaternion.
    torque = times(2.0 * splat.inverse_quat_length, plus(cross(d_to_x, splat.to_x), cross(d_to_y, splat.to_y)))
    w, imaginary = splat.quat
    d_quat = (-dot(torque, imaginary), *plus(times(w, torque), cross(torque, imaginary)))
    return d_mean, d_scales, d_quat, LOG2_E * get(d_row, layout.LOG_OPACITY) * (1.0 - splat.opacity)


@inline
def _clear_rows(table: Array, first: int, stop: int) -> None:
    clear(table, min(first, len(table)) * table.shape[1], min(stop, len(table)) * table.shape[1])


@worker
def _backward_chunks(
    queue: Array,
    shape: Any,
    rest: Array,
    bands: int,
    antialiased: bool,
    camera: Array,
    candidates: Array,
    rows: Array,
    d_rows: Array,
    d_shape: Any,
    d_colours: Any,
    d_camera_by_chunk: Array,
) -> None:
    ids, places, d_row = scratch(CHUNK, np.uint32), scratch(CHUNK, np.uint32), scratch(BATCH_FLOATS, np.float32)
    while True:
        chunk = take(queue)
        if chunk >= len(d_camera_by_chunk):
            return
        first, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, len(rows))
        low, high = (
            np.int64(candidates[first]) if chunk else 0,
            np.int64(candidates[stop]) if stop < len(rows) else len(rest),
        )
        for table in d_shape + d_colours:
            _clear_rows(table, low, high)
        touched = 0
        for place in range(first, stop):
            ids[touched], places[touched] = candidates[place], place
            touched += mask_bits(load(d_rows, place * ROW) != 0.0) != 0
        pad_to_vectors(ids, touched)
        pad_to_vectors(places, touched)
        for start in range(0, touched, LANES):
            splat, colour = footprint(shape, ids, start, camera), load_columns(rows, places, start, layout.RED, 3)
            gather(d_rows, layout.DEPTH + 1, places, start, d_row)
            d_offset = _colour_backward(splat.mean, d_row, colour, rest, bands, ids, start, camera, d_colours)
            real = lane_numbers(start) < touched
            found = _shape_backward(splat, d_row, d_offset, antialiased, camera, real, d_camera_by_chunk[chunk])
            store_columns(d_shape[0], ids, start, 0, found[0])
            store_columns(d_shape[1], ids, start, 0, found[1])
            store_columns(d_shape[2], ids, start, 0, found[2])
            store_columns(d_shape[3], ids, start, 0, (found[3],))


@kernel
def project_backward(threads: int, args: Any) -> None:
    on_all_threads(threads, _backward_chunks, args)

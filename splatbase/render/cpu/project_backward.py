"""From the gradients of rows of splats to those of the Gaussians and the camera."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LOG2_E, Vec3, apply_transposed, cross, dot, plus, product, times
from splatbase.kernels.memory import load, scratch, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, take, worker
from splatbase.kernels.vector import LANES, Mask, Vec, at_least, broadcast, lane_numbers, mask_bits, sums, where
from splatbase.render.cpu import layout
from splatbase.render.cpu.geometry import (
    CHUNK,
    FX,
    FY,
    MEAN,
    OPACITY,
    QUAT,
    SCALE,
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
    mean: Vec3, d_row: Array, rows: Array, rest: Array, bands: int, ids: Array, start: int, camera: Array, out: Any
) -> Vec3:
    """Writes the coefficients' gradients to `out`. Returns the mean's, through the direction of view."""
    batch, basis = scratch(BATCH_FLOATS, np.float32), scratch(BATCH_FLOATS, np.float32)
    gather(rows, layout.BLUE + 1, ids, start, batch, 0)
    for channel in range(layout.RED, layout.BLUE + 1):
        put(d_row, channel, where(get(batch, channel) > 0.0, get(d_row, channel), 0.0))
    d_colour = get3(d_row, layout.RED)
    put3(batch, 0, times(broadcast(C0), d_colour))
    scatter(out[0], 3, ids, start, batch, 0)
    zero = broadcast(0.0)
    if bands == 0:
        return zero, zero, zero

    direction, nearness = view_direction(mean, camera)
    write_basis(direction, basis)
    gather(rest, 3 * bands, ids, start, batch, 0)
    for band in range(bands):
        d_basis = dot(d_colour, get3(batch, 3 * band))
        put3(batch, 3 * band, times(get(basis, band), d_colour))
        put(basis, band, d_basis)
    scatter(out[1], 3 * bands, ids, start, batch, 0)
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
    store(total, at, load(total, at) + sums(a, b, c, where(real, fourth, 0.0)))


@inline
def _shape_backward(
    splat: Footprint,
    d_row: Array,
    d_offset: Vec3,
    antialiased: bool,
    camera: Array,
    real: Mask,
    batch: Array,
    d_camera: Array,
) -> None:
    """Replaces the parameters in `batch` by their gradients, and adds to `d_camera` unless that is empty."""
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
        mean = get3(batch, MEAN)
        d_rotation = (d_row_x, d_row_y, plus(times(-splat.clamped_x, d_row_x), times(-splat.clamped_y, d_row_y)))
        for axis in range(3):
            _add_lanes(
                d_camera, 4 * axis, real, plus(d_rotation[axis], times(d_position[axis], mean)), d_position[axis]
            )
        _add_lanes(d_camera, 12, real, times(broadcast(-1.0), d_offset), broadcast(0.0))

    put3(batch, MEAN, plus(apply_transposed(rotation, d_position), d_offset))
    put3(batch, SCALE, plus(product(d_spread_x, splat.spread_x), product(d_spread_y, splat.spread_y)))
    # The gradient by a small turn is a torque, and a turn moves the quaternion by half of itself times the quaternion.
    torque = times(2.0 * splat.inverse_quat_length, plus(cross(d_to_x, splat.to_x), cross(d_to_y, splat.to_y)))
    w, imaginary = splat.quat
    put(batch, QUAT, -dot(torque, imaginary))
    put3(batch, QUAT + 1, plus(times(w, torque), cross(torque, imaginary)))
    put(batch, OPACITY, LOG2_E * get(d_row, layout.LOG_OPACITY) * (1.0 - splat.opacity))


@inline
def _clear_rows(table: Array, first: int, count: int) -> None:
    part = table[first : first + count]
    for at in range(part.size):
        part.flat[at] = 0


@worker
def _backward_chunks(
    queue: Array,
    shape: Any,
    rest: Array,
    bands: int,
    antialiased: bool,
    camera: Array,
    rows: Array,
    d_rows: Array,
    d_shape: Any,
    d_colours: Any,
    d_camera_by_chunk: Array,
) -> None:
    ids = scratch(CHUNK, np.uint32)
    batch, d_row = scratch(BATCH_FLOATS, np.float32), scratch(BATCH_FLOATS, np.float32)
    while True:
        first = take(queue) * CHUNK
        if first >= (len(rows)):
            return
        count = min(CHUNK, len(rows) - first)
        for table in d_shape + d_colours:
            _clear_rows(table, first, count)
        touched = 0
        for number in range(first, first + count):
            ids[touched] = number
            at = number * ROW
            touched += (mask_bits(load(d_rows, at) != 0.0) | mask_bits(load(d_rows, at + 2) != 0.0)) != 0
        pad_to_vectors(ids, touched)
        for start in range(0, touched, LANES):
            splat = footprint(shape, ids, start, camera, batch)
            gather(d_rows, layout.DEPTH + 1, ids, start, d_row, 0)
            d_offset = _colour_backward(get3(batch, MEAN), d_row, rows, rest, bands, ids, start, camera, d_colours)
            real = lane_numbers(start) < touched
            _shape_backward(splat, d_row, d_offset, antialiased, camera, real, batch, d_camera_by_chunk[first // CHUNK])
            scatter(d_shape[0], 3, ids, start, batch, MEAN)
            scatter(d_shape[1], 3, ids, start, batch, SCALE)
            scatter(d_shape[2], 4, ids, start, batch, QUAT)
            scatter(d_shape[3], 1, ids, start, batch, OPACITY)


@kernel
def project_backward(threads: int, args: Any) -> None:
    on_all_threads(threads, _backward_chunks, args)

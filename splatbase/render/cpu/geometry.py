"""The projection of sixteen Gaussians at a time, shared by the forward and backward kernels."""

from typing import Any, NamedTuple

from splatbase.kernels.maths import Vec3, apply, clamp, cross, dot, exp, plus, product, times
from splatbase.kernels.memory import load, load_columns, store, store_columns
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES, Mask, Vec, at_least, broadcast, sqrt
from splatbase.render.cpu.layout import Array
from splatbase.render.types import FAR_PLANE

# Gaussians per item of work.
CHUNK = 512
# The camera is an array: the top three rows of `world_to_camera`, then these.
ORIGIN, FX, FY, CX, CY, WIDTH, HEIGHT, NEAR, BLUR = 12, *range(15, 23)


@inline
def gather(table: Array, columns: int, ids: Array, start: int, batch: Array) -> None:
    """Turns the first columns, at least four, of the rows `ids[start : start + 16]` into vectors of `batch`."""
    for step in range(0, columns, 4):
        column = min(step, columns - 4)
        a, b, c, d = load_columns(table, ids, start, column, 4)
        put3(batch, column, (a, b, c))
        put(batch, column + 3, d)


@inline
def scatter(table: Array, columns: int, ids: Array, start: int, batch: Array) -> None:
    """The reverse of `gather`."""
    for step in range(0, columns, 4):
        column = min(step, columns - 4)
        store_columns(table, ids, start, column, (*get3(batch, column), get(batch, column + 3)))


@inline
def pad_to_vectors(ids: Array, count: int) -> None:
    """Repeats the last id, so that the last vector's spare lanes redo its work."""
    for spare in range(count, (count + LANES - 1) // LANES * LANES):
        ids[spare] = ids[count - 1]


@inline
def get(batch: Array, number: int) -> Vec:
    return load(batch, number * LANES)


@inline
def put(batch: Array, number: int, value: Vec) -> None:
    store(batch, number * LANES, value)


@inline
def get3(batch: Array, first: int) -> Vec3:
    return get(batch, first), get(batch, first + 1), get(batch, first + 2)


@inline
def put3(batch: Array, first: int, value: Vec3) -> None:
    put(batch, first, value[0])
    put(batch, first + 1, value[1])
    put(batch, first + 2, value[2])


@inline
def _camera3(camera: Array, first: int, step: int) -> Vec3:
    return broadcast(camera[first]), broadcast(camera[first + step]), broadcast(camera[first + 2 * step])


@inline
def camera_rotation(camera: Array) -> tuple[Vec3, Vec3, Vec3]:
    return _camera3(camera, 0, 1), _camera3(camera, 4, 1), _camera3(camera, 8, 1)


@inline
def view_direction(mean: Vec3, camera: Array) -> tuple[Vec3, Vec]:
    """The unit vector from the camera to each mean, and one over the distance."""
    offset = plus(mean, times(broadcast(-1.0), _camera3(camera, ORIGIN, 1)))
    nearness = 1.0 / at_least(sqrt(dot(offset, offset)), 1e-12)
    return times(nearness, offset), nearness


class Footprint(NamedTuple):
    mean: Vec3
    depth: Vec
    slope_x: Vec  # x / z in the camera's frame
    slope_y: Vec
    clamped_x: Vec  # the slope at which the projection is linearised
    clamped_y: Vec
    quat: tuple[Vec, Vec3]  # of unit length
    inverse_quat_length: Vec
    axes: tuple[Vec3, Vec3, Vec3]
    scales: Vec3
    to_x: Vec3  # the Jacobian of a pixel's x by world position
    to_y: Vec3
    spread_x: Vec3  # the x of the three scaled axes on screen
    spread_y: Vec3
    xx: Vec  # the covariance on screen, blurred
    xy: Vec
    yy: Vec
    sharp_determinant: Vec
    determinant: Vec
    opacity: Vec


@inline
def _clamp_to_view(slope: Vec, focal: float, centre: float, size: float) -> Vec:
    margin = 0.15 * size
    return clamp(slope, -(centre + margin) / focal, (size - centre + margin) / focal)


@inline
def centre_of(mean: Vec3, camera: Array) -> tuple[Vec, Vec, Vec, Vec, Vec, Vec3, Vec3]:
    """A footprint's fields that depend on the mean alone."""
    rotation = camera_rotation(camera)
    along_x, along_y, depth = plus(apply(rotation, mean), _camera3(camera, 3, 4))
    nearness = 1.0 / depth
    slope_x, slope_y = along_x * nearness, along_y * nearness
    clamped_x = _clamp_to_view(slope_x, camera[FX], camera[CX], camera[WIDTH])
    clamped_y = _clamp_to_view(slope_y, camera[FY], camera[CY], camera[HEIGHT])
    to_x = times(camera[FX] * nearness, plus(rotation[0], times(-clamped_x, rotation[2])))
    to_y = times(camera[FY] * nearness, plus(rotation[1], times(-clamped_y, rotation[2])))
    return depth, slope_x, slope_y, clamped_x, clamped_y, to_x, to_y


@inline
def is_in_view(depth: Vec, x: Vec, y: Vec, radius: Vec, camera: Array) -> Mask:
    """Each comparison is false for NaN, so that whatever is broken is culled."""
    on_screen = (x + radius > 0.0) & (x - radius < camera[WIDTH]) & (y + radius > 0.0) & (y - radius < camera[HEIGHT])
    return (depth > camera[NEAR]) & (depth < FAR_PLANE) & on_screen


@inline
def footprint(shape: Any, ids: Array, start: int, camera: Array) -> Footprint:
    """Projects sixteen Gaussians of `shape`: means, scales, quats and opacities."""
    mean, log_scales = load_columns(shape[0], ids, start, 0, 3), load_columns(shape[1], ids, start, 0, 3)
    quat, (logit,) = load_columns(shape[2], ids, start, 0, 4), load_columns(shape[3], ids, start, 0, 1)
    depth, slope_x, slope_y, clamped_x, clamped_y, to_x, to_y = centre_of(mean, camera)
    w, imaginary = quat[0], quat[1:]
    inverse_length = 1.0 / at_least(sqrt(w * w + dot(imaginary, imaginary)), 1e-12)
    w = w * inverse_length
    x, y, z = times(inverse_length, imaginary)
    axes = (
        (1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y + w * z), 2.0 * (x * z - w * y)),
        (2.0 * (x * y - w * z), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z + w * x)),
        (2.0 * (x * z + w * y), 2.0 * (y * z - w * x), 1.0 - 2.0 * (x * x + y * y)),
    )
    scales = exp(log_scales[0]), exp(log_scales[1]), exp(log_scales[2])
    spread_x, spread_y = product(scales, apply(axes, to_x)), product(scales, apply(axes, to_y))
    xx, yy = dot(spread_x, spread_x), dot(spread_y, spread_y)
    # As a sum of squares, the determinant of a long, thin splat does not cancel to noise.
    normal = cross(spread_x, spread_y)
    sharp_determinant = dot(normal, normal)
    return Footprint(
        mean,
        depth,
        slope_x,
        slope_y,
        clamped_x,
        clamped_y,
        (w, (x, y, z)),
        inverse_length,
        axes,
        scales,
        to_x,
        to_y,
        spread_x,
        spread_y,
        xx + camera[BLUR],
        dot(spread_x, spread_y),
        yy + camera[BLUR],
        sharp_determinant,
        sharp_determinant + camera[BLUR] * (xx + yy + camera[BLUR]),
        1.0 / (1.0 + exp(-logit)),
    )

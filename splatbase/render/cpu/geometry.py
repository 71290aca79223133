"""The projection of eight Gaussians at a time, shared by the forward and backward kernels."""

from typing import Any, NamedTuple

from splatbase.kernels.maths import Vec3, apply, clamp, cross, dot, exp, plus, product, times
from splatbase.kernels.memory import load, store
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES, Vec, at_least, broadcast, sqrt
from splatbase.render.cpu.layout import Array
from splatbase.render.types import BLUR

# Gaussians per item of work.
CHUNK = 512
# The camera is an array: the top three rows of `world_to_camera`, then these.
ORIGIN, FX, FY, CX, CY, WIDTH, HEIGHT, NEAR = 12, 15, 16, 17, 18, 19, 20, 21
# Where each parameter starts in a batch, which holds one vector per component.
MEAN, SCALE, QUAT, OPACITY, SHAPE_COMPONENTS = 0, 3, 6, 10, 11


@inline
def gather(table: Array, columns: int, ids: Array, start: int, batch: Array, first: int) -> None:
    """Turns the first columns of the rows `ids[start : start + 8]` into vectors of `batch`, from number `first` on."""
    for lane in range(LANES):
        row = ids[start + lane]
        for column in range(columns):
            batch[(first + column) * LANES + lane] = table[row, column]


@inline
def scatter(table: Array, columns: int, ids: Array, start: int, batch: Array, first: int) -> None:
    """The reverse of `gather`."""
    for lane in range(LANES):
        row = ids[start + lane]
        for column in range(columns):
            table[row, column] = batch[(first + column) * LANES + lane]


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
    return clamp(slope, broadcast(-(centre + margin) / focal), broadcast((size - centre + margin) / focal))


@inline
def footprint(shape: Any, ids: Array, start: int, camera: Array, batch: Array) -> Footprint:
    """Projects eight Gaussians of `shape` (means, scales, quats, opacities), leaving their parameters in `batch`."""
    gather(shape[0], 3, ids, start, batch, MEAN)
    gather(shape[1], 3, ids, start, batch, SCALE)
    gather(shape[2], 4, ids, start, batch, QUAT)
    gather(shape[3], 1, ids, start, batch, OPACITY)

    rotation = camera_rotation(camera)
    along_x, along_y, depth = plus(apply(rotation, get3(batch, MEAN)), _camera3(camera, 3, 4))
    nearness = 1.0 / depth
    slope_x, slope_y = along_x * nearness, along_y * nearness
    clamped_x = _clamp_to_view(slope_x, camera[FX], camera[CX], camera[WIDTH])
    clamped_y = _clamp_to_view(slope_y, camera[FY], camera[CY], camera[HEIGHT])
    to_x = times(camera[FX] * nearness, plus(rotation[0], times(-clamped_x, rotation[2])))
    to_y = times(camera[FY] * nearness, plus(rotation[1], times(-clamped_y, rotation[2])))

    w, imaginary = get(batch, QUAT), get3(batch, QUAT + 1)
    inverse_length = 1.0 / at_least(sqrt(w * w + dot(imaginary, imaginary)), 1e-12)
    w = w * inverse_length
    x, y, z = times(inverse_length, imaginary)
    axes = (
        (1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y + w * z), 2.0 * (x * z - w * y)),
        (2.0 * (x * y - w * z), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z + w * x)),
        (2.0 * (x * z + w * y), 2.0 * (y * z - w * x), 1.0 - 2.0 * (x * x + y * y)),
    )
    scales = exp(get(batch, SCALE)), exp(get(batch, SCALE + 1)), exp(get(batch, SCALE + 2))
    spread_x, spread_y = product(scales, apply(axes, to_x)), product(scales, apply(axes, to_y))
    xx, yy = dot(spread_x, spread_x), dot(spread_y, spread_y)
    # As a sum of squares, the determinant of a long, thin splat does not cancel to noise.
    normal = cross(spread_x, spread_y)
    sharp_determinant = dot(normal, normal)
    return Footprint(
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
        xx + BLUR,
        dot(spread_x, spread_y),
        yy + BLUR,
        sharp_determinant,
        sharp_determinant + BLUR * (xx + yy + BLUR),
        1.0 / (1.0 + exp(-get(batch, OPACITY))),
    )

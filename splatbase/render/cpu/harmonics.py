"""Real spherical harmonics of degrees 1 to 3, with gsplat's order and signs."""

import math

from splatbase.kernels.maths import Vec3
from splatbase.kernels.memory import load, store
from splatbase.kernels.threads import inline
from splatbase.kernels.vector import LANES
from splatbase.render.cpu.layout import Array
from splatbase.render.types import SH_CONSTANT

BANDS = 15
C0 = SH_CONSTANT
_C1 = math.sqrt(3) * C0
_XY = math.sqrt(15) * C0
_ZZ = math.sqrt(5 / 4) * C0
_XXY = math.sqrt(35 / 8) * C0
_XYZ = math.sqrt(105) * C0
_YZZ = math.sqrt(21 / 8) * C0
_ZZZ = math.sqrt(7 / 4) * C0


@inline
def write_basis(direction: Vec3, basis: Array) -> None:
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    values = (
        -_C1 * y,
        _C1 * z,
        -_C1 * x,
        _XY * x * y,
        -_XY * y * z,
        _ZZ * (3.0 * zz - 1.0),
        -_XY * x * z,
        _XY / 2 * (xx - yy),
        -_XXY * y * (3.0 * xx - yy),
        _XYZ * x * y * z,
        -_YZZ * y * (5.0 * zz - 1.0),
        _ZZZ * z * (5.0 * zz - 3.0),
        -_YZZ * x * (5.0 * zz - 1.0),
        _XYZ / 2 * z * (xx - yy),
        -_XXY * x * (xx - 3.0 * yy),
    )
    for band in range(BANDS):
        store(basis, band * LANES, values[band])


@inline
def basis_gradient(direction: Vec3, weights: Array) -> Vec3:
    """The gradient of Σ weight × basis function, up to a multiple of `direction`."""
    x, y, z = direction
    linear_y, linear_z, linear_x = load(weights, 0), load(weights, LANES), load(weights, 2 * LANES)
    xy, yz, zz = _XY * load(weights, 3 * LANES), _XY * load(weights, 4 * LANES), _ZZ * load(weights, 5 * LANES)
    xz, xx = _XY * load(weights, 6 * LANES), _XY * load(weights, 7 * LANES)
    xxy, xyz = _XXY * load(weights, 8 * LANES), _XYZ * load(weights, 9 * LANES)
    yzz, zzz = _YZZ * load(weights, 10 * LANES), _ZZZ * load(weights, 11 * LANES)
    xzz, zxx = _YZZ * load(weights, 12 * LANES), _XYZ * load(weights, 13 * LANES)
    xxx = _XXY * load(weights, 14 * LANES)
    squares, polar = x * x - y * y, 5.0 * z * z - 1.0
    by_x = xy * y - xz * z + xx * x - 6.0 * xxy * x * y + (xyz * y + zxx * x) * z - xzz * polar - 3.0 * xxx * squares
    by_y = xy * x - yz * z - xx * y + 6.0 * xxx * x * y + (xyz * x - zxx * y) * z - yzz * polar - 3.0 * xxy * squares
    by_z = 6.0 * zz * z - yz * y - xz * x + xyz * x * y - 10.0 * z * (yzz * y + xzz * x) + 3.0 * zzz * polar
    return by_x - _C1 * linear_x, by_y - _C1 * linear_y, by_z + 0.5 * zxx * squares + _C1 * linear_z

"""Elementary functions of vectors, and 3-vectors whose components are vectors."""

import math
from typing import Any

from splatbase.kernels.threads import inline
from splatbase.kernels.vector import Vec, add_to_exponent, at_least, at_most, exponent

LOG2_E = math.log2(math.e)
LN_2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's last bits

Vec3 = tuple[Any, Any, Any]


@inline
def clamp(x: Vec, low: Vec, high: Vec) -> Vec:
    return at_most(at_least(x, low), high)


@inline
def _split(x: Vec) -> tuple[Vec, Vec]:
    """The nearest integer, in the form that `add_to_exponent` takes, and the rest."""
    rounded = x + _ROUNDER
    return rounded, x - (rounded - _ROUNDER)


@inline
def quick_exp2(x: Vec) -> Vec:
    """2^x for x between -125 and 126, to a relative 3e-6."""
    whole, f = _split(x)
    square = f * f
    return add_to_exponent(
        (0.0095828530 * square + (0.0559064247 * f + 0.2402409861)) * square + (0.6931241934 * f + 1.0), whole
    )


@inline
def exp(x: Vec) -> Vec:
    """To a relative 2e-7."""
    whole, f = _split(clamp(x * LOG2_E, -125.0, 126.0))
    series = ((((0.0013266971 * f + 0.0096754599) * f + 0.0555074261) * f + 0.2402212175) * f + 0.6931469491) * f + 1.0
    return add_to_exponent(series, whole)


@inline
def log2(x: Vec) -> Vec:
    x = at_least(x, 1e-30)
    whole = exponent(x * math.sqrt(2))
    mantissa = add_to_exponent(x, _ROUNDER - whole)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    t2 = t * t
    return whole + 2 * LOG2_E * t * (1.0 + t2 * (1 / 3 + t2 * (1 / 5 + t2 * (1 / 7))))


@inline
def dot(a: Vec3, b: Vec3) -> Vec:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def times(factor: Vec, a: Vec3) -> Vec3:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def plus(a: Vec3, b: Vec3) -> Vec3:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def product(a: Vec3, b: Vec3) -> Vec3:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def apply(rows: tuple[Vec3, Vec3, Vec3], a: Vec3) -> Vec3:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inline
def apply_transposed(rows: tuple[Vec3, Vec3, Vec3], a: Vec3) -> Vec3:
    return plus(plus(times(a[0], rows[0]), times(a[1], rows[1])), times(a[2], rows[2]))

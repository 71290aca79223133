"""A Numba type of eight float32 lanes, with its operators.

Numba's auto-vectoriser gives up on our inner loops, so they say what they mean. LLVM maps the type to whatever the
processor has. A number on either side of an operator is rounded to float32 and broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)

# For annotations: these exist only inside compiled code.
Vec = Any
Mask = Any


class _LaneType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


@register_model(_LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane_type: _LaneType) -> None:
        super().__init__(manager, lane_type, FLOATS if lane_type == vec else ir.VectorType(ir.IntType(1), LANES))


vec = _LaneType("Vec")
mask = _LaneType("Mask")


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if isinstance(value_type, _LaneType):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    single = builder.insert_element(ir.Constant(FLOATS, ir.Undefined), scalar, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * LANES)


def _lowering(emit: Callable) -> Callable:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *arg) for arg in zip(args, signature.args, strict=True)))

    return lower


def lanewise(result: Any) -> Callable[[Callable], Any]:
    """Makes `emit(builder, *vectors)` callable from compiled code, with vectors or numbers."""

    def register(emit: Callable) -> Callable:
        def in_kernels_only(*args: Any) -> None:
            raise TypeError(f"{emit.__name__} exists only in compiled code")

        type_callable(in_kernels_only)(
            lambda _: lambda a, b=None, c=None, d=None, e=None, f=None, g=None, h=None: result
        )
        lower_builtin(in_kernels_only, types.VarArg(types.Any))(_lowering(emit))
        return in_kernels_only

    return register


def _define_operator(operators: list[Callable], result: Any, emit: Callable) -> None:
    for op in operators:
        type_callable(op)(lambda _: lambda a, b: result if isinstance(a, _LaneType) or b == vec else None)
        for operands in [(_LaneType, _LaneType), (_LaneType, types.Number), (types.Number, _LaneType)]:
            lower_builtin(op, *operands)(_lowering(emit))


_FUSE = ["contract"]
_define_operator([operator.add, operator.iadd], vec, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator([operator.sub, operator.isub], vec, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator([operator.mul, operator.imul], vec, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator([operator.truediv], vec, lambda builder, a, b: builder.fdiv(a, b))
_define_operator([operator.lt], mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator([operator.gt], mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator([operator.ne], mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_define_operator([operator.and_], mask, lambda builder, a, b: builder.and_(a, b))
type_callable(operator.neg)(lambda _: lambda a: vec if a == vec else None)
lower_builtin(operator.neg, _LaneType)(_lowering(lambda builder, a: builder.fneg(a)))


def _llvm_function(name: str) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        signature = ir.FunctionType(FLOATS, [FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f32"), [a])

    return lanewise(vec)(emit)


sqrt = _llvm_function("sqrt")
floor = _llvm_function("floor")
ceil = _llvm_function("ceil")
absolute = _llvm_function("fabs")


@lanewise(vec)
def broadcast(builder: Any, a: Vec) -> Vec:
    return a


@lanewise(vec)
def lane_numbers(builder: Any, first: Vec) -> Vec:
    return builder.fadd(first, ir.Constant(FLOATS, [float(lane) for lane in range(LANES)]))


@lanewise(vec)
def where(builder: Any, condition: Mask, a: Vec, b: Vec) -> Vec:
    return builder.select(condition, a, b)


@lanewise(vec)
def at_least(builder: Any, a: Vec, bound: Vec) -> Vec:
    """NaN becomes the bound."""
    return builder.select(builder.fcmp_ordered(">", a, bound), a, bound)


@lanewise(vec)
def at_most(builder: Any, a: Vec, bound: Vec) -> Vec:
    """NaN becomes the bound."""
    return builder.select(builder.fcmp_ordered("<", a, bound), a, bound)


@lanewise(vec)
def with_sign_of(builder: Any, a: Vec, sign: Vec) -> Vec:
    """Keeps the signs of `a` where `sign` is negative, and clears them elsewhere."""
    kept_bits = builder.or_(builder.bitcast(sign, INTS), ir.Constant(INTS, 0x7FFFFFFF))
    return builder.bitcast(builder.and_(builder.bitcast(a, INTS), kept_bits), FLOATS)


@lanewise(types.int64)
def mask_bits(builder: Any, condition: Mask) -> int:
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))


@lanewise(types.int64)
def span_bits(builder: Any, start: Vec, stop: Vec) -> int:
    """Byte i of the result has bits start[i] to stop[i] - 1 set. Both hold whole numbers from 0 to 8."""
    ones = ir.Constant(INTS, -1)
    from_start, from_stop = (builder.shl(ones, builder.fptosi(edge, INTS)) for edge in (start, stop))
    spans = builder.and_(from_start, builder.xor(from_stop, ones))
    return builder.bitcast(builder.trunc(spans, ir.VectorType(ir.IntType(8), LANES)), ir.IntType(64))


@lanewise(vec)
def sums(builder: Any, *vectors: Vec) -> Vec:
    """Lane i of the result is the sum of the i-th argument's lanes; lanes without an argument are 0."""

    def fold(level: list[Any], low: list[int], high: list[int]) -> list[Any]:
        pairs = zip(level[::2], level[1::2], strict=True)
        return [builder.fadd(shuffle(builder, a, b, low), shuffle(builder, a, b, high)) for a, b in pairs]

    level = [*vectors] + [ir.Constant(FLOATS, 0.0)] * (LANES - len(vectors))
    for _ in range(2):
        level = fold(level, [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
    return fold(level, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])[0]


@lanewise(vec)
def add_to_exponent(builder: Any, a: Vec, low_bits: Vec) -> Vec:
    """Multiplies by two to the power of the integer in the last nine bits of `low_bits`."""
    shifted = builder.shl(builder.bitcast(low_bits, INTS), ir.Constant(INTS, 23))
    return builder.bitcast(builder.add(builder.bitcast(a, INTS), shifted), FLOATS)


@lanewise(vec)
def exponent(builder: Any, a: Vec) -> Vec:
    """⌊log₂ a⌋ of a positive number."""
    biased = builder.lshr(builder.bitcast(a, INTS), ir.Constant(INTS, 23))
    return builder.sitofp(builder.sub(biased, ir.Constant(INTS, 127)), FLOATS)


@lanewise(types.UniTuple(vec, 4))
def unpack_bytes(builder: Any, packed: Vec) -> tuple[Vec, ...]:
    """Each lane's four bytes as numbers, the least significant first."""
    bits = builder.bitcast(packed, INTS)
    shifted = (builder.lshr(bits, ir.Constant(INTS, shift)) for shift in (0, 8, 16, 24))
    return cgutils.pack_array(
        builder, [builder.sitofp(builder.and_(s, ir.Constant(INTS, 255)), FLOATS) for s in shifted]
    )


@intrinsic
def lane(typing_context: Any, vector: Any, index: Any) -> Any:
    return types.float32(vec, types.int32), lambda context, builder, _, args: builder.extract_element(*args)

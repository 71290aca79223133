"""Numba types of sixteen and of eight float32 lanes, with their operators.

Numba's auto-vectoriser gives up on our inner loops, so they say what they mean. LLVM maps a type to whatever the
processor has: sixteen lanes are one AVX-512 register, or two of AVX2. A number on either side of an operator is rounded
to float32 and broadcast.
"""

import operator
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES, NARROW = 16, 8

# For annotations: these exist only inside compiled code.
Vec = Any
Mask = Any


class LaneType(types.Type):
    def __init__(self, count: int, is_mask: bool = False) -> None:
        self.count, self.is_mask = count, is_mask
        super().__init__(f"{'Mask' if is_mask else 'Vec'}{count}")


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LaneType) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.IntType(1) if lanes.is_mask else ir.FloatType(), lanes.count))


def floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def ints(count: int) -> Any:
    return ir.VectorType(ir.IntType(32), count)


def _mask(count: int) -> LaneType:
    return LaneType(count, is_mask=True)


def _integer(count: int) -> Any:
    return types.int64


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ints(len(lanes)), lanes))


def _width(kinds: Iterable[Any], otherwise: int = LANES) -> int:
    return next((kind.count for kind in kinds if isinstance(kind, LaneType)), otherwise)


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any, count: int) -> Any:
    if isinstance(value_type, LaneType):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    single = builder.insert_element(ir.Constant(floats(count), ir.Undefined), scalar, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * count)


def _lowering(emit: Callable, otherwise: int = LANES) -> Callable:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = _width(signature.args, otherwise)
        return emit(
            builder, *(_as_lanes(context, builder, *arg, count) for arg in zip(args, signature.args, strict=True))
        )

    return lower


def lanewise(result: Callable[[int], Any] = LaneType, otherwise: int = LANES) -> Callable[[Callable], Any]:
    """Makes `emit(builder, *vectors)` callable from compiled code, with up to three vectors or numbers.

    `result` gives its type from their width, which is `otherwise` if all are numbers.
    """

    def register(emit: Callable) -> Callable:
        def in_kernels_only(*args: Any) -> None:
            raise TypeError(f"{emit.__name__} exists only in compiled code")

        type_callable(in_kernels_only)(lambda _: lambda a, b=None, c=None: result(_width((a, b, c), otherwise)))
        lower_builtin(in_kernels_only, types.VarArg(types.Any))(_lowering(emit, otherwise))
        return in_kernels_only

    return register


def _define_operator(operators: list[Callable], result: Callable[[int], Any], emit: Callable) -> None:
    for op in operators:
        type_callable(op)(lambda _: lambda a, b: result(count) if (count := _width((a, b), 0)) else None)
        for operands in [(LaneType, LaneType), (LaneType, types.Number), (types.Number, LaneType)]:
            lower_builtin(op, *operands)(_lowering(emit))


_FUSE = ["contract"]
_define_operator([operator.add, operator.iadd], LaneType, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator([operator.sub, operator.isub], LaneType, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator([operator.mul, operator.imul], LaneType, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator([operator.truediv], LaneType, lambda builder, a, b: builder.fdiv(a, b))
_define_operator([operator.lt], _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator([operator.gt], _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator([operator.ne], _mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_define_operator([operator.and_], _mask, lambda builder, a, b: builder.and_(a, b))
type_callable(operator.neg)(lambda _: lambda a: a if isinstance(a, LaneType) else None)
lower_builtin(operator.neg, LaneType)(_lowering(lambda builder, a: builder.fneg(a)))


def _llvm_function(name: str) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        full_name, signature = f"llvm.{name}.v{a.type.count}f32", ir.FunctionType(a.type, [a.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [a])

    return lanewise()(emit)


sqrt = _llvm_function("sqrt")
floor = _llvm_function("floor")
ceil = _llvm_function("ceil")
absolute = _llvm_function("fabs")
broadcast = lanewise()(lambda builder, a: a)
narrow = lanewise(otherwise=NARROW)(lambda builder, a: a)


def _bits(builder: Any, a: Vec) -> Any:
    return builder.bitcast(a, ints(a.type.count))


def _each(like: Vec, number: int) -> Any:
    return ir.Constant(ints(like.type.count), number)


@lanewise()
def lane_numbers(builder: Any, first: Vec) -> Vec:
    return builder.fadd(first, ir.Constant(first.type, [float(lane) for lane in range(first.type.count)]))


@lanewise()
def where(builder: Any, condition: Mask, a: Vec, b: Vec) -> Vec:
    return builder.select(condition, a, b)


@lanewise()
def at_least(builder: Any, a: Vec, bound: Vec) -> Vec:
    """NaN becomes the bound."""
    return builder.select(builder.fcmp_ordered(">", a, bound), a, bound)


@lanewise()
def at_most(builder: Any, a: Vec, bound: Vec) -> Vec:
    """NaN becomes the bound."""
    return builder.select(builder.fcmp_ordered("<", a, bound), a, bound)


@lanewise()
def with_sign_of(builder: Any, a: Vec, sign: Vec) -> Vec:
    """Keeps the signs of `a` where `sign` is negative, and clears them elsewhere."""
    kept_bits = builder.or_(_bits(builder, sign), _each(a, 0x7FFFFFFF))
    return builder.bitcast(builder.and_(_bits(builder, a), kept_bits), a.type)


@lanewise(_integer)
def mask_bits(builder: Any, condition: Mask) -> int:
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), ir.IntType(64))


@lanewise(_integer)
def span_bits(builder: Any, start: Vec, stop: Vec) -> int:
    """Byte i of the result has bits start[i] to stop[i] - 1 set. Both are narrow, with whole numbers from 0 to 8."""
    ones = _each(start, -1)
    from_start, from_stop = (builder.shl(ones, builder.fptosi(edge, ones.type)) for edge in (start, stop))
    spans = builder.and_(from_start, builder.xor(from_stop, ones))
    return builder.bitcast(builder.trunc(spans, ir.VectorType(ir.IntType(8), NARROW)), ir.IntType(64))


@lanewise()
def add_to_exponent(builder: Any, a: Vec, low_bits: Vec) -> Vec:
    """Multiplies by two to the power of the integer in the last nine bits of `low_bits`."""
    shifted = builder.shl(_bits(builder, low_bits), _each(a, 23))
    return builder.bitcast(builder.add(_bits(builder, a), shifted), a.type)


@lanewise()
def exponent(builder: Any, a: Vec) -> Vec:
    """⌊log₂ a⌋ of a positive number."""
    return builder.sitofp(builder.sub(builder.lshr(_bits(builder, a), _each(a, 23)), _each(a, 127)), a.type)


@lanewise(lambda count: types.UniTuple(LaneType(count), 4))
def unpack_bytes(builder: Any, packed: Vec) -> tuple[Vec, ...]:
    """Each lane's four bytes as numbers, the least significant first."""
    shifted = (builder.lshr(_bits(builder, packed), _each(packed, shift)) for shift in (0, 8, 16, 24))
    return cgutils.pack_array(builder, [builder.sitofp(builder.and_(s, _each(s, 255)), packed.type) for s in shifted])


@intrinsic
def sums(typing_context: Any, vectors: Any) -> Any:
    """Lane i of the result is the sum of the lanes of the tuple's i-th wide vector, or 0 if it has none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        level, zero = cgutils.unpack_tuple(builder, args[0]), ir.Constant(floats(LANES), 0.0)
        # Neighbouring lanes are added first, and then groups of four, as those shuffles are the processors' cheapest.
        within = [first + offset for first in range(0, LANES, 4) for offset in (0, 2, LANES, LANES + 2)]
        across = [first + offset for first in range(0, 2 * LANES, 8) for offset in range(4)]
        for low, step in ((within, 1), (within, 1), (across, 4), (across, 4)):
            pairs = zip_longest(level[::2], level[1::2], fillvalue=zero)
            high = [lane + step for lane in low]
            level = [builder.fadd(shuffle(builder, a, b, low), shuffle(builder, a, b, high)) for a, b in pairs]
        return level[0]

    return LaneType(LANES)(vectors), emit


@intrinsic
def lane(typing_context: Any, vector: Any, index: Any) -> Any:
    return types.float32(vector, types.int32), lambda context, builder, _, args: builder.extract_element(*args)

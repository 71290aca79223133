"""Moving vectors to and from flat float32 arrays. Under NUMBA_BOUNDSCHECK=1 every access is checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from splatbase.kernels.vector import FLOATS, INTS, LANES, shuffle, vec

_HALF = ir.VectorType(ir.FloatType(), LANES // 2)
_ONE = ir.VectorType(ir.FloatType(), 1)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector_type: Any) -> Any:
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector_type.count - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [index]), vector_type.as_pointer())


def _half_addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    array, index, stride = args[:3]
    return [
        _address(context, builder, signature.args[0], array, at, _HALF) for at in (index, builder.add(index, stride))
    ]


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """The eight floats from `index` on, counted through the whole array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], FLOATS), align=4, typ=FLOATS)

    return vec(array, types.intp), emit


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], FLOATS), align=4)

    return types.void(array, types.intp, vec), emit


@intrinsic
def load_halves(typing_context: Any, array: Any, index: Any, stride: Any) -> Any:
    """Four floats from `index` on, and four from `index + stride` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low, high = (builder.load(at, align=4, typ=_HALF) for at in _half_addresses(context, builder, signature, args))
        return shuffle(builder, low, high, list(range(LANES)))

    return vec(array, types.intp, types.intp), emit


@intrinsic
def store_halves(typing_context: Any, array: Any, index: Any, stride: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for first, at in zip((0, 4), _half_addresses(context, builder, signature, args), strict=True):
            builder.store(shuffle(builder, args[3], args[3], list(range(first, first + 4))), at, align=4)

    return types.void(array, types.intp, types.intp, vec), emit


@intrinsic
def gather(typing_context: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The floats at `start` plus each of `offsets`, which are whole numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Eight loads are as fast as the processors' own gathers, and can be checked.
        whole, found = builder.fptosi(args[2], INTS), ir.Constant(FLOATS, ir.Undefined)
        for number in map(ir.IntType(32), range(LANES)):
            index = builder.add(args[1], builder.zext(builder.extract_element(whole, number), args[1].type))
            single = builder.load(_address(context, builder, array, args[0], index, _ONE), align=4, typ=_ONE)
            found = builder.insert_element(found, builder.bitcast(single, ir.FloatType()), number)
        return found

    return vec(array, types.intp, vec), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = builder.bitcast(_address(context, builder, array, args[0], args[1], FLOATS), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        hint_type = ir.FunctionType(ir.VoidType(), [at.type, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, hint_type, "llvm.prefetch.p0")
        builder.call(hint, [at, int32(0), int32(3), int32(1)])  # for reading, into all caches, data

    return types.void(array, types.intp), emit


@intrinsic(prefer_literal=True)
def scratch(typing_context: Any, size: Any, dtype: Any) -> Any:
    """An aligned, uninitialised array of constant size on the calling function's stack."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item_type = context.get_data_type(dtype.dtype)
        with builder.goto_entry_block():
            data = builder.alloca(ir.ArrayType(item_type, size.literal_value))
        data.align = 64
        array = context.make_array(array_type)(context, builder)
        item_size = context.get_constant(types.intp, context.get_abi_sizeof(item_type))
        shape = [context.get_constant(types.intp, size.literal_value)]
        populate_array(array, builder.bitcast(data, item_type.as_pointer()), shape, [item_size], item_size, None)
        return array._getvalue()

    return array_type(size, dtype), emit

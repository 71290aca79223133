"""Moving vectors to and from flat float32 arrays. Under NUMBA_BOUNDSCHECK=1 every access is checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from splatbase.kernels.vector import LANES, NARROW, LaneType, floats, ints, shuffle

_WIDE = LaneType(LANES)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector_type: Any) -> Any:
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector_type.count - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [index]), vector_type.as_pointer())


def _read(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    return builder.load(_address(context, builder, array_type, array, index, floats(count)), align=4, typ=floats(count))


def _write(context: Any, builder: Any, array_type: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(context, builder, array_type, array, index, value.type), align=4)


def _joined(builder: Any, quads: list[Any]) -> Any:
    low, high = (shuffle(builder, quads[first], quads[first + 1], list(range(8))) for first in (0, 2))
    return shuffle(builder, low, high, list(range(LANES)))


def _quad(builder: Any, vector: Any, number: int, count: int = 4) -> Any:
    return shuffle(builder, vector, vector, list(range(4 * number, 4 * number + count)))


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Swaps the number of a vector with the number of a lane inside its group of four."""

    def mixed(a: Any, b: Any, *pattern: int) -> Any:
        return shuffle(builder, a, b, [first + offset for first in range(0, LANES, 4) for offset in pattern])

    halves = [[mixed(*vectors[at : at + 2], i, LANES + i, i + 1, LANES + i + 1) for at in (0, 2)] for i in (0, 2)]
    return [mixed(*half, i, i + 1, LANES + i, LANES + i + 1) for half in halves for i in (0, 2)]


def _loader(count: int) -> Any:
    @intrinsic
    def load_floats(typing_context: Any, array: Any, index: Any) -> Any:
        """The floats from `index` on, counted through the whole array."""
        return LaneType(count)(array, types.intp), lambda context, builder, _, args: _read(
            context, builder, array, args[0], args[1], count
        )

    return load_floats


load, load_narrow = _loader(LANES), _loader(NARROW)


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    return types.void(array, types.intp, vector), lambda context, builder, _, args: _write(
        context, builder, array, *args
    )


@intrinsic
def load_block(typing_context: Any, array: Any, index: Any, stride: Any) -> Any:
    """Four rows of four floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = (builder.add(args[1], builder.mul(args[2], args[2].type(row))) for row in range(4))
        return _joined(builder, [_read(context, builder, array, args[0], start, 4) for start in starts])

    return _WIDE(array, types.intp, types.intp), emit


@intrinsic
def store_block(typing_context: Any, array: Any, index: Any, stride: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for row in range(4):
            start = builder.add(args[1], builder.mul(args[2], args[2].type(row)))
            _write(context, builder, array, args[0], start, _quad(builder, args[3], row))

    return types.void(array, types.intp, types.intp, vector), emit


def _row_starts(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Where a column lies in each of sixteen rows."""
    table, ids = (context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 1))
    width, starts = builder.extract_value(table.shape, 1), []
    for number in range(LANES):
        at = builder.add(args[2], args[2].type(number))
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, at, ids.nitems)
        row = builder.zext(builder.load(builder.gep(ids.data, [at])), width.type)
        starts.append(builder.add(builder.mul(row, width), args[3]))
    return starts


@intrinsic(prefer_literal=True)
def load_columns(typing_context: Any, table: Any, ids: Any, start: Any, column: Any, count: Any) -> Any:
    """Of a table's rows `ids[start : start + 16]`, a vector for each of up to four columns from `column` on."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    wanted = count.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [
            _read(context, builder, table, args[0], at, wanted) for at in _row_starts(context, builder, signature, args)
        ]
        quads = [shuffle(builder, row, row, [min(n, wanted - 1) for n in range(4)]) for row in rows]
        return cgutils.pack_array(
            builder, _transposed(builder, [_joined(builder, quads[n::4]) for n in range(4)])[:wanted]
        )

    return types.UniTuple(_WIDE, wanted)(table, ids, types.intp, types.intp, count), emit


@intrinsic
def store_columns(typing_context: Any, table: Any, ids: Any, start: Any, column: Any, vectors: Any) -> Any:
    """The reverse of `load_columns`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        columns = cgutils.unpack_tuple(builder, args[4])
        turned = _transposed(builder, (columns * 4)[:4])
        for number, at in enumerate(_row_starts(context, builder, signature, args)):
            _write(context, builder, table, args[0], at, _quad(builder, turned[number % 4], number // 4, len(columns)))

    return types.void(table, ids, types.intp, types.intp, vectors), emit


@intrinsic
def gather(typing_context: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The floats at `start` plus each of `offsets`, which are whole numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Single loads are as fast as the processors' own gathers, and can be checked.
        whole, found = builder.fptosi(args[2], ints(offsets.count)), ir.Constant(args[2].type, ir.Undefined)
        for number in map(ir.IntType(32), range(offsets.count)):
            index = builder.add(args[1], builder.zext(builder.extract_element(whole, number), args[1].type))
            single = _read(context, builder, array, args[0], index, 1)
            found = builder.insert_element(found, builder.bitcast(single, ir.FloatType()), number)
        return found

    return offsets(array, types.intp, offsets), emit


@intrinsic
def clear(typing_context: Any, array: Any, start: Any, stop: Any) -> Any:
    """Sets the floats from `start` to before `stop` to 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = builder.sub(args[2], args[1])
        with builder.if_then(builder.icmp_signed(">", count, count.type(0))):
            _address(context, builder, array, args[0], builder.sub(args[2], count.type(1)), floats(1))
            first = _address(context, builder, array, args[0], args[1], floats(1))
            cgutils.memset(builder, first, builder.mul(count, count.type(4)), 0)

    return types.void(array, types.intp, types.intp), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = builder.bitcast(_address(context, builder, array, args[0], args[1], floats(1)), cgutils.voidptr_t)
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

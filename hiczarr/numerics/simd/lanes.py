"""Vector instructions that numba has no name for: sixteen float32 numbers as one value.

LLVM keeps such a value in whatever vector registers the processor has. Its own vectoriser cannot
hold a tile of sums in registers across a loop, and reorders sums by the machine's register
width; with lanes, a kernel is both fast and rounded alike everywhere.

`load` and `store` count from the start of a contiguous array and check no bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from hiczarr.numerics.jit import intrinsic, kernel, pointer

LANES = 16

SPAN = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def whole_lanes(count: int) -> int:
    """`count`, rounded up to a multiple of the lanes."""
    return -(-count // LANES) * LANES


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = pointer(context, builder, signature.args[0], arguments[0])
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_context: Any, array: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(array, types.intp), generate) if _is_floats(array) else None


@intrinsic
def store(_context: Any, array: Any, _start: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _lanes), generate) if _is_floats(array) else None


@intrinsic
def spread(_context: Any, _number: Any) -> Any:
    """One number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), generate


@intrinsic
def plus(_context: Any, _left: Any, _right: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return _lanes(_lanes, _lanes), generate


@intrinsic
def times(_context: Any, _left: Any, _right: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return _lanes(_lanes, _lanes), generate


@intrinsic
def add_product(_context: Any, _total: Any, _left: Any, _right: Any) -> Any:
    """`total + left * right`, in one instruction."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        total, left, right = arguments
        return builder.call(fused, [left, right, total])

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def lane_sum(_context: Any, _value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value, half = arguments[0], LANES // 2
        while half:
            order = ir.VectorType(ir.IntType(32), LANES)([i ^ half for i in range(LANES)])
            value, half = (
                builder.fadd(value, builder.shuffle_vector(value, value, order)),
                half // 2,
            )
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(_lanes), generate


@kernel
def load_pair(array: np.ndarray, start: int) -> Any:
    """Two lanes in a row. A product that takes two at once loads each factor half as often."""
    return load(array, start), load(array, start + LANES)


@kernel
def store_pair(array: np.ndarray, start: int, pair: Any) -> None:
    store(array, start, pair[0])
    store(array, start + LANES, pair[1])


@kernel
def add_scaled(total: Any, factor: float, pair: Any) -> Any:
    each = spread(factor)
    return add_product(total[0], each, pair[0]), add_product(total[1], each, pair[1])


def aligned_empty(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no lanes straddle two."""
    size = math.prod(shape)
    spare = np.empty(size + LANES, np.float32)
    skip = -(spare.__array_interface__["data"][0] // spare.itemsize) % LANES
    return spare[skip : skip + size].reshape(shape)


@intrinsic
def equal_bytes(_typing: Any, text: Any, at: Any, byte: Any) -> Any:
    """A word whose bit `i` says whether `text[at + i] == byte`, for `SPAN` bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = pointer(context, builder, signature.args[0], arguments[0])
        vector = ir.VectorType(ir.IntType(8), SPAN)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        wanted = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        everywhere = builder.shuffle_vector(
            wanted, wanted, ir.VectorType(ir.IntType(32), SPAN)(None)
        )
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), everywhere)
        return builder.bitcast(equal, ir.IntType(SPAN))

    return types.uint64(text, types.intp, types.uint8), generate


@intrinsic
def lowest_bit(_typing: Any, word: Any) -> Any:
    """The index of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate

"""Two processor instructions that numba has no name for, with which kernels scan text."""

from typing import Any

from llvmlite import ir
from numba import types

from hiczarr.numerics.jit import intrinsic, pointer

SPAN = 64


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

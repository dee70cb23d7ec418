"""Pointers and vectors in LLVM's terms. Numba uses vector instructions only in long loops."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# What it decorates takes a typing context first, which its callers do not give.
instruction: Any = intrinsic(prefer_literal=True)


@instruction
def shifted(_typing: Any, pointer: Any, _offset: Any) -> Any:
    return pointer(pointer, types.intp), lambda _, builder, _signature, given: builder.gep(
        given[0], given[1:]
    )


@instruction
def aligned(_typing: Any, array: Any) -> Any:
    """A pointer to the first whole cache line of an array, which must outlive it."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start, word = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(64)
        spare = builder.and_(builder.neg(builder.ptrtoint(start, word)), word(63))
        return builder.gep(start, [builder.udiv(spare, word(array.dtype.bitwidth // 8))])

    return types.CPointer(array.dtype)(array), build


def fields(builder: Any, values: Any) -> list:
    """Of a tuple."""
    return [builder.extract_value(values, index) for index in range(len(values.type))]


def moved(builder: Any, strided: list, *steps: Any) -> Any:
    """`strided` is a pointer and its strides, and `steps` says how many of each to go."""
    pointer, *strides = strided
    for stride, count in zip(strides, steps, strict=True):
        pointer = builder.gep(
            pointer, [builder.mul(stride, stride.type(count) if type(count) is int else count)]
        )
    return pointer


def spread(builder: Any, value: Any, lanes: int) -> Any:
    """A vector that has `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

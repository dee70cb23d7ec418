"""Matrix products inside a compiled loop, a block of registers at a time (Goto & van de Geijn 2008).

Torch's own cannot be called from a loop, and on AMD's processors it leaves AVX-512 unused.

A matrix is a pointer and two strides: from row to row, and from one panel of `WIDTH` columns to the next.
That of the left factor is from column to column, so it can be read transposed.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value, for_range, get_or_insert_function
from numba.extending import register_jitable

from networks.models.cpu.loops import INLINED, LANES, OPTIONS
from networks.models.cpu.vectors import fields, instruction, moved, shifted, spread

WIDTH = 2 * LANES
ROWS = {16: 8, 8: 6}[LANES]  # Their sums stay in registers.

type Matrix = tuple[Any, int, int]
type Shape = tuple[int, int, int]


@register_jitable(**OPTIONS)
def multiply(target: Matrix, start: Matrix, left: Matrix, right: Matrix, shape: Shape) -> None:
    """target = start + left·right, whose `shape` is rows, depth and columns. `start` may be the target."""
    rows, depth, columns = shape
    for panel in range(-(-columns // WIDTH)):
        width = columns - panel * WIDTH
        for row in range(0, rows, ROWS):
            block = (
                (shifted(target[0], row * target[1] + panel * target[2]), target[1]),
                (shifted(start[0], row * start[1] + panel * start[2]), start[1]),
                (shifted(left[0], row * left[1]), left[1], left[2]),
                (shifted(right[0], panel * right[2]), right[1]),
                _ahead(target, right, shape, panel, row),
            )
            if width >= WIDTH:
                _block(WIDTH, block, rows - row, depth, WIDTH)  # A constant width needs no masks.
            elif width > LANES:
                _block(WIDTH, block, rows - row, depth, width)
            else:
                _block(LANES, block, rows - row, depth, width)


@register_jitable(**INLINED)
def _ahead(target: Matrix, right: Matrix, shape: Shape, panel: int, row: int) -> tuple[Any, int]:
    """What a block fetches for later ones, and at what pace. Only whole panels come from memory."""
    rows, depth, _ = shape
    if right[1] == WIDTH:
        pace = -(-WIDTH * ROWS // rows)
        return shifted(right[0], (panel + 1) * right[2] + row // ROWS * depth * pace), pace
    if target[1] == WIDTH and depth:
        return shifted(target[0], panel * target[2] + (row + 3 * ROWS) * WIDTH), -(-WIDTH * ROWS // depth)
    return shifted(right[0], (panel + 2) * right[2] + row // ROWS % 2 * LANES), right[1]


@instruction
def _block(_typing: Any, lanes: Any, block: Any, rows: Any, depth: Any, width: Any) -> Any:
    """`ROWS` rows of one panel. Where fewer are left, the last is repeated."""
    vector, integer = ir.VectorType(ir.FloatType(), lanes.literal_value), ir.IntType(32)

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def call(name: str, result: Any, *values: Any) -> Any:
            signature = ir.FunctionType(result, [value.type for value in values])
            return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}"), values)

        def load(place: Any) -> Any:
            return call(f"masked.load.v{vector.count}f32.p0", vector, *masked(place), vector(None))

        def masked(place: Any) -> tuple:
            return builder.bitcast(place, vector.as_pointer()), integer(4), mask

        _, block, rows, depth, width = arguments
        target, start, left, right, ahead = (fields(builder, each) for each in fields(builder, block))
        width = spread(builder, builder.trunc(width, integer), vector.count)
        mask = builder.icmp_signed("<", width.type(list(range(vector.count))), width)
        last = builder.sub(rows, rows.type(1))
        own = [call("smin.i64", last.type, last.type(row), last) for row in range(ROWS)]
        sums = [alloca_once_value(builder, vector(None)) for _ in own]
        with for_range(builder, depth) as loop:
            factors = load(moved(builder, right, loop.index))
            call("prefetch.p0", ir.VoidType(), moved(builder, ahead, loop.index), *map(integer, (0, 2, 1)))
            for row, total in zip(own, sums, strict=True):
                value = builder.load(moved(builder, left, row, loop.index))
                term = builder.fmul(spread(builder, value, vector.count), factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(own, sums, strict=True):  # All are read before a row is stored twice.
            builder.store(builder.fadd(builder.load(total), load(moved(builder, start, row))), total)
        for row, total in zip(own, sums, strict=True):
            total, place = builder.load(total), masked(moved(builder, target, row))
            call(f"masked.store.v{vector.count}f32.p0", ir.VoidType(), total, *place)

    return types.void(lanes, block, types.intp, types.intp, types.intp), build

"""Multiplying each small tile of some maps by a matrix on both sides, for channels last."""

# mypy: disable-error-code="call-arg"
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from networks.models.cpu.loops import Loop, share

LANES = 8  # Channels taken at once, and the fewest there may be.


def tile_loop(factors: np.ndarray, gathering: bool) -> Loop:
    """Gives factors · tile · factorsᵀ, from maps to planes of tiles × channels, or from such planes to maps.

    Tiles are numbered through all the images. If `turned` is 1, each is rotated by half a turn in the maps.
    """
    matrix = tuple(map(tuple, factors.astype(float).tolist()))
    planes, side = factors.shape if gathering else factors.T.shape

    def transform(first: int, last: int, job: Any) -> None:
        parts, maps, (_, channels, height, width), grid, turned, tiles, start, count = job[0]
        down, across, step, margin = grid
        spare = np.empty(side * side * channels, np.float32)  # Stands in for a tile that crosses an edge.
        for tile in share(first, last, parts, count):
            band, column = divmod(start + tile, across)
            image, row = divmod(band, down)
            top, left = row * step - margin, column * step - margin
            corner = ((image * height + top) * width + left) * channels
            rows = range(max(-top, 0), min(side, height - top))
            values = range(max(-left, 0) * channels, min(side, width - left) * channels)
            whole = len(rows) * len(values) == len(spare)
            pixels, at, pitch = (maps, corner, width) if whole else (_pointer(spare), 0, side)
            pitch *= channels
            if gathering and not whole:
                spare[:] = 0
                for y in rows:
                    for i in values:
                        pixels[y * pitch + i] = maps[corner + y * width * channels + i]
            sign, at = 1 - 2 * turned, at + turned * (side - 1) * (pitch + channels)
            for lane in range(0, channels, LANES):
                channel = min(lane, channels - LANES)
                in_maps = pixels, at + channel, sign * pitch, sign * channels
                in_tiles = tiles, tile * channels + channel, planes * count * channels, count * channels
                _both_sides(matrix, in_maps if gathering else in_tiles, in_tiles if gathering else in_maps)
            if not gathering and not whole:
                for y in rows:
                    for i in values:
                        maps[corner + y * width * channels + i] = pixels[y * pitch + i]

    return Loop(transform, "_{}_{}".format(*factors.shape))


@intrinsic
def _pointer(_typing: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), build


@intrinsic
def _both_sides(_typing: Any, matrix: Any, source: Any, target: Any) -> Any:
    """On `LANES` channels. A tile is a pointer, an offset, and the strides of its rows and columns.

    Numba uses vector instructions only in long loops, so these are spelled out. The matrix is a constant,
    whose zeros and ones cost nothing.
    """
    vector, fast = ir.VectorType(ir.FloatType(), LANES), ["fast"]
    outputs, inputs = range(len(matrix)), range(len(matrix[0]))

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def place(tile: Any, row: int, column: int) -> Any:
            pointer, at, *strides = (builder.extract_value(tile, index) for index in range(4))
            for stride, steps in zip(strides, (row, column), strict=True):
                at = builder.add(at, builder.mul(stride, stride.type(steps)))
            return builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer())

        def factor(row: int, column: int) -> Any:
            value = builder.fptrunc(builder.extract_value(arguments[0], [row, column]), vector.element)
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def mixed(line: Any) -> list:
            terms = ([builder.fmul(factor(i, k), line[k], flags=fast) for k in inputs] for i in outputs)
            return [reduce(lambda a, b: builder.fadd(a, b, flags=fast), each) for each in terms]

        rows = [mixed([builder.load(place(arguments[1], i, k), align=4) for k in inputs]) for i in inputs]
        for k, column in enumerate(zip(*rows, strict=True)):
            for i, value in enumerate(mixed(column)):
                builder.store(value, place(arguments[2], i, k), align=4)

    return types.void(matrix, source, target), build

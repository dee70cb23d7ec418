"""Multiplying each small tile of some maps by a matrix on both sides, for channels last."""

import zlib
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from networks.models.cpu.loops import LANES, OPTIONS
from networks.models.cpu.vectors import fields, instruction, moved, shifted


def tile_mover(factors: np.ndarray, gathering: bool) -> Callable:
    """Gives factors · tile · factorsᵀ, from maps to planes of tiles × channels, or from such planes to maps.

    Tiles are numbered through all the images. At least `LANES` channels must be moved.
    """
    transform = _both_sides(factors, gathering)

    def move(maps: Any, grid: Any, margin: int, tiles: range, own: range, planes: Any) -> None:
        (pixels, (_, channels, height, width)), (down, across, step) = maps, grid
        outside = np.zeros(channels, np.float32)  # Stands in for the pixels beyond an edge.
        for tile in tiles:
            band, column = divmod(tile, across)
            image, row = divmod(band, down)
            top, left = row * step - margin, column * step - margin
            corner = shifted(pixels, ((image * height + top) * width + left) * channels)
            in_maps = corner, width * channels, channels, top, height, left, width
            in_planes = shifted(planes[0], (tile - tiles.start) * planes[1] - own.start), planes[2]
            for lane in range(own.start, own.stop, LANES):
                transform(in_maps, in_planes, outside, min(lane, own.stop - LANES))

    move.__qualname__ += f"_{zlib.crc32(factors.tobytes()):08x}"  # Cached code is linked by name.
    return register_jitable(**OPTIONS)(move)


def _both_sides(factors: np.ndarray, gathering: bool) -> Callable:
    """On `LANES` channels of one tile. The factors are constants, whose zeros and ones cost nothing."""
    vector, fast = ir.VectorType(ir.FloatType(), LANES), ["fast"]
    planes, side = factors.shape if gathering else factors.T.shape

    def mixed(builder: Any, line: Any) -> list:
        terms = (
            [builder.fmul(vector([float(f)] * LANES), x, flags=fast) for f, x in zip(row, line, strict=True)]
            for row in factors
        )
        return [reduce(lambda a, b: builder.fadd(a, b, flags=fast), each) for each in terms]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *tile, top, height, left, width = fields(builder, arguments[0])
        outside = context.make_array(signature.args[2])(context, builder, arguments[2]).data

        def within(first: Any, steps: int, length: Any) -> Any:
            return builder.icmp_unsigned("<", builder.add(first, first.type(steps)), length)

        def pixel(y: int, x: int) -> Any:
            inside = builder.and_(within(top, y, height), within(left, x, width))
            return builder.select(inside, moved(builder, tile, y, x), outside)

        def lanes(pointer: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [arguments[3]]), vector.as_pointer())

        pixels = [lanes(pixel(y, x)) for y, x in product(range(side), repeat=2)]
        places = [lanes(moved(builder, fields(builder, arguments[1]), each)) for each in range(planes**2)]
        sources, targets = (pixels, places) if gathering else (places, pixels)
        outputs, inputs = factors.shape
        lines = (sources[row * inputs :][:inputs] for row in range(inputs))
        rows = [mixed(builder, [builder.load(each, align=4) for each in line]) for line in lines]
        for x, column in enumerate(zip(*rows, strict=True)):
            for y, value in enumerate(mixed(builder, column)):
                builder.store(value, targets[y * outputs + x], align=4)

    @instruction
    def transform(_typing: Any, in_maps: Any, in_planes: Any, outside: Any, channel: Any) -> Any:
        return types.void(in_maps, in_planes, outside, channel), build

    return transform

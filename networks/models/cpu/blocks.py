"""Walking through maps with channels last, in stretches long enough for vector instructions.

What is known for each channel is repeated along a row as long as a block.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from networks.models.cpu.loops import INLINED, Constant, share

type Layout = tuple[int, int, int, int]  # Images, channels, values in an image, and values in a block.


@lru_cache(1024)
def layout_of(shape: tuple[int, ...]) -> Layout:
    """A block is whole pixels and whole vectors, and short enough to stay in the first cache."""
    count, channels, height, width = shape
    least = math.lcm(channels, 32)
    return Constant((count, channels, channels * height * width, least * -(-384 // least)))


@register_jitable(**INLINED)
def starts(first: int, last: int, parts: int, layout: Layout, image: int) -> range:
    """Where the blocks of one image start, that fall to these parts."""
    _, _, size, block = layout
    own = share(first, last, parts, -(-size // block))
    return range(image * size + own.start * block, image * size + own.stop * block, block)


@register_jitable(**INLINED)
def length(start: int, layout: Layout, image: int) -> int:
    _, _, size, block = layout
    return min(block, (image + 1) * size - start)


@register_jitable
def repeated(values: Any, layout: Layout) -> np.ndarray:
    _, channels, _, block = layout
    row = np.empty(block, np.float32)
    for start in range(0, block, channels):
        for channel in range(channels):
            row[np.uint64(start + channel)] = values[channel]
    return row

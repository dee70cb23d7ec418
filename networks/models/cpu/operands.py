"""How a compiled loop reads an equation's operands, and writes the gradients by them.

A map is a pointer, a gain a pointer in a tuple, a `Normed` a longer tuple, and a number itself. Numba goes
through a tuple of mixed types only by recursion, so each function here is chosen by the first one's kind.
"""

from typing import Any

import numpy as np
from numba import types

from networks.models.cpu.blocks import repeated
from networks.models.cpu.loops import by_types
from networks.models.cpu.norm import scale_and_shift


def _kind(operands: Any) -> str | None:
    if not len(operands):
        return None
    if isinstance(first := operands[0], types.BaseTuple):
        return "gain" if len(first) == 1 else "normed"
    return "map" if isinstance(first, types.CPointer) else "number"


@by_types
def prepare(operands: Any, *where: Any) -> Any:
    """The operands, with their rows for one image. `where` is the layout and the image."""

    def normed(operands: Any, *where: Any) -> Any:
        scale, shift = scale_and_shift(operands[0], *where)
        return (operands[0][0], scale, shift), *prepare(operands[1:], *where)

    return {
        None: lambda operands, *where: (),
        "map": lambda operands, *where: (operands[0], *prepare(operands[1:], *where)),
        "gain": lambda operands, *where: (
            (repeated(operands[0][0], where[0]),),
            *prepare(operands[1:], *where),
        ),
        "normed": normed,
        "number": lambda operands, *where: (np.float32(operands[0]), *prepare(operands[1:], *where)),
    }[_kind(operands)]


@by_types
def read(prepared: Any, at: int, i: int) -> Any:
    """The values at `at` in the maps, which is `i` in its block."""

    def normed(prepared: Any, at: int, i: int) -> Any:
        maps, scale, shift = prepared[0]
        return maps[at] * scale[i] + shift[i], *read(prepared[1:], at, i)

    return {
        None: lambda prepared, at, i: (),
        "map": lambda prepared, at, i: (prepared[0][at], *read(prepared[1:], at, i)),
        "gain": lambda prepared, at, i: (prepared[0][0][i], *read(prepared[1:], at, i)),
        "normed": normed,
        "number": lambda prepared, at, i: (prepared[0], *read(prepared[1:], at, i)),
    }[_kind(prepared)]


@by_types
def write(targets: Any, slopes: Any, above: Any, at: int, i: int) -> Any:
    """Store the gradient by each map, and add up that by each gain."""

    def to_map(targets: Any, slopes: Any, above: Any, at: int, i: int) -> None:
        targets[0][at] = above * slopes[0]
        write(targets[1:], slopes[1:], above, at, i)

    def to_gain(targets: Any, slopes: Any, above: Any, at: int, i: int) -> None:
        targets[0][0][i] += above * slopes[0]
        write(targets[1:], slopes[1:], above, at, i)

    return {
        None: lambda targets, slopes, above, at, i: None,
        "map": to_map,
        "gain": to_gain,
        "number": lambda targets, slopes, *rest: write(targets[1:], slopes[1:], *rest),
    }[_kind(targets)]

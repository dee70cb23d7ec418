"""An `elementwise` equation and its gradients, each as one compiled loop."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.blocks import layout_of, length, starts
from networks.models.cpu.calculus import for_slopes, slopes
from networks.models.cpu.loops import INLINED, Loop, new_maps, parts_of
from networks.models.cpu.norm import add_up as add_up
from networks.models.cpu.norm import norm_gradients
from networks.models.cpu.operands import prepare, read, write
from networks.models.fused import Normed


class Equation:
    def __init__(self, equation: Callable) -> None:
        self._forward, self._backward = _loops(register_jitable(**INLINED)(equation), for_slopes(equation))

    def evaluate(self, operands: tuple, shape: torch.Size) -> Tensor:
        result = new_maps(shape)
        self._forward(parts_of(result), layout_of(shape), operands, result)
        return result

    def gradients(self, operands: tuple, above: Tensor) -> Iterator[Tensor]:
        parts = parts_of(above)
        targets = tuple([_target(each, above, parts) for each in operands])
        self._backward(parts, layout_of(above.shape), operands, above, targets)
        return chain.from_iterable(map(_gradients, operands, targets))


def _loops(equation: Callable, stepped: Callable) -> tuple[Loop, Loop]:
    def forward(first: int, last: int, job: Any) -> None:
        parts, layout, operands, result = job[0]
        for image in range(layout[0]):
            prepared = prepare(operands, layout, image)
            for start in starts(first, last, parts, layout, image):
                for i in range(length(start, layout, image)):
                    result[start + i] = equation(*read(prepared, start + i, i))

    def backward(first: int, last: int, job: Any) -> None:
        parts, layout, operands, above, targets = job[0]
        for image in range(layout[0]):
            prepared = prepare(operands, layout, image)
            for start in starts(first, last, parts, layout, image):
                for i in range(length(start, layout, image)):
                    found = slopes(stepped, (), read(prepared, start + i, i))
                    write(targets, found, above[start + i], start + i, first * layout[3] + i)

    return Loop(forward, f"_{equation.__name__}"), Loop(backward, f"_{equation.__name__}")


def _target(operand: Any, above: Tensor, parts: int) -> Any:
    """Where the loop writes an operand's gradient. For a gain, each part adds to a row of its own."""
    if type(operand) is tuple:
        _, channels, _, block = layout_of(above.shape)
        return (above.new_zeros(parts * block // channels, channels, 1, 1),)
    return operand if type(operand) is float else torch.empty_like(above)


def _gradients(operand: Any, target: Any) -> Sequence[Tensor]:
    if type(operand) is Normed:
        return norm_gradients(operand, target)
    return [] if type(operand) is float else [target[0].sum(0) if type(operand) is tuple else target]

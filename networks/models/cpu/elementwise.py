"""Running an equation, or its gradients, in one pass over memory. Torch makes one for each operation."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import islice
from typing import Any

import torch
from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.blocks import layout_of, length, starts
from networks.models.cpu.calculus import for_slopes, slopes
from networks.models.cpu.loops import INLINED, Loop, applies, channels_last, first_order, parts_of
from networks.models.cpu.norm import Normed, norm_gradients
from networks.models.cpu.operands import prepare, read, write


def elementwise(equation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an equation of N×C×H×W maps, which may be `Normed`, C×1×1 gains and floats. A map comes first.

    It may use arithmetic, `torch.sigmoid` and `torch.threshold_`.
    """
    loops = _loops(register_jitable(**INLINED)(equation), for_slopes(equation))

    @wraps(equation)
    def run(*arguments: Any) -> Tensor:
        tensors = [a.maps if type(a) is Normed else a for a in arguments if type(a) is not float]
        shape = tensors[0].shape
        if not (
            applies(*tensors) and len(shape) == 4 and {t.shape for t in tensors} <= {shape, (shape[1], 1, 1)}
        ):
            return equation(*(evaluated(each) if type(each) is Normed else each for each in arguments))
        if not torch.is_grad_enabled():
            return _evaluate(loops[0], arguments, tensors[0])
        fields = (field for each in arguments for field in (each if type(each) is Normed else [each]))
        return _Fused.apply(loops, [type(each) is Normed for each in arguments], *fields)

    return run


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


@elementwise
def evaluated(maps: Tensor) -> Tensor:
    """What a `Normed` stands for."""
    return maps


def _evaluate(loop: Loop, arguments: Sequence[Any], like: Tensor) -> Tensor:
    result = torch.empty_like(like, memory_format=torch.channels_last)
    loop(parts_of(result), layout_of(result.shape), tuple(map(_operand, arguments)), result)
    return result


def _operand(argument: Any) -> Any:
    if type(argument) is float:
        return argument
    if type(argument) is Normed:
        return argument.packed()
    return channels_last(argument) if argument.ndim == 4 else (argument.contiguous(),)


class _Fused(torch.autograd.Function):
    """Autograd sees only bare tensors, so each `Normed` comes as its fields."""

    @staticmethod
    def forward(context: Any, loops: tuple[Loop, Loop], normed: list[bool], *fields: Any) -> Tensor:
        context.save_for_backward(*(None if type(each) is float else each for each in fields))
        context.rest = loops[1], normed, [each if type(each) is float else None for each in fields]
        return _evaluate(loops[0], _regrouped(fields, normed), fields[0])

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        (loop, normed, numbers), above = context.rest, channels_last(above)
        fields = [t if n is None else n for t, n in zip(context.saved_tensors, numbers, strict=True)]
        operands, parts = tuple(map(_operand, _regrouped(fields, normed))), parts_of(above)
        targets = tuple(_target(each, above, parts) for each in operands)
        loop(parts, layout_of(above.shape), operands, above, targets)
        return None, None, *(each for found in map(_gradients, operands, targets) for each in found)


def _regrouped(fields: Sequence[Any], normed: Sequence[bool]) -> list[Any]:
    left = iter(fields)
    return [Normed(*islice(left, len(Normed._fields))) if each else next(left) for each in normed]


def _target(operand: Any, above: Tensor, parts: int) -> Any:
    """Where the loop writes an operand's gradient. For a gain, each part adds to a row of its own."""
    if type(operand) is tuple:
        _, channels, _, block = layout_of(above.shape)
        return (above.new_zeros(parts * block // channels, channels, 1, 1),)
    return operand if type(operand) is float else torch.empty_like(above)


def _gradients(operand: Any, target: Any) -> list[Tensor | None]:
    if type(operand) is Normed:
        return norm_gradients(operand, target)
    return [None] if type(operand) is float else [target[0].sum(0) if type(operand) is tuple else target]

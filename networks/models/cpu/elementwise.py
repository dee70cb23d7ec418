"""Running an equation, or its gradients, in one pass over memory. Torch makes one for each operation."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import chain
from typing import Any

import torch
from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.blocks import layout_of, length, starts
from networks.models.cpu.calculus import slopes
from networks.models.cpu.loops import INLINED, Loop, applies, channels_last, first_order, new_maps, parts_of
from networks.models.cpu.norm import Normed, norm_gradients, normed
from networks.models.cpu.operands import prepare, read, write


def elementwise(equation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an equation of N×C×H×W maps, which may be `Normed`, C×1×1 gains and floats. A map comes first.

    It may use sums, differences, products, `torch.sigmoid` and `torch.threshold_`.
    """
    loops = _loops(register_jitable(**INLINED)(equation))

    @wraps(equation)
    def run(*arguments: Any) -> Tensor:
        tensors = [a.maps if type(a) is Normed else a for a in arguments if type(a) is not float]
        shape = tensors[0].shape
        if not (
            applies(*tensors) and len(shape) == 4 and {t.shape for t in tensors} <= {shape, (shape[1], 1, 1)}
        ):
            return equation(*(evaluated(each) if type(each) is Normed else each for each in arguments))
        if not torch.is_grad_enabled():
            return _evaluate(loops[0], arguments, shape)
        # Autograd sees only bare tensors.
        bare = [t for a in arguments if type(a) is not float for t in (a[:3] if type(a) is Normed else [a])]
        return _Fused.apply(loops, arguments, *bare)

    return run


def _loops(equation: Callable) -> tuple[Loop, Loop]:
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
                    found = slopes(equation, (), read(prepared, start + i, i))
                    write(targets, found, above[start + i], start + i, first * layout[3] + i)

    return Loop(forward, f"_{equation.__name__}"), Loop(backward, f"_{equation.__name__}")


@elementwise
def evaluated(maps: Tensor) -> Tensor:
    """What a `Normed` stands for."""
    return maps


def _evaluate(loop: Loop, arguments: Sequence[Any], shape: torch.Size) -> Tensor:
    result = new_maps(shape)
    operands = [each if type(each) in (float, Normed) else _operand(each) for each in arguments]
    loop(parts_of(result), layout_of(shape), tuple(operands), result)
    return result


def _operand(tensor: Tensor) -> Any:
    return channels_last(tensor) if tensor.ndim == 4 else (tensor.contiguous(),)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loops: tuple[Loop, Loop], arguments: Sequence[Any], *tensors: Tensor) -> Tensor:
        context.save_for_backward(*tensors)
        # Of each argument, what is not a tensor.
        context.rest = (
            loops[1],
            [a[3:] if type(a) is Normed else a if type(a) is float else None for a in arguments],
        )
        return _evaluate(loops[0], arguments, tensors[0].shape)

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        (loop, others), saved, above = context.rest, iter(context.saved_tensors), channels_last(above)
        parts = parts_of(above)
        operands = tuple([_restored(each, saved) for each in others])
        targets = tuple([_target(each, above, parts) for each in operands])
        loop(parts, layout_of(above.shape), operands, above, targets)
        return None, None, *chain.from_iterable(map(_gradients, operands, targets))


def _restored(other: Any, saved: Iterator[Tensor]) -> Any:
    if type(other) is float:
        return other
    return normed(next(saved), next(saved), next(saved), *other) if other else _operand(next(saved))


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

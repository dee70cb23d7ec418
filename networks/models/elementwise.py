"""Running an equation, or its gradients, in one pass over memory. Torch makes one for each operation."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from networks.models.cpu import equations as cpu_equations
from networks.models.cpu.loops import applies
from networks.models.fused import Normed, channels_last, first_order
from networks.models.gpu.support import gpu_equations


def backend_for(*tensors: Tensor) -> ModuleType | None:
    """The module whose `Equation` and `add_up` take these, if one does."""
    return cpu_equations if applies(*tensors) else gpu_equations(*tensors)


def elementwise(equation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an equation of N×C×H×W maps, which may be `Normed`, C×1×1 gains and floats. A map comes first.

    It may use arithmetic, `torch.sigmoid` and `torch.threshold_`.
    """
    forms: dict[ModuleType, Any] = {}

    @wraps(equation)
    def run(*arguments: Any) -> Tensor:
        tensors = [a.maps if type(a) is Normed else a for a in arguments if type(a) is not float]
        shape, backend = tensors[0].shape, backend_for(*tensors)
        if not (backend and len(shape) == 4 and {t.shape for t in tensors} <= {shape, (shape[1], 1, 1)}):
            return equation(*(evaluated(each) if type(each) is Normed else each for each in arguments))
        form = forms.get(backend) or forms.setdefault(backend, backend.Equation(equation))
        if not torch.is_grad_enabled():
            return form.evaluate(_operands(arguments), shape)
        # Autograd sees only bare tensors.
        bare = [t for a in arguments if type(a) is not float for t in (a[:3] if type(a) is Normed else [a])]
        return _Fused.apply(form, arguments, *bare)

    return run


@elementwise
def evaluated(maps: Tensor) -> Tensor:
    """What a `Normed` stands for."""
    return maps


def _operands(arguments: Sequence[Any]) -> tuple:
    return tuple([each if type(each) in (float, Normed) else _operand(each) for each in arguments])


def _operand(tensor: Tensor) -> Any:
    """A map has its channels last, and a gain is alone in a tuple."""
    return channels_last(tensor) if tensor.ndim == 4 else (tensor.contiguous(),)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, form: Any, arguments: Sequence[Any], *tensors: Tensor) -> Tensor:
        context.save_for_backward(*tensors)
        # Of each argument, what is not saved.
        context.rest = (
            form,
            [a[3:] if type(a) is Normed else a if type(a) is float else None for a in arguments],
        )
        return form.evaluate(_operands(arguments), tensors[0].shape)

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        (form, others), saved = context.rest, iter(context.saved_tensors)
        operands = tuple([_restored(each, saved) for each in others])
        return None, None, *form.gradients(operands, channels_last(above))


def _restored(other: Any, saved: Iterator[Tensor]) -> Any:
    if type(other) is float:
        return other
    if other is None:
        return _operand(next(saved))
    return Normed(channels_last(next(saved)), next(saved).contiguous(), next(saved).contiguous(), *other)

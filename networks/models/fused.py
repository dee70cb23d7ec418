"""What the CPU's loops and the GPU's kernels have in common: their operands, and when they may run."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

PLAIN = Tensor, torch.nn.Parameter  # A subclass may have no memory of its own to read.


class Normed(NamedTuple):
    """Stands for the instance norm of `maps`, as an argument of an `elementwise` equation."""

    maps: Tensor
    weight: Tensor
    bias: Tensor
    eps: float
    sums: Any  # Of the maps and their squares, as the device keeps them.


def traced() -> bool:
    """Whether something follows torch's operations, and would miss work that is done outside them."""
    if torch.compiler.is_compiling() or torch._C._is_tracing() or forward_ad._current_level >= 0:
        return True
    return torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0


def first_order(backward: Callable) -> Callable:
    """For a backward pass that autograd cannot follow."""

    @wraps(backward)
    def run(context: Any, above: Tensor | None, *rest: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("create_graph needs the network in float64. torch.func does not.")
        if above is not None and above._is_zerotensor():  # It has no memory to read.
            above = torch.zeros_like(above)
        return backward(context, above, *rest)

    return run


def channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)

"""A convolution's kernel, prepared for any number of uses, and its gradients."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from networks.models.cpu.algorithm import Algorithm
from networks.models.cpu.loops import Constant, applies, channels_last, first_order, new_maps, parts_of
from networks.models.cpu.panels import allocated, from_panels, panel_shape, to_panels
from networks.models.cpu.pointwise import POINTWISE
from networks.models.cpu.products import WIDTH
from networks.models.cpu.winograd import NARROWEST, winograd

ALGORITHMS = {1: POINTWISE, 3: winograd(3, side=6), 5: winograd(5, side=6)}
SMALL_TILES = winograd(3, side=4)  # More multiplications, but under half the weights to read.
FEW = 500  # Pixels, under which reading a wide kernel takes longer than applying it.
WIDE = 128  # Channels. Threads divide a wider kernel between them, and not only the image.


def suits(weight: Tensor) -> bool:
    outputs, inputs, size, width = weight.shape
    wide = size == 1 or min(outputs, inputs) >= NARROWEST
    return size == width and size in ALGORITHMS and wide and applies(weight)


class Kernel:
    """Call it as conv2d with these arguments, while the weights stay as they are. Uses share one graph."""

    def __init__(self, weight: Tensor, padding: int, bias: Tensor | None = None) -> None:
        self.weight, self.padding, self.bias = weight, padding, bias
        outputs, self.inputs, self.size, _ = weight.shape
        self.few = FEW * self.inputs if self.size == 3 and min(outputs, self.inputs) >= WIDE else 0
        self.panels: dict[bool, Panels] = {}  # By whether the tiles are small.
        self.tokens: dict[bool, Tensor | None] = {}

    def takes(self, activity: Tensor) -> bool:
        """Whether the loops can. Torch convolves any other activity, or says what is wrong with it."""
        return activity.ndim == 4 and activity.shape[1] == self.inputs and applies(activity)

    def __call__(self, activity: Tensor) -> Tensor:
        if not self.takes(activity):
            return conv2d(activity, self.weight, self.bias, padding=self.padding)
        if (small := activity.numel() < self.few) not in self.panels:
            algorithm = SMALL_TILES if small else ALGORITHMS[self.size]
            self.panels[small] = Panels(self.weight, self.padding, self.bias, algorithm)
        panels = self.panels[small]
        if not torch.is_grad_enabled():
            return panels.convolve(activity)
        if small not in self.tokens:
            self.tokens[small] = _Gradient.apply(self.weight, panels) if self.weight.requires_grad else None
        result, token = _Convolution.apply(activity, self.tokens[small], self.bias, panels)
        # A timestep that is computed again during the backward pass must not be kept.
        if torch._C._current_graph_task_id() == -1:
            self.tokens[small] = token
        return result


class Panels:
    """A kernel as an algorithm's loop reads it."""

    def __init__(self, weight: Tensor, padding: int, bias: Tensor | None, algorithm: Algorithm) -> None:
        self.weight, self.padding, self.algorithm = weight.detach(), padding, algorithm
        self.outputs, self.inputs, self.size, _ = weight.shape
        panels = to_panels(weight, algorithm.factors)
        biases = panels.new_zeros(panels.shape[0], panels.shape[1] * WIDTH)
        if bias is not None:
            biases[algorithm.bias_plane, : self.outputs] = bias.detach()
        self.slices, self.shares = _division(self.outputs)
        self.operands = Constant((self.slices, padding, panels, biases))

    @cached_property
    def turned(self) -> "Panels":
        """For the gradient. Taps in reverse order are the kernel rotated by half a turn."""
        algorithm = self.algorithm._replace(factors=self.algorithm.factors.flip(1))
        return Panels(self.weight.transpose(0, 1), self.size - 1 - self.padding, None, algorithm)

    def convolve(self, activity: Tensor) -> Tensor:
        (count, _, height, width), growth = activity.shape, 2 * self.padding + 1 - self.size
        result = new_maps((count, self.outputs, height + growth, width + growth))
        self.run(self.shares, channels_last(activity), result, result, result, 1, 0)
        return result

    def run(self, shares: int, source: Tensor, target: Tensor, *rest: Any) -> None:
        parts = self.slices * min(shares, parts_of(source))
        self.algorithm.loop(parts, self.operands, source, source.shape, target, target.shape, *rest)


def _division(outputs: int) -> tuple[int, int]:
    """Into how many slices threads divide the outputs, and into how many shares the image."""
    slices = math.gcd(threads := torch.get_num_threads(), outputs // WIDE or 1)
    return slices, threads // slices


class _Gradient(torch.autograd.Function):
    """Gives a token whose gradient is that by the turned panels, for each share of the image."""

    @staticmethod
    def forward(context: Any, weight: Tensor, panels: Panels) -> Tensor:
        context.panels = panels
        context.set_materialize_grads(False)
        shape = panel_shape(weight.transpose(0, 1), panels.algorithm.factors)
        return weight.new_zeros(()).expand(_division(panels.inputs)[1], *shape)

    @staticmethod
    @first_order
    def backward(context: Any, sums: Tensor | None) -> tuple[Tensor | None, None]:
        if sums is None:
            return None, None
        turned = context.panels.turned
        total = sums.sum(0) if sums.shape[0] > 1 else sums[0]
        return from_panels(total, turned.algorithm.factors, turned.weight).transpose(0, 1), None


class _Convolution(torch.autograd.Function):
    """Each use passes the token on to the next, so that their gradients are added up in one place."""

    @staticmethod
    def forward(context: Any, activity: Tensor, token: Any, _bias: Any, panels: Panels) -> tuple[Tensor, Any]:
        # The weight is saved for autograd to notice if it changes.
        context.save_for_backward(None if token is None else activity, panels.weight)
        context.set_materialize_grads(False)
        context.rest = panels, activity.shape, None if token is None else token.shape
        return panels.convolve(activity), None if token is None else token.detach()

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor | None, sums: Tensor | None) -> tuple[Tensor | None, ...]:
        if above is None:
            return None, sums, None, None
        (activity, _), (panels, shape, token) = context.saved_tensors, context.rest
        for_activity, for_weight, for_bias, _ = context.needs_input_grad
        turned, above, below = panels.turned, channels_last(above), new_maps(shape)
        if for_weight:
            sums = allocated(*token).zero_() if sums is None else sums
            turned.run(token[0], above, below, channels_last(activity), sums, int(for_activity), 1)
        elif for_activity:
            turned.run(turned.shares, above, below, below, below, 1, 0)
        return below if for_activity else None, sums, above.sum((0, 2, 3)) if for_bias else None, None

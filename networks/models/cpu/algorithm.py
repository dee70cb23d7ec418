"""What the ways to convolve by matrix products have in common.

The gradient by a convolution's input is a convolution too: of the gradient above, by the kernel turned round.
So one loop serves both passes. In the backward pass it also adds to the gradient by the turned kernel.
"""

from typing import Any, NamedTuple

from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.loops import INLINED, Loop, share
from networks.models.cpu.products import WIDTH, Matrix
from networks.models.cpu.vectors import shifted


class Algorithm(NamedTuple):
    """The loop's job is: parts, (slices, padding, panels, a bias for each plane), source, its shape, target,
    its shape, the forward pass's input, the panels' gradients, and whether to compute the target, and those.
    """

    factors: Tensor  # Planes × taps.
    bias_plane: int  # It reaches every output unchanged.
    loop: Loop


@register_jitable(**INLINED)
def own_work(part: int, parts: int, slices: int, places: int, outputs: int) -> tuple[int, range, range]:
    """Outputs are divided into slices, and places into shares. Gives a part's share, places and outputs."""
    number, piece = divmod(part, slices)
    panels = share(piece, piece + 1, slices, -(-outputs // WIDTH))
    channels = range(panels.start * WIDTH, min(panels.stop * WIDTH, outputs))
    return number, share(number, number + 1, parts // slices, places), channels


@register_jitable(**INLINED)
def own_panels(panels: Any, plane: int, inputs: int, outputs: int, channels: range) -> Matrix:
    first = plane * -(-outputs // WIDTH) * WIDTH + channels.start
    return shifted(panels, first * inputs), WIDTH if inputs > 1 else 0, inputs * WIDTH

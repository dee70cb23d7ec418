"""Adding up a kernel's taps, each of which has been applied to every pixel as a channel of its own."""

from typing import Any

import torch
from torch import Tensor

from networks.models.cpu.loops import Loop, channels_last, first_order, new_maps, parts_of, share


def add_taps(taps: Tensor, size: int) -> Tensor:
    """From N×size²×H×W to N×1×H×W, each tap shifted by its place in the kernel."""
    return _AddTaps.apply(taps, size) if taps.requires_grad else _added(taps, size)


def _added(taps: Tensor, size: int) -> Tensor:
    count, _, height, width = taps.shape
    sums = taps.new_empty(count, 1, height, width)
    _shift(parts_of(taps), channels_last(taps), sums, sums.shape, size, 1)
    return sums


class _AddTaps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, taps: Tensor, size: int) -> Tensor:
        context.rest = taps.shape, size
        return _added(taps, size)

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor) -> tuple[Tensor, None]:
        shape, size = context.rest
        taps = new_maps(shape)
        _shift(parts_of(taps), taps, above.contiguous(), above.shape, size, 0)
        return taps, None


@Loop
def _shift(first: int, last: int, job: Any) -> None:
    parts, taps, sums, (count, _, height, width), size, forward = job[0]
    for row in share(first, last, parts, count * height):
        written, values = (sums, width) if forward else (taps, width * size * size)
        for i in range(row * values, (row + 1) * values):
            written[i] = 0
        for tap in range(size * size):
            down, across = tap // size - size // 2, tap % size - size // 2
            if not forward:
                down, across = -down, -across
            if 0 <= row % height + down < height:
                for pixel in range(row * width + max(-across, 0), (row + 1) * width - max(across, 0)):
                    other = pixel + down * width + across
                    if forward:
                        sums[pixel] += taps[other * size * size + tap]
                    else:
                        taps[pixel * size * size + tap] = sums[other]

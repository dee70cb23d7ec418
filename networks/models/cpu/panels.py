"""A kernel as the right factors of matrix products: planes × panels of outputs × inputs × `WIDTH`.

Each plane is a sum of the kernel's taps, weighted by one row of some `factors`.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from networks.models.cpu.loops import Loop, parts_of, share
from networks.models.cpu.products import ROWS, WIDTH, multiply
from networks.models.cpu.vectors import shifted

HUGE = 2**20  # Values.
STRIP = 32  # Inputs taken at once, whose taps stay in the first cache.


def panel_shape(kernel: Tensor, factors: Tensor) -> tuple[int, int, int, int]:
    return factors.shape[0], -(-kernel.shape[0] // WIDTH), kernel.shape[1], WIDTH


def allocated(*shape: int) -> Tensor:
    """NumPy asks for huge pages, which fault in far sooner. It does not align them for vectors."""
    if (count := math.prod(shape)) < HUGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    memory = torch.from_numpy(np.empty(count + WIDTH, np.float32))
    return memory[-memory.data_ptr() // 4 % WIDTH :][:count].view(shape)


def to_panels(kernel: Tensor, factors: Tensor) -> Tensor:
    panels = allocated(*panel_shape(kernel, factors))
    _run(kernel, factors, panels, forward=1)
    return panels


def from_panels(gradient: Tensor, factors: Tensor, like: Tensor) -> Tensor:
    """The gradient by a kernel, from that by its panels."""
    kernel = torch.empty_like(like)
    _run(kernel, factors, gradient.contiguous(), forward=0)
    return kernel


def _run(kernel: Tensor, factors: Tensor, panels: Tensor, forward: int) -> None:
    parts = parts_of(panels)
    scratch = panels.new_zeros(parts, factors.shape[1] + 1, STRIP, WIDTH)
    _convert(parts, kernel, kernel.shape, kernel.stride(), factors, panels, panels.shape, scratch, forward)


@Loop
def _convert(first: int, last: int, job: Any) -> None:
    parts, kernel, (outputs, inputs, size, _), strides, factors, panels, shape, scratch, forward = job[0]
    (planes, count, _, _), taps, strips = shape, size * size, -(-inputs // STRIP)
    zeros = shifted(scratch, first * (taps + 1) * STRIP * WIDTH), 0, 0
    strip = shifted(zeros[0], STRIP * WIDTH), STRIP * WIDTH, WIDTH
    for item in share(first, last, parts, count * strips):
        panel, begin = item // strips, item % strips * STRIP
        length = min(STRIP, inputs - begin)
        own = shifted(panels, (panel * inputs + begin) * WIDTH), count * inputs * WIDTH, WIDTH
        if not forward:
            multiply(strip, zeros, (factors, 1, taps), own, (taps, planes, length * WIDTH))
        # A length, and its strides in the kernel and in the strip. The kernel is gone through in order.
        outer, inner = (min(WIDTH, outputs - panel * WIDTH), strides[0], 1), (length, strides[1], WIDTH)
        if outer[1] < inner[1]:
            outer, inner = inner, outer
        for line in range(outer[0]):
            corner = panel * WIDTH * strides[0] + begin * strides[1] + line * outer[1]
            for tap in range(taps):
                weights = shifted(kernel, corner + tap // size * strides[2] + tap % size * strides[3])
                copies = shifted(strip[0], tap * STRIP * WIDTH + line * outer[2])
                for i in range(inner[0]):
                    if forward:
                        copies[i * inner[2]] = weights[i * inner[1]]
                    else:
                        weights[i * inner[1]] = copies[i * inner[2]]
        for plane in range(0, planes if forward else 0, ROWS):  # Memory takes only a few streams at once.
            some, left = (
                (shifted(own[0], plane * own[1]), *own[1:]),
                (shifted(factors, plane * taps), taps, 1),
            )
            multiply(some, zeros, left, strip, (min(ROWS, planes - plane), taps, length * WIDTH))

"""A 1×1 convolution: with channels last, a product of matrices as they lie."""

from typing import Any

import torch

from networks.models.cpu.algorithm import Algorithm, own_panels, own_work
from networks.models.cpu.loops import Loop
from networks.models.cpu.products import WIDTH, multiply
from networks.models.cpu.vectors import shifted

GROUP = 96  # Pixels, which stay in the cache from one panel to the next.


@Loop
def _convolve(first: int, last: int, job: Any) -> None:
    parts, (slices, _, panels, bias), source, (count, inputs, height, width) = job[0][:4]
    target, (_, outputs, _, _), activity, sums, for_target, for_panels = job[0][4:]
    for part in range(first, last):
        number, pixels, own = own_work(part, parts, slices, count * height * width, outputs)
        kernel, start = own_panels(panels, 0, inputs, outputs, own), own_panels(bias, 0, 1, outputs, own)
        gradient = own_panels(sums, number, inputs, outputs, own)
        for pixel in range(pixels.start, pixels.stop, GROUP):
            length, left = min(GROUP, pixels.stop - pixel), shifted(source, pixel * inputs)
            at = pixel * outputs + own.start
            if for_target:
                result = shifted(target, at), outputs, WIDTH
                multiply(result, start, (left, inputs, 1), kernel, (length, inputs, len(own)))
            if for_panels:
                right = shifted(activity, at), outputs, WIDTH
                multiply(gradient, gradient, (left, 1, inputs), right, (inputs, length, len(own)))


POINTWISE = Algorithm(torch.ones(1, 1, dtype=torch.float32, device="cpu"), 0, _convolve)

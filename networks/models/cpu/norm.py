"""Instance norm and its gradients. Only its sums take a pass of their own: an equation applies it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.blocks import Layout, layout_of, length, repeated, starts
from networks.models.cpu.loops import Loop, channels_last, parts_of


class Normed(NamedTuple):
    """Stands for the instance norm of `maps`, as an argument of an `elementwise` equation."""

    maps: Tensor
    weight: Tensor
    bias: Tensor
    moments: Tensor
    eps: float

    def packed(self) -> "Normed":
        """As the loops read it."""
        maps, weight, bias, moments, eps = self
        return Normed(channels_last(maps), weight.contiguous(), bias.contiguous(), moments.contiguous(), eps)


def normed(maps: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Normed:
    maps = channels_last(maps)
    return Normed(maps, weight, bias, _moments(maps, maps), eps)


def norm_gradients(norm: Normed, above: Tensor) -> list[Tensor | None]:
    """By each of the norm's fields. That by its maps overwrites `above`."""
    vectors = torch.zeros_like(norm.weight), torch.zeros_like(norm.bias)
    _differentiate(parts_of(above), layout_of(above.shape), norm, above, _moments(above, norm.maps), vectors)
    return [above, *vectors, None, None]


def _moments(left: Tensor, right: Tensor) -> Tensor:
    """Images × channels × the means of left and of left·right. Doubles keep a variance from cancelling."""
    parts, layout = parts_of(left), layout_of(left.shape)
    shares = left.new_zeros((parts, *layout[:2], 2), dtype=torch.float64)
    _average(parts, layout, left, right, shares)
    return shares if parts == 1 else shares.sum(0, keepdim=True)


@Loop
def _average(first: int, last: int, job: Any) -> None:
    parts, layout, left, right, shares = job[0]
    count, channels, size, block = layout
    for image in range(count):
        plain, products = np.zeros(block), np.zeros(block)
        for start in starts(first, last, parts, layout, image):
            for i in range(length(start, layout, image)):
                plain[i] += left[start + i]
                products[i] += np.float64(left[start + i]) * right[start + i]
        for pixel in range(0, block, channels):
            for channel in range(channels):
                at = 2 * ((first * count + image) * channels + channel)
                shares[at] += plain[pixel + channel] * (channels / size)
                shares[at + 1] += products[pixel + channel] * (channels / size)


@register_jitable
def _standardiser(norm: Any, at: int) -> tuple[float, float]:
    """The mean of one image's channel, and the reciprocal of its deviation."""
    _, _, _, moments, eps = norm
    mean, square = moments[2 * at], moments[2 * at + 1]
    return mean, 1 / np.sqrt(abs(square - mean * mean) + eps)


@register_jitable
def scale_and_shift(norm: Any, layout: Layout, image: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that normalise one image."""
    (_, weight, bias, _, _), channels = norm, layout[1]
    scale, shift = np.empty(channels), np.empty(channels)
    for channel in range(channels):
        mean, inverse = _standardiser(norm, image * channels + channel)
        scale[channel] = weight[channel] * inverse
        shift[channel] = bias[channel] - scale[channel] * mean
    return repeated(scale, layout), repeated(shift, layout)


@Loop
def _differentiate(first: int, last: int, job: Any) -> None:
    """Ioffe & Szegedy 2015, section 3."""
    parts, layout, norm, gradient, moments, (of_weight, of_bias) = job[0]
    (count, channels, size, _), (maps, weight, _, _, _) = layout, norm
    gain, slope, shift = np.empty(channels), np.empty(channels), np.empty(channels)
    for image in range(count):
        for channel in range(channels):
            at = image * channels + channel
            (mean, inverse), level = _standardiser(norm, at), moments[2 * at]
            along = (moments[2 * at + 1] - level * mean) * inverse
            gain[channel] = weight[channel] * inverse
            slope[channel] = -gain[channel] * along * inverse
            shift[channel] = -slope[channel] * mean - gain[channel] * level
            if first == 0:
                of_weight[channel] += along * size / channels
                of_bias[channel] += level * size / channels
        gains, slopes, shifts = repeated(gain, layout), repeated(slope, layout), repeated(shift, layout)
        for start in starts(first, last, parts, layout, image):
            for i in range(length(start, layout, image)):
                gradient[start + i] = gains[i] * gradient[start + i] + slopes[i] * maps[start + i] + shifts[i]

"""Instance norm and its gradients. Only its sums take a pass of their own: an equation applies it."""

from array import array
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from networks.models.cpu.blocks import Layout, layout_of, length, repeated, starts
from networks.models.cpu.loops import INLINED, Loop, channels_last, parts_of


class Normed(NamedTuple):
    """Stands for the instance norm of `maps`, as an argument of an `elementwise` equation."""

    maps: Tensor
    weight: Tensor
    bias: Tensor
    eps: float
    sums: array


def normed(maps: Tensor, weight: Tensor, bias: Tensor, eps: float, sums: array | None = None) -> Normed:
    """Laid out as the loops read it."""
    maps = channels_last(maps)
    return Normed(maps, weight.contiguous(), bias.contiguous(), eps, sums or _sums(maps, maps))


def norm_gradients(norm: Normed, above: Tensor) -> tuple[Tensor, ...]:
    """By its maps, weight and bias. The first overwrites `above`."""
    vectors = torch.empty_like(norm.weight), torch.empty_like(norm.bias)
    _differentiate(parts_of(above), layout_of(above.shape), norm, above, _sums(above, norm.maps), *vectors)
    return above, *vectors


def _sums(left: Tensor, right: Tensor) -> array:
    """Parts × images × channels × the sums of left and left·right. In doubles, no variance cancels."""
    parts, layout = parts_of(left), layout_of(left.shape)
    sums = array("d", bytes(16 * parts * layout[0] * layout[1]))  # Far quicker to make than a tensor.
    _add_up(parts, layout, left, right, sums)
    return sums


@Loop
def _add_up(first: int, last: int, job: Any) -> None:
    parts, layout, left, right, (sums, _) = job[0]
    count, channels, _, block = layout
    for image in range(count):
        plain, products = np.zeros(block), np.zeros(block)
        for start in starts(first, last, parts, layout, image):
            for i in range(length(start, layout, image)):
                plain[i] += left[start + i]
                products[i] += np.float64(left[start + i]) * right[start + i]
        for pixel in range(0, block, channels):
            for channel in range(channels):
                at = 2 * ((first * count + image) * channels + channel)
                sums[at] += plain[pixel + channel]
                sums[at + 1] += products[pixel + channel]


@register_jitable(**INLINED)
def _means(sums: Any, layout: Layout, at: int) -> tuple[float, float]:
    """The two of one image's channel."""
    (values, total), (count, channels, size, _), plain, product = sums, layout, 0.0, 0.0
    for own in range(2 * at, total, 2 * count * channels):
        plain, product = plain + values[own], product + values[own + 1]
    return plain * (channels / size), product * (channels / size)


@register_jitable
def _standardiser(norm: Any, layout: Layout, at: int) -> tuple[float, float]:
    """The mean of one image's channel, and the reciprocal of its deviation."""
    _, _, _, eps, sums = norm
    mean, square = _means(sums, layout, at)
    return mean, 1 / np.sqrt(abs(square - mean * mean) + eps)


@register_jitable
def scale_and_shift(norm: Any, layout: Layout, image: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that normalise one image."""
    (_, weight, bias, _, _), channels = norm, layout[1]
    scale, shift = np.empty(channels), np.empty(channels)
    for channel in range(channels):
        mean, inverse = _standardiser(norm, layout, image * channels + channel)
        scale[channel] = weight[channel] * inverse
        shift[channel] = bias[channel] - scale[channel] * mean
    return repeated(scale, layout), repeated(shift, layout)


@Loop
def _differentiate(first: int, last: int, job: Any) -> None:
    """Ioffe & Szegedy 2015, section 3."""
    parts, layout, norm, gradient, sums, of_weight, of_bias = job[0]
    (count, channels, size, _), (maps, weight, _, _, _) = layout, norm
    gain, slope, shift = np.empty(channels), np.empty(channels), np.empty(channels)
    for channel in range(channels if first == 0 else 0):
        of_weight[channel] = of_bias[channel] = 0
    for image in range(count):
        for channel in range(channels):
            at = image * channels + channel
            (mean, inverse), (level, product) = _standardiser(norm, layout, at), _means(sums, layout, at)
            along = (product - level * mean) * inverse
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

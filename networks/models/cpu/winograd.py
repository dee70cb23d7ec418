"""Convolution with a quarter to a third of the multiplications: F(4×4, 3×3) and F(2×2, 5×5).

The notation is that of Lavin & Gray 2016. Both have tiles of 6×6 inputs.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from networks.models.cpu.loops import Loop, applies, channels_last, first_order, parts_of
from networks.models.cpu.tiles import tile_loop

SIDE = 6
B_T = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
SCALES = np.array([6, -4, -4, 1, 1, 24]) / 24  # Of the rows of G.
NARROWEST = 16  # Channels, under which the transforms cost more than they save.
SMALL = 0.2  # Pixels for each channel, under which the larger kernel costs more than it saves.
CHUNK = 256  # Tiles a thread: enough for fast matrix products, and few enough to stay in the cache.
PLANE = 110_000  # Values. Twice as many in 36 planes would be mapped afresh by each allocation.


class Transforms:
    """Those that depend on the kernel's size."""

    def __init__(self, size: int) -> None:
        self.size, self.step = size, SIDE - size + 1  # Pixels from tile to tile.
        g, a = SCALES[:, None] * _powers(size), _powers(self.step)
        self.kernels = np.kron(g, g).astype(np.float32)
        self.outputs, self.adjoint = tile_loop(a.T, gathering=False), tile_loop(a, gathering=True)


def _powers(count: int) -> np.ndarray:
    """Of the points 0, ±1, ±2 and infinity."""
    return np.array([*np.vander([0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])


INPUTS = tile_loop(np.array(B_T), gathering=True)
TRANSFORMS = {size: Transforms(size) for size in (3, 5)}


def suits_winograd(kernel: Tensor) -> bool:
    return kernel.shape[-1] in TRANSFORMS and min(kernel.shape[:2]) >= NARROWEST and applies(kernel)


def winograd(kernel: Tensor, padding: int, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    (outputs, inputs, *_), transforms = kernel.shape, TRANSFORMS[kernel.shape[-1]]
    weights = torch.from_numpy(transforms.kernels) @ kernel.reshape(outputs * inputs, -1).T
    weights = weights.view(-1, outputs, inputs)

    def convolve(activity: Tensor) -> Tensor:
        nonlocal weights
        if activity.numel() < SMALL * inputs**2 or activity.shape[1:-2] != (inputs,) or not applies(activity):
            return conv2d(activity, kernel, bias, padding=padding)
        if not torch.is_grad_enabled():
            return _convolve(activity, weights, bias, transforms, padding)
        result, passed_on = _Winograd.apply(activity, weights, bias, transforms, padding)
        # A timestep that is computed again during the backward pass must not be kept.
        if weights.requires_grad and torch._C._current_graph_task_id() == -1:
            weights = passed_on
        return result

    return convolve


def _convolve(
    activity: Tensor, weights: Tensor, bias: Tensor | None, transforms: Transforms, padding: int
) -> Tensor:
    activity, (count, _, *plane) = channels_last(activity), activity.shape
    shape = count, weights.shape[1], *(side + 2 * padding - transforms.size + 1 for side in plane)
    result = torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)
    for chunk in _chunks(result, weights, transforms.step, turned=0):
        products = torch.bmm(chunk.gather(INPUTS, activity, padding), weights.mT)
        if bias is not None:
            products[SIDE + 1].add_(bias)  # The plane of the point 1 reaches every output unchanged.
        chunk.move(transforms.outputs, result, 0, products)
    return result


class _Winograd(torch.autograd.Function):
    """Each use passes the weights on to the next, so that their gradients are added up in one place."""

    @staticmethod
    def forward(context: Any, activity: Tensor, weights: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        context.save_for_backward(activity, weights)
        context.set_materialize_grads(False)
        _, context.transforms, context.padding = rest
        return _convolve(activity, weights, *rest), weights.detach()

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor | None, of_weights: Tensor | None) -> tuple[Tensor | None, ...]:
        """The gradient is a convolution by the kernel turned round, or else of the tiles turned round."""
        if above is None:
            return None, of_weights, None, None, None
        (activity, weights), transforms = context.saved_tensors, context.transforms
        activity, above = channels_last(activity), channels_last(above)
        for_activity, for_weights, for_bias, *_ = context.needs_input_grad
        of_activity = torch.empty_like(activity) if for_activity else None
        for chunk in _chunks(activity, weights, transforms.step, turned=1):
            tiles = chunk.gather(INPUTS, above, transforms.size - 1 - context.padding)
            if of_activity is not None:
                chunk.move(transforms.outputs, of_activity, 0, torch.bmm(tiles, weights))
            if for_weights:
                pair = tiles.mT, chunk.gather(transforms.adjoint, activity, 0)
                of_weights = torch.bmm(*pair) if of_weights is None else of_weights.baddbmm_(*pair)
        return of_activity, of_weights, above.sum((0, 2, 3)) if for_bias else None, None, None


class Chunk(NamedTuple):
    """Some of the tiles that cover a batch of maps."""

    grid: tuple[int, int, int]  # Tiles down and across an image, and the pixels from one to the next.
    turned: int
    start: int
    tiles: int

    def gather(self, loop: Loop, maps: Tensor, margin: int) -> Tensor:
        planes = maps.new_empty(SIDE**2, self.tiles, maps.shape[1])
        self.move(loop, maps, margin, planes)
        return planes

    def move(self, loop: Loop, maps: Tensor, margin: int, planes: Tensor) -> None:
        grid = (*self.grid, margin)
        loop(parts_of(planes), maps, maps.shape, grid, self.turned, planes, self.start, self.tiles)


def _chunks(outputs: Tensor, weights: Tensor, step: int, turned: int) -> Iterator[Chunk]:
    count, _, height, width = outputs.shape
    down, across = -(-height // step), -(-width // step)
    total = count * down * across
    wanted = min(CHUNK * torch.get_num_threads(), PLANE // max(weights.shape[1:]))
    # Planes of an odd length do not all fall on the same lines of the cache.
    size = -(-total // max(total // wanted, 1)) | 1
    for start in range(0, total, size):
        yield Chunk((down, across, step), turned, start, min(size, total - start))

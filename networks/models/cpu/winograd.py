"""Convolution with a quarter to a third of the multiplications: F(4×4, 3×3) and F(2×2, 5×5).

The notation is that of Lavin & Gray 2016. Both have tiles of 6×6 inputs.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit, uint64
from torch import Tensor

from networks.models.cpu.arrays import applies, channels_last, constants, empty_maps, loop

SIDE = 6
B_T = constants(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
SCALES = constants([6, -4, -4, 1, 1, 24]) / 24  # Of the rows of G.
NARROWEST = 32  # Channels, under which the transforms cost more than they save.


def suits_winograd(kernel: Tensor) -> bool:
    return kernel.shape[-1] in (3, 5) and min(kernel.shape[:2]) >= NARROWEST and applies(kernel)


def winograd(kernel: Tensor, padding: int) -> Callable[[Tensor], Tensor]:
    outputs, inputs, size, _ = kernel.shape
    g = SCALES[:, None] * _powers(size)
    weights = torch.from_numpy(np.kron(g, g)) @ kernel.permute(2, 3, 1, 0).reshape(size**2, -1)
    weights = weights.view(SIDE**2, inputs, outputs)
    # A partial of `apply` would be a new function to torch.compile each time.
    return lambda activity: _Winograd.apply(weights, size, padding, activity)


def _powers(count: int) -> np.ndarray:
    """Of the points 0, ±1, ±2 and infinity. For a tile's outputs, this is A."""
    return constants([*np.vander([0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])


class Bands(NamedTuple):
    """Rows of tiles, from `first` to before `last`, counted through all the images."""

    first: int
    last: int
    down: int  # Tiles in an image.
    across: int
    step: int  # Pixels from tile to tile.


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, size: int, padding: int, activity: Tensor) -> Tensor:
        count, inputs, *plane = activity.shape
        result = empty_maps(count, weights.shape[2], *(n + 2 * padding - size + 1 for n in plane)).zero_()
        context.save_for_backward(weights, activity)
        context.a, context.padding = _powers(SIDE - size + 1), padding
        context.chunks = list(_chunks(result.shape, SIDE - size + 1, inputs))
        source, target = channels_last(activity), channels_last(result)
        for bands in context.chunks:
            _scatter(context.a, (_tiles(B_T, source, padding, bands) @ weights).numpy(), target, 0, bands)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (weights, activity), padding = context.saved_tensors, context.padding
        source, above = channels_last(activity), channels_last(gradient)
        of_weights, of_activity = None, empty_maps(*activity.shape).zero_()
        for bands in context.chunks:
            tiles = _tiles(context.a, above, 0, bands)
            if context.needs_input_grad[0]:
                inputs = _tiles(B_T, source, padding, bands).mT
                of_weights = inputs @ tiles if of_weights is None else of_weights.baddbmm_(inputs, tiles)
            if context.needs_input_grad[3]:
                _scatter(B_T, (tiles @ weights.mT).numpy(), channels_last(of_activity), padding, bands)
        return of_weights, None, None, of_activity


def _chunks(outputs: torch.Size, step: int, inputs: int) -> Iterator[Bands]:
    """Enough tiles at a time for fast matrix products, and few enough to stay in the cache."""
    count, _, height, width = outputs
    down, across = -(-height // step), -(-width // step)
    chunks = np.clip(count * down * across // np.clip(2 * inputs, 128, 256), 1, count * down)
    for first, last in pairwise(np.linspace(0, count * down, chunks + 1).astype(int).tolist()):
        yield Bands(first, last, down, across, step)


def _tiles(matrix: np.ndarray, maps: np.ndarray, margin: int, bands: Bands) -> Tensor:
    """36 × tiles × channels."""
    tiles = np.empty((SIDE**2, (bands.last - bands.first) * bands.across, maps.shape[3]), np.float32)
    _gather(matrix, maps, tiles, margin, bands)
    return torch.from_numpy(tiles)


@njit(inline="always")
def _add_six(
    target: np.ndarray, at: int, keep: bool, source: np.ndarray, start: int, offsets: Any, w: Any, length: int
) -> None:
    """Add up six weighted stretches of `source`. Unsigned indices let the loop use vector instructions."""
    w0, w1, w2, w3, w4, w5 = w[0], w[1], w[2], w[3], w[4], w[5]
    a, b, c = uint64(start + offsets[0]), uint64(start + offsets[1]), uint64(start + offsets[2])
    d, e, f = uint64(start + offsets[3]), uint64(start + offsets[4]), uint64(start + offsets[5])
    for i in range(uint64(length)):
        total = w0 * source[a + i] + w1 * source[b + i] + w2 * source[c + i]
        total += w3 * source[d + i] + w4 * source[e + i] + w5 * source[f + i]
        target[uint64(at) + i] = target[uint64(at) + i] + total if keep else total


@loop
def _gather(matrix: np.ndarray, maps: np.ndarray, tiles: np.ndarray, margin: int, bands: Bands) -> None:
    """matrix · tile · matrixᵀ for each tile of these bands, down the rows and then along them."""
    _, height, width, channels = maps.shape
    size, (first, last, down, across, step) = matrix.shape[1], bands
    source, target = maps.reshape(-1), tiles.reshape(-1)
    line = np.zeros((across * step + SIDE) * channels, np.float32)
    w, rows, columns = np.zeros(SIDE, np.float32), np.zeros(SIDE, np.int64), np.arange(SIDE) * channels
    for band in range(first, last):
        image, top = band // down, band % down * step - margin
        for i in range(SIDE):
            for k in range(size):
                inside = 0 <= top + k < height
                w[k], rows[k] = matrix[i, k] * inside, (top + k) * width * channels * inside
            start = image * height * width * channels
            _add_six(line, margin * channels, False, source, start, rows, w, width * channels)
            for j in range(SIDE):
                for k in range(size):
                    w[k] = matrix[j, k]
                for tile in range(across):
                    at = ((i * SIDE + j) * tiles.shape[1] + (band - first) * across + tile) * channels
                    _add_six(target, at, False, line, tile * step * channels, columns, w, channels)


@loop
def _scatter(matrix: np.ndarray, tiles: np.ndarray, maps: np.ndarray, margin: int, bands: Bands) -> None:
    """Add matrixᵀ · tile · matrix to its place in the maps: the adjoint of `_gather`."""
    _, height, width, channels = maps.shape
    size, (first, last, down, across, step) = matrix.shape[1], bands
    source, target = tiles.reshape(-1), maps.reshape(-1)
    plane, length = tiles.shape[1] * channels, across * channels
    lines = np.empty(SIDE * length, np.float32)
    rows, columns = np.arange(SIDE) * SIDE * plane, np.arange(SIDE) * length
    for band in range(first, last):
        image, top = band // down, band % down * step - margin
        for y in range(max(top, 0), min(top + size, height)):
            for j in range(SIDE):
                start = j * plane + (band - first) * length
                _add_six(lines, j * length, False, source, start, rows, matrix[:, y - top], length)
            for k in range(size):
                w = matrix[:, k]
                for tile in range(across):
                    x = tile * step + k - margin
                    if x >= 0 and x < width:
                        at = ((image * height + y) * width + x) * channels
                        _add_six(target, at, True, lines, tile * channels, columns, w, channels)

"""3×3 convolution with a quarter of the multiplications: F(4×4, 3×3) of Lavin & Gray 2016."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numba import njit, uint64
from torch import Tensor

from networks.models.cpu.arrays import channels_last, constants, empty_maps, loop

# Into the transformed domain: from a tile of inputs, from a kernel, and from a tile of outputs.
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
G = constants([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
A = constants([[1, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]])
STEP, SIDE = 4, 6
TILES = 256  # At a time: enough for fast matrix products, and few enough to stay in the cache.


def transformed(kernel: Tensor) -> Tensor:
    """36 × inputs × outputs."""
    taps = kernel.permute(2, 3, 1, 0).reshape(9, -1)
    return (torch.from_numpy(np.kron(G, G)) @ taps).view(SIDE**2, kernel.shape[1], -1)


class Winograd(torch.autograd.Function):
    """`Winograd.apply(transformed(kernel), activity)` keeps the size, with zero padding."""

    @staticmethod
    def forward(context: Any, weights: Tensor, activity: Tensor) -> Tensor:
        context.save_for_backward(weights, activity)
        source, result = channels_last(activity), _zeros(activity, weights.shape[2])
        for bands in _chunks(source):
            _scatter(A, (_tiles(B_T, source, bands) @ weights).numpy(), channels_last(result), *bands)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        weights, activity = context.saved_tensors
        source, above = channels_last(activity), channels_last(gradient)
        of_weights, of_activity = None, _zeros(activity, activity.shape[1])
        for bands in _chunks(source):
            tiles = _tiles(A, above, bands)
            if context.needs_input_grad[0]:
                inputs = _tiles(B_T, source, bands).mT
                of_weights = inputs @ tiles if of_weights is None else of_weights.baddbmm_(inputs, tiles)
            if context.needs_input_grad[1]:
                _scatter(B_T, (tiles @ weights.mT).numpy(), channels_last(of_activity), *bands)
        return of_weights, of_activity


def _zeros(like: Tensor, channels: int) -> Tensor:
    return empty_maps(len(like), channels, *like.shape[2:]).zero_()


def _chunks(maps: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of bands. A band is a row of tiles, and they are counted through all the images."""
    count, height, width, _ = maps.shape
    bands, across = count * -(-height // STEP), -(-width // STEP)
    ends = np.linspace(0, bands, min(bands, max(1, bands * across // TILES)) + 1).astype(int).tolist()
    return pairwise(ends)


def _tiles(matrix: np.ndarray, maps: np.ndarray, bands: tuple[int, int]) -> Tensor:
    """36 × tiles × channels."""
    tiles = torch.empty(SIDE**2, (bands[1] - bands[0]) * -(-maps.shape[2] // STEP), maps.shape[3])
    _gather(matrix, maps, tiles.numpy(), *bands)
    return tiles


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
def _gather(matrix: np.ndarray, maps: np.ndarray, tiles: np.ndarray, first: int, last: int) -> None:
    """matrix · tile · matrixᵀ for each tile of these bands, down the rows and then along them."""
    _, height, width, channels = maps.shape
    size, down, across = matrix.shape[1], -(-height // STEP), -(-width // STEP)
    margin, source, target = (size - STEP) // 2, maps.reshape(-1), tiles.reshape(-1)
    line = np.zeros((across * STEP + 2) * channels, np.float32)
    w, rows, columns = np.zeros(SIDE, np.float32), np.zeros(SIDE, np.int64), np.arange(SIDE) * channels
    for band in range(first, last):
        image, top = band // down, band % down * STEP - margin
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
                    _add_six(target, at, False, line, tile * STEP * channels, columns, w, channels)


@loop
def _scatter(matrix: np.ndarray, tiles: np.ndarray, maps: np.ndarray, first: int, last: int) -> None:
    """Add matrixᵀ · tile · matrix to its place in the maps: the adjoint of `_gather`."""
    _, height, width, channels = maps.shape
    size, down, across = matrix.shape[1], -(-height // STEP), -(-width // STEP)
    margin, source, target = (size - STEP) // 2, tiles.reshape(-1), maps.reshape(-1)
    plane, length = tiles.shape[1] * channels, across * channels
    lines = np.empty(SIDE * length, np.float32)
    rows, columns = np.arange(SIDE) * SIDE * plane, np.arange(SIDE) * length
    for band in range(first, last):
        image, top = band // down, band % down * STEP - margin
        for y in range(max(top, 0), min(top + size, height)):
            for j in range(SIDE):
                start = j * plane + (band - first) * length
                _add_six(lines, j * length, False, source, start, rows, matrix[:, y - top], length)
            for k in range(size):
                w = matrix[:, k]
                for tile in range(across):
                    x = tile * STEP + k - margin
                    if x >= 0 and x < width:
                        at = ((image * height + y) * width + x) * channels
                        _add_six(target, at, True, lines, tile * channels, columns, w, channels)

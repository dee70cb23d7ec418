"""Convolution with as few as a quarter of the multiplications, in the notation of Lavin & Gray 2016.

Each thread takes a group of tiles through the transforms and the products while they are in its cache.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from numpy.polynomial.polynomial import polyfromroots, polyval

from networks.models.cpu.algorithm import Algorithm, own_panels, own_work
from networks.models.cpu.loops import INLINED, LANES, Loop, by_types
from networks.models.cpu.products import ROWS, WIDTH, multiply
from networks.models.cpu.tiles import tile_mover
from networks.models.cpu.vectors import aligned, shifted

POINTS = 0, 1, -1, 2, -2  # Of interpolation. A tile's last is infinity.
NARROWEST = 16  # Channels, under which the transforms cost more than they save.


def winograd(size: int, side: int) -> Algorithm:
    """For kernels of `size`, on tiles of `side` inputs."""
    step, planes = side - size + 1, side**2

    def convolve(first: int, last: int, job: Any) -> None:
        parts, (slices, _, _, _), _, (_, inputs, _, _), _, (count, outputs, height, width) = job[0][:6]
        grid = -(-height // step), -(-width // step), step
        for part in range(first, last):
            number, tiles, own = own_work(part, parts, slices, count * grid[0] * grid[1], outputs)
            group = _group(len(tiles), min(inputs, outputs))
            _, stride = _strides(group, max(inputs, len(own)))
            scratch = np.empty((planes * (1 + job[0][-1]) + 2) * stride, np.float32)
            for tile in range(tiles.start, tiles.stop, group):
                some = range(tile, min(tile + group, tiles.stop))
                _on_group(size, side, job[0], grid, number, some, own, scratch)

    _, g, _ = _transforms(size, side)
    factors = torch.from_numpy(np.kron(g, g).astype(np.float32))
    return Algorithm(factors, side + 1, Loop(convolve, f"_{size}_{side}"))


def _transforms(size: int, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bᵀ, G and A, for the data, the kernel and the result."""
    points = POINTS[: side - 1]
    vanishing = [polyfromroots([other for other in points if other != point]) for point in points]
    b_t = np.array([*(np.append(each, 0) for each in vanishing), polyfromroots(points)])
    g = _powers(points, size) / np.append(list(map(polyval, points, vanishing)), 1)[:, None]
    return b_t, g, _powers(points, side - size + 1)


@by_types
def _on_group(size: Any, side: Any, *rest: Any) -> Any:
    """Chosen by two constants, since numba cannot cache a loop that closes over instructions."""
    b_t, _, a = _transforms(size.literal_value, side.literal_value)
    gather, adjoint = tile_mover(b_t, gathering=True), tile_mover(a, gathering=True)
    scatter, planes = tile_mover(a.T, gathering=False), len(a) ** 2

    def on_group(size: int, side: int, *rest: Any) -> None:
        job, grid, number, tiles, own, scratch = rest
        _, (_, padding, panels, bias), source, source_shape, target, shape, activity, sums = job[:8]
        inputs, outputs, (for_target, for_panels) = source_shape[1], shape[1], job[8:]
        pitch, stride = _strides(len(tiles), max(inputs, len(own)))
        # Each plane's products take the place of the plane before it, which is still in the cache.
        products = aligned(scratch)
        before, beside = shifted(products, stride), shifted(products, (planes + 1) * stride)
        gather((source, source_shape), grid, padding, tiles, range(inputs), (before, pitch, stride))
        if for_panels:
            adjoint((activity, shape), grid, 0, tiles, own, (beside, pitch, stride))
        for plane in range(planes):
            left = shifted(before, plane * stride)
            if for_panels:
                gradient = own_panels(sums, number * planes + plane, inputs, outputs, own)
                right = shifted(beside, plane * stride), pitch, WIDTH
                multiply(gradient, gradient, (left, 1, pitch), right, (inputs, len(tiles), len(own)))
            if for_target:
                result, start = shifted(products, plane * stride), own_panels(bias, plane, 1, outputs, own)
                kernel = own_panels(panels, plane, inputs, outputs, own)
                multiply(
                    (result, pitch, WIDTH), start, (left, pitch, 1), kernel, (len(tiles), inputs, len(own))
                )
        if for_target:
            scatter((target, shape), grid, 0, tiles, own, (products, pitch, stride))

    return on_group


@register_jitable(**INLINED)
def _group(tiles: int, channels: int) -> int:
    """Tiles taken at once, in even groups. A wide kernel comes from memory for each, so they are larger."""
    groups = -(-tiles // min(max(channels // 4, 24), 96))
    return ROWS * -(-tiles // (groups * ROWS)) if tiles else 1


@register_jitable(**INLINED)
def _strides(tiles: int, channels: int) -> tuple[int, int]:
    """From tile to tile and from plane to plane. They spread both over the lines of the cache."""
    vectors = -(-channels // LANES)
    vectors += vectors % 8 == 0
    return vectors * LANES, (tiles * vectors | 1) * LANES


def _powers(points: tuple[int, ...], count: int) -> np.ndarray:
    return np.array([*np.vander(points, count, increasing=True), np.eye(count)[-1]])

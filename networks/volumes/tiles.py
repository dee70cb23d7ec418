"""Running a network over a section in overlapping tiles, blended where they meet."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

TILE, OVERLAP = 384, 64


def blend(
    predict: Callable[[np.ndarray], np.ndarray], section: np.ndarray, tile: int = TILE, overlap: int = OVERLAP
) -> np.ndarray:
    """A weighted mean of `predict` over tiles of one size. A tile's weight fades towards its edges."""
    total = np.zeros(section.shape, np.float32)
    for (rows, down), (columns, across) in product(*(_spans(n, tile, overlap) for n in section.shape)):
        total[rows, columns] += np.outer(down, across) * predict(section[rows, columns])
    return total


def _spans(length: int, tile: int, overlap: int) -> list[tuple[slice, np.ndarray]]:
    """Along one axis: each tile's span, and its weights, which sum to 1 over the tiles."""
    tile = min(tile, length)
    count = math.ceil((length - overlap) / (tile - overlap)) if length > tile else 1
    spans = [slice(at, at + tile) for at in np.linspace(0, length - tile, count).round().astype(int)]
    ramp = np.minimum(np.minimum(np.arange(tile), np.arange(tile)[::-1]) + 1, max(overlap, 1))
    weight = np.zeros(length)
    for span in spans:
        weight[span] += ramp
    return [(span, (ramp / weight[span]).astype(np.float32)) for span in spans]

"""Finding the units at the centre of the image, however a layer arranges its output."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

PATCH_SIDE = 9  # The most units read along each side of a patch.
EXTRA_TOKENS = 8  # The most class and register tokens that may come before a square grid of them.


def first_tensor(output: object) -> Tensor | None:
    """A layer's output, or the first tensor in it."""
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        return next((found for found in map(first_tensor, output) if found is not None), None)
    return output if isinstance(output, Tensor) else None


@dataclass(frozen=True)
class Layout:
    batch_axis: int = 0
    channels_last: bool = False

    def as_map(self, output: Tensor) -> Tensor:
        """N×C×H×W. An output with no spatial axes becomes a map of one unit."""
        activity = output.movedim(self.batch_axis, 0)
        if self.channels_last:
            activity = activity.movedim(-1, 1)
        if activity.ndim == 3 and (side := _grid_side(activity.shape[2])):
            return activity[..., -(side**2) :].unflatten(2, (side, side))
        return activity if activity.ndim == 4 else activity.reshape(len(activity), -1, 1, 1)

    def centre(self, output: Tensor, patch: float) -> Tensor:
        """N×units×C: units spread over a central square whose side is `patch` of the image's."""
        activity = self.as_map(output)
        rows, columns = zip(*product(*(_spread(side, patch) for side in activity.shape[2:])), strict=True)
        return activity[:, :, list(rows), list(columns)].transpose(1, 2).float()


def infer_layout(one: torch.Size, two: torch.Size | None, resized: Callable[[], torch.Size | None]) -> Layout:
    """The layout of a layer with these shapes for one image and for two.

    Where the shape alone is ambiguous, `resized` gives it for a larger image if the model takes one.
    """
    axis = next((axis for axis, (a, b) in enumerate(zip(one, two or one, strict=False)) if a != b), 0)
    if not 1 <= len(one) <= 4 or one[axis] != 1:
        raise ValueError(f"its output for one image, {tuple(one)}, is not a vector, tokens or a map")
    sides = [side for index, side in enumerate(one) if index != axis]
    if len(sides) == 3:
        first, last = sides[0] == sides[1], sides[1] == sides[2]
    elif len(sides) == 2:
        first, last = (_grid_side(side) is not None for side in sides)
    else:
        return Layout(axis)
    if not (first and last) or max(sides) == 1:
        return Layout(axis, channels_last=first)
    grown = [a != b for index, (a, b) in enumerate(zip(one, resized() or one, strict=False)) if index != axis]
    if len(sides) == 2 and all(grown):
        raise ValueError(f"its output, {tuple(one)}, has no channel axis")
    if len(sides) == 3 and not any(grown):
        raise ValueError(f"nothing shows which axis of its output, {tuple(one)}, holds the channels")
    return Layout(axis, channels_last=not grown[-1])


def _grid_side(tokens: int) -> int | None:
    side = math.isqrt(tokens)
    return side if side > 3 and tokens - side**2 <= EXTRA_TOKENS else None


def _spread(side: int, patch: float) -> list[int]:
    reach = int(patch * side / 2)
    return np.unique(side // 2 + np.linspace(-reach, reach, PATCH_SIDE).round().astype(int)).tolist()

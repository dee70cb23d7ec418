"""Finding the units at the centre of the image, however a layer arranges its output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import torch
from torch import Tensor

PATCH_SIDE = 9  # The most units read along each side of a patch.
EXTRA_TOKENS = 8  # The most class and register tokens that may come before a square grid of them.


@dataclass(frozen=True)
class Layout:
    form: Literal["map", "tokens", "vector"]
    batch_axis: int = 0
    channels_last: bool = False

    def as_map(self, output: Tensor) -> Tensor:
        """N×C×H×W. A vector becomes a map of one unit."""
        activity = output.movedim(self.batch_axis, 0)
        if self.channels_last:
            activity = activity.movedim(-1, 1)
        if self.form == "tokens":
            side = math.isqrt(activity.shape[2])
            return activity[..., -(side**2) :].unflatten(2, (side, side))
        return activity.reshape(len(activity), -1, *(activity.shape[-2:] if self.form == "map" else (1, 1)))

    def centre(self, output: Tensor, patch: float) -> Tensor:
        """N×units×C: units spread over a central square whose side is `patch` of the image's."""
        activity = self.as_map(output)
        rows, columns = zip(*product(*(_spread(side, patch) for side in activity.shape[2:])), strict=True)
        units = activity[:, :, list(rows), list(columns)].transpose(1, 2)
        return (torch.view_as_real(units).flatten(2) if units.is_complex() else units).float()

    def describe(self, shape: torch.Size) -> str:
        channels, rows, columns = self.as_map(torch.empty(shape, device="meta")).shape[1:]
        return (
            f"vector of {channels}"
            if self.form == "vector"
            else f"{rows}×{columns} {self.form} of {channels}"
        )


def infer_layout(one: torch.Size, two: torch.Size | None, resized: Callable[[], torch.Size | None]) -> Layout:
    """The layout of a layer with these shapes for one image and for two.

    Where the shape alone is ambiguous, `resized` gives it for a larger image if the model takes one: the
    axes that grow are space.
    """
    axis = next((axis for axis, (a, b) in enumerate(zip(one, two or one, strict=False)) if a != b), 0)
    if not 1 <= len(one) <= 4 or one[axis] != 1:
        raise ValueError(
            f"its output for one image, {tuple(one)}, is not a batch of one vector, map or token set"
        )
    sides = [side for index, side in enumerate(one) if index != axis]
    if sum(side > 1 for side in sides) <= 1:
        return Layout("vector", axis)

    def grown() -> list[bool]:
        return [
            a != b for index, (a, b) in enumerate(zip(one, resized() or one, strict=False)) if index != axis
        ]

    if len(sides) == 3:
        if len(set(sides)) > 1:
            return Layout("map", axis, channels_last=sides[0] == sides[1])
        if any(growth := grown()):
            return Layout("map", axis, channels_last=growth[0])
    else:
        first, last = map(_could_be_tokens, sides)
        if not last:
            return (
                Layout("tokens", axis, True)
                if first
                else Layout("map" if sides[0] == sides[1] else "vector", axis)
            )
        if any(growth := grown()):
            return Layout("map", axis) if all(growth) else Layout("tokens", axis, channels_last=growth[0])
        if first and sides[0] != sides[1]:  # Of a fixed size, as transformers are: tokens, then channels.
            return Layout("tokens", axis, channels_last=True)
    raise ValueError(f"nothing shows which axes of its output, {tuple(one)}, are space")


def _could_be_tokens(count: int) -> bool:
    side = math.isqrt(count)
    return side > 3 and count - side**2 <= EXTRA_TOKENS


def _spread(side: int, patch: float) -> list[int]:
    reach = int(patch * side / 2)
    return np.unique(side // 2 + np.linspace(-reach, reach, PATCH_SIDE).round().astype(int)).tolist()

"""Training examples, H×W×planes with the target last: their augmentation, crops and batches."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

IGNORED = -1.0


def transform(example: np.ndarray, angle: float, scale: float, flip: bool) -> np.ndarray:
    """Flip, turn and scale an example. Pixels that come from outside it are ignored by the loss."""
    quarters, rest = divmod(angle, 90)
    example = np.rot90(example[:, ::-1] if flip else example, int(quarters))
    if rest == 0 and scale == 1:
        return example
    cos, sin = np.cos(np.radians(rest)), np.sin(np.radians(rest))
    matrix = np.array([[cos, sin], [-sin, cos]]) / scale
    size = np.array(example.shape[:2])
    shape = np.round(size * scale).astype(int)
    offset = (size - 1) / 2 - matrix @ (shape - 1) / 2
    planes = [
        ndimage.affine_transform(example[..., plane], matrix, offset, tuple(shape), order=order, cval=outside)
        for plane, (order, outside) in enumerate([(1, 0.5)] * 3 + [(0, IGNORED)])
    ]
    return np.dstack(planes)


def random_crop(shape: Sequence[int], side: int, rng: np.random.Generator) -> tuple[slice, slice]:
    height, width = shape[:2]
    if side > min(height, width):
        raise ValueError(f"The recipe's crop of {side} pixels does not fit an image of {height}×{width}.")
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    return slice(top, top + side), slice(left, left + side)


def as_tensors(examples: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Inputs and targets, from examples whose last plane is the target."""
    batch = torch.from_numpy(np.stack(examples)).permute(0, 3, 1, 2)
    return batch[:, :-1], batch[:, -1:]

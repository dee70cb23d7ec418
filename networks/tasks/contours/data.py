"""BSDS500 as officially laid out, and its augmentation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from networks.images import find_images, read_rgb
from networks.tasks.contours.maps import read_truth

IGNORED = -1.0


def find_bsds(folder: Path | str) -> Path:
    """The folder that holds `images` and `groundTruth`, given it or a folder above it in the download."""
    folder = Path(folder)
    if not folder.is_dir():
        raise FileNotFoundError(f"The data folder {folder} does not exist.")
    for inner in ("", "data", "BSDS500/data", "BSR/BSDS500/data"):
        if (folder / inner / "images").is_dir() and (folder / inner / "groundTruth").is_dir():
            return folder / inner
    raise FileNotFoundError(f"{folder} is not BSDS500: it has no data/images and data/groundTruth folders.")


def split_files(root: Path, split: str) -> list[tuple[Path, Path]]:
    """Each photo of `train`, `val` or `test`, with the file of its annotations."""
    photos = find_images(root / "images" / split)
    return [(photo, root / "groundTruth" / split / f"{photo.stem}.mat") for photo in photos]


def read_example(photo: Path, truth: Path) -> np.ndarray:
    """H×W×4: red, green, blue, and the share of annotators who marked the pixel."""
    image, consensus = read_rgb(photo), read_truth(truth).mean(0, dtype=np.float32)
    if image.shape[:2] != consensus.shape:
        raise ValueError(f"{photo} is {image.shape[:2]} pixels, but {truth} is {consensus.shape}.")
    return np.dstack([image, consensus])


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

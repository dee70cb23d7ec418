"""BSDS500 as officially laid out."""

from pathlib import Path

import numpy as np

from networks.images import find_images, read_rgb
from networks.tasks.contours.maps import read_truth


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

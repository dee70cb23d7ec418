"""Reading contour maps and the truth they are scored against."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from networks.images import read_pixels


def read_truth(path: str | Path) -> np.ndarray:
    """Boundaries as bool, annotators×H×W, from a BSDS `groundTruth` file or a binary image."""
    if Path(path).suffix.lower() == ".mat":
        cells = loadmat(path)["groundTruth"].ravel()
        return np.stack([cell["Boundaries"].item() for cell in cells]) > 0
    return np.atleast_3d(read_pixels(path, "black")).max(axis=2)[None] > 0

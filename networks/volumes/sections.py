"""What the numbers in a section mean."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

SPREAD = 1 / 6  # Of a standardised section, so that nearly all of it lies in [0, 1].
PADDING = 0.01  # The least share of a section that counts as padding.
CORNERS = np.array([0, 0, -1, -1]), np.array([0, -1, 0, -1])
UNLABELLED = 2**64 - 3  # CREMI's ids from here up mean background, or "ignore".

type Section = Callable[[], np.ndarray]  # Reads one.


def grey(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3 and (pixels[..., :3] != pixels[..., :1]).any():
        raise ValueError("it is in colour. Save sections as grey levels, and labels as integers.")
    return pixels[..., 0] if pixels.ndim == 3 else pixels


def padding(section: np.ndarray) -> np.ndarray:
    """Where there is no tissue: a large region of one value that holds a corner, or a blank section."""
    mask = np.zeros(section.shape, bool)
    for value in np.unique(section[CORNERS]):
        if np.count_nonzero(same := section == value) >= PADDING * section.size:
            regions = ndimage.label(same)[0]
            for number in set(regions[CORNERS]) - {0}:
                if np.count_nonzero(region := regions == number) >= min(
                    max(PADDING * same.size, 64), same.size
                ):
                    mask |= region
    return mask


def standardise(section: np.ndarray) -> np.ndarray:
    """Give the tissue a mean of 0.5 and a fixed spread, whatever its exposure. Padding becomes 0.5."""
    values, tissue = section.astype(np.float32), ~padding(section)
    count = int(np.count_nonzero(tissue)) or 1
    values -= np.float32(values.sum(dtype=np.float64, where=tissue) / count)
    values *= tissue
    deviation = np.sqrt(np.square(values).sum(dtype=np.float64) / count)
    values *= np.float32(SPREAD / deviation if deviation else 0)
    values += 0.5
    return values


def as_ids(labels: np.ndarray) -> np.ndarray:
    """Labels in which 0 is the only background."""
    if labels.dtype.kind in "bf":
        return labels
    return np.where((labels > 0) & (labels < UNLABELLED), labels, 0)

"""What the numbers in a section mean."""

import numpy as np

SPREAD = 1 / 6  # Of a standardised section, so that nearly all of it lies in [0, 1].
UNLABELLED = 2**64 - 3  # CREMI's ids from here up mean background, or "ignore".


def standardise(section: np.ndarray) -> np.ndarray:
    """Give a whole section a mean of 0.5 and a fixed spread, whatever its exposure and bit depth."""
    values = section.astype(np.float32)
    values -= np.float32(values.mean(dtype=np.float64))
    deviation = np.sqrt(np.square(values).mean(dtype=np.float64))
    values *= np.float32(SPREAD / deviation if deviation else 0)
    values += 0.5
    return values


def is_blank(section: np.ndarray) -> bool:
    return bool(section.min() == section.max())


def as_ids(labels: np.ndarray) -> np.ndarray:
    """Labels in which 0 is the only background."""
    if labels.dtype.kind in "bf":
        return labels
    return np.where((labels > 0) & (labels < UNLABELLED), labels, 0)

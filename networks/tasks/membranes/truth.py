"""From neurons' ids, or a mask of membrane, to the truth that membranes are scored against."""

import numpy as np

from networks.tasks.contours.thinning import thin
from networks.volumes.sections import as_ids


def membrane_mask(labels: np.ndarray) -> np.ndarray:
    """Id 0, or more than one id in the 3×3 neighbourhood. A mask that is mostly 0 is taken as it is."""
    ids = as_ids(labels)
    if np.count_nonzero(ids) < ids.size / 2:
        bright = ids > ids.max() / 2  # A mask may be antialiased, or have stray greys.
        if np.count_nonzero(ids > 0.9 * ids.max()) < 0.7 * np.count_nonzero(bright):
            raise ValueError("A section's labels are mostly 0, yet are no mask. Every neuron needs an id.")
        return bright
    mask, padded = ids == 0, np.pad(ids, 1, mode="edge")
    for y, x in np.ndindex(3, 3):
        mask |= padded[y : y + ids.shape[0], x : x + ids.shape[1]] != ids
    return mask


def centre_lines(labels: np.ndarray) -> np.ndarray:
    return thin(membrane_mask(labels))

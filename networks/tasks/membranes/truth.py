"""From neurons' ids, or a mask of membrane, to the truth that membranes are scored against."""

import numpy as np

from networks.tasks.contours.thinning import thin
from networks.volumes.sections import as_ids


def membrane_mask(labels: np.ndarray) -> np.ndarray:
    """Id 0, or more than one id in the 3×3 neighbourhood. A mask that is mostly 0 is taken as it is."""
    ids = as_ids(labels)
    if ((ids == 0) | (ids == ids.max())).all() and np.count_nonzero(ids) < ids.size / 2:
        return ids > 0
    mask, padded = ids == 0, np.pad(ids, 1, mode="edge")
    for y, x in np.ndindex(3, 3):
        mask |= padded[y : y + ids.shape[0], x : x + ids.shape[1]] != ids
    return mask


def centre_lines(labels: np.ndarray) -> np.ndarray:
    return thin(membrane_mask(labels))

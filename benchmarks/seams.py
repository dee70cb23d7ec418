"""What tiling does to a membrane map: python -m benchmarks.seams MODEL SECTION

The section's corner is predicted in tiles and in one pass. Instance norm sees other statistics in each.
"""

import sys

import numpy as np

from networks.loading import load_model
from networks.models.network import Network
from networks.volumes.reading import open_volume
from networks.volumes.sections import standardise
from networks.volumes.tiles import OVERLAP, TILE, blend


def seam_errors(network: Network, section: np.ndarray) -> tuple[float, float]:
    """The mean difference from one pass, on the seam and off it."""
    corner = standardise(section)[:TILE, : 2 * TILE - OVERLAP]
    error = np.abs(blend(network.probabilities, corner) - network.probabilities(corner))
    seam = slice(TILE - OVERLAP, TILE)
    return error[:, seam].mean(), np.delete(error, seam, axis=1).mean()


if __name__ == "__main__":
    on, off = seam_errors(load_model(sys.argv[1]), open_volume(sys.argv[2])[0])
    print(f"Difference from one pass: {on:.4f} on the seam, {off:.4f} off it")

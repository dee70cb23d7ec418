"""What tiling does to a membrane map: python -m benchmarks.seams MODEL SECTION

The section's corner is predicted in tiles and in one pass. Instance norm sees other statistics in each.
"""

import sys

import numpy as np

from networks.loading import load_model
from networks.volumes.reading import open_volume
from networks.volumes.sections import standardise
from networks.volumes.tiles import OVERLAP, TILE, blend

if __name__ == "__main__":
    network = load_model(sys.argv[1])
    corner = standardise(open_volume(sys.argv[2])[0])[:TILE, : 2 * TILE - OVERLAP]
    error = np.abs(blend(network.probabilities, corner) - network.probabilities(corner))
    seam = slice(TILE - OVERLAP, TILE)
    elsewhere = np.delete(error, seam, axis=1)
    print(f"Difference from one pass: {error[:, seam].mean():.4f} on the seam, {elsewhere.mean():.4f} off it")

"""Synthetic tissue and photos, laid out as the real data sets are."""

import numpy as np
import tifffile
from PIL import Image
from scipy.io import savemat


def tissue(depth=5, side=96):
    """Square cells with dark walls, and a dark synapse in the middle of each. Images, ids and synapses."""
    y, x = np.indices((side, side))
    ids = np.stack([1 + (y + z) // 32 * 100 + (x + 2 * z) // 32 for z in range(depth)]).astype(np.uint16)
    walls = (ids != np.roll(ids, 2, 1)) | (ids != np.roll(ids, 2, 2))
    synapses = np.broadcast_to(np.hypot(y % 64 - 16, x % 64 - 16) < 7, ids.shape)
    noise = np.random.default_rng(0).integers(0, 20, ids.shape)
    return (200 - 80 * walls - 110 * synapses + noise).astype(np.uint8), ids, synapses.astype(np.uint8)


def write_tissue(folder, **size):
    folder.mkdir(exist_ok=True)
    for name, volume in zip(("raw", "labels", "synapses"), tissue(**size), strict=True):
        tifffile.imwrite(folder / f"{name}.tif", volume, photometric="minisblack")
    return folder


def write_bsds(root):
    """A few pictures of a box and its outline, with an unannotated stripe."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 2), ("test", 3)):
        for kind in ("images", "groundTruth"):
            (root / "data" / kind / split).mkdir(parents=True)
        (root / "data" / "images" / split / "Thumbs.db").write_text("stray")
        for index in range(count):
            top, left = rng.integers(4, 16, 2)
            image, outline = np.full((40, 48, 3), 60, np.uint8), np.zeros((40, 48), np.uint8)
            image[top:32, left:40], outline[top:32, left:40] = rng.integers(150, 255, 3), 1
            outline[top + 1 : 31, left + 1 : 39] = 0
            image[22:25, 22:30] = 0
            Image.fromarray(image).save(root / "data" / "images" / split / f"{index}.jpg")
            truth = np.array([[{"Boundaries": outline}] * 2], dtype=object)
            savemat(root / "data" / "groundTruth" / split / f"{index}.mat", {"groundTruth": truth})
    return root

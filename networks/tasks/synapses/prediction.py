"""From a standardised section to the probability of a synapse at each pixel."""

import math
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import interpolate

from networks.models.vesicle import AFTER, BEFORE, PATCH, PATCH_STRIDE, Vesicle
from networks.models.vgg import Prepared

TILE = 256  # About this many pixels a side, for which the 1024 hidden channels take 270 MB.
BACKGROUND = 0.1  # A probability under which a pixel is clearly no synapse.


@torch.no_grad()
def predict_synapses(network: Vesicle, section: np.ndarray, exact: bool = False) -> np.ndarray:
    """Every eighth pixel is classified first, and then every pixel near one that may be a synapse.

    The rest are interpolated, and so lie under `BACKGROUND`. With `exact`, every pixel is classified.
    """
    height, width = section.shape
    padded = np.pad(section, (BEFORE, AFTER + PATCH_STRIDE), mode="edge")
    classify = partial(_classify, network, network.prepared(), padded)
    if exact:
        return classify(slice(0, height), slice(0, width), 1)
    coarse = classify(slice(0, height + PATCH_STRIDE), slice(0, width + PATCH_STRIDE), PATCH_STRIDE)
    enlarged = [PATCH_STRIDE * (n - 1) + 1 for n in coarse.shape]
    probabilities = interpolate(
        torch.from_numpy(coarse)[None, None], enlarged, mode="bilinear", align_corners=True
    )
    result = probabilities[0, 0, :height, :width].numpy()
    for box in ndimage.find_objects(ndimage.label(coarse >= BACKGROUND, np.ones((3, 3)))[0]):
        rows, columns = (
            slice(max(0, PATCH_STRIDE * (span.start - 1) + 1), min(n, PATCH_STRIDE * span.stop))
            for span, n in zip(box, section.shape, strict=True)
        )
        if result[rows, columns].size:
            result[rows, columns] = classify(rows, columns, 1)
    return result


def _classify(
    network: Vesicle, prepared: Prepared, padded: np.ndarray, rows: slice, columns: slice, stride: int
) -> np.ndarray:
    """Every `stride`th pixel of a box. Tiles overlap by a whole patch, so they leave no seams."""
    tile, device = TILE if stride == 1 else 2 * TILE, network.classes.weight.device

    def spans(span: slice) -> list[slice]:
        length = span.stop - span.start  # Tiles share it evenly, since a sliver would be mostly margin.
        side = stride * math.ceil(length / stride / max(1, round(length / tile)))
        return [slice(at, min(at + side, span.stop) + PATCH - 1) for at in range(span.start, span.stop, side)]

    def classify(window: np.ndarray) -> np.ndarray:
        logits = network.classify(torch.from_numpy(window)[None, None].to(device), stride, prepared)
        return logits[0, 0].sigmoid().cpu().numpy()

    return np.block([[classify(padded[y, x]) for x in spans(columns)] for y in spans(rows)])

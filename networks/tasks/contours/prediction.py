"""From a photo to its contour map."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from networks.models.gammanet import GammaNet
from networks.models.network import Network

NETWORK_PIXELS = 1_000_000


def check_predictor(model: nn.Module, name: str = "The model", timecourse: bool = False) -> Network:
    if not isinstance(model, Network) or model.task != "contours":
        raise ValueError(f"{name} does not draw contours. Use a network that was trained to.")
    if timecourse and not isinstance(model, GammaNet):
        raise ValueError(f"{name} has no timesteps. Only a γ-Net does.")
    return model


def predict_contours(
    model: nn.Module, photo: np.ndarray, max_pixels: int = NETWORK_PIXELS, timecourse: bool = False
) -> np.ndarray:
    """H×W probabilities for an H×W×3 photo in [0, 1], or T×H×W over a γ-Net's `timecourse`.

    A photo over `max_pixels` is shrunk to that for the network, which learned contours at about 0.15
    megapixels, and its map is enlarged again.
    """
    network = check_predictor(model, timecourse=timecourse)
    if photo.ndim != 3 or photo.shape[2] != 3 or not 0 <= photo.min() <= photo.max() <= 1:
        raise ValueError("A photo must be H×W×3 with values from 0 to 1, as read_rgb gives it.")
    shape = photo.shape[:2]
    scale = min(1.0, math.sqrt(max_pixels / math.prod(shape)))
    images = torch.tensor(photo, dtype=torch.float32).permute(2, 0, 1)[None]
    images = _resized(images, [max(1, round(side * scale)) for side in shape])
    with torch.no_grad():
        images = images.to(next(network.parameters()).device)
        logits = network.timecourse(images)[:, 0] if timecourse else network(images)  # type: ignore[operator]
    maps = _resized(logits.cpu(), list(shape)).sigmoid_()[:, 0].numpy()
    return maps if timecourse else maps[0]


def _resized(images: Tensor, shape: list[int]) -> Tensor:
    return (
        images
        if list(images.shape[2:]) == shape
        else interpolate(images, shape, mode="bilinear", antialias=True)
    )

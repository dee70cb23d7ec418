"""What every trainable model has: an architecture, its preprocessing, and a record of its training."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from networks.settings import Settings


class Preprocessing(Settings):
    """From RGB in [0, 1] to what the weights expect. The defaults are ImageNet's."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
    bgr: bool = False
    grey: bool = False  # Average the colours, and use the first mean and deviation.
    size: int = Field(default=224, ge=32, le=2048)  # The side, in pixels, at which stimuli are drawn.

    @property
    def channels(self) -> int:
        return 1 if self.grey else 3

    def __call__(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values).view(3, 1, 1) for values in (self.mean, self.std))
        if self.grey:
            return (images.mean(1, keepdim=True) - mean[0]) / std[0]
        ordered = images.flip(1) if self.bgr else images
        return ((ordered - mean) / std).contiguous(memory_format=torch.channels_last)


def at_least(images: Tensor, side: int, multiple: int = 1) -> Tensor:
    """Extend images to `side`, and to a `multiple`, by repeating their last rows and columns."""
    rows, columns = (max(side - each, -each % multiple) for each in images.shape[-2:])
    return nn.functional.pad(images, (0, columns, 0, rows), mode="replicate") if rows or columns else images


class Network(nn.Module):
    """Maps RGB in [0, 1], N×3×H×W, to logits, N×1×H×W."""

    stateless = True
    cpu_batch = 16
    default_layer: str  # Where experiments read it, unless told otherwise.

    def __init__(self, architecture: Settings, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.architecture = architecture
        self.preprocessing = preprocessing
        self.provenance: dict[str, Any] = {}

    @property
    def stimulus_size(self) -> int:
        return self.preprocessing.size

    @property
    def task(self) -> str:
        """What it was trained to find: contours, membranes or synapses."""
        return self.provenance.get("recipe", {}).get("task", {}).get("kind", "contours")

    @property
    def has_imagenet_backbone(self) -> bool:
        """Whether it was trained on ImageNet's VGG16, frozen."""
        return self.provenance.get("recipe", {}).get("optimiser", {}).get("backbone_rate") == 0

    def probabilities(self, grey: np.ndarray) -> np.ndarray:
        """For one H×W image."""
        with torch.no_grad():
            images = torch.tensor(grey, device=next(self.parameters()).device)[None, None]
            return self(images)[0, 0].sigmoid().cpu().numpy()

    def supervised(self, images: Tensor) -> list[tuple[float, Tensor]]:
        """The logits that a loss applies to, each with its weight."""
        return [(1.0, self(images))]

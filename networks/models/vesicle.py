"""VESICLE-CNN-2 (Warrington & Wood 2017): one set of weights, as a patch classifier and as a dense one."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad

from networks.models.convolution import dilated, reusable
from networks.models.cpu.kernels import Kernel, suits
from networks.models.network import Network, Preprocessing
from networks.models.vgg import Prepared, Width
from networks.settings import Settings

BEFORE, AFTER = 33, 34  # A labelled pixel's neighbours along each axis of its patch.
PATCH = BEFORE + 1 + AFTER
PATCH_STRIDE = 8  # That of the three pools together.


class VesicleArchitecture(Settings):
    kind: Literal["vesicle"] = "vesicle"
    width: Width = 48
    hidden: int = Field(default=1024, ge=1, le=4096)


class Dilatable(nn.Conv2d):
    def prepared(self) -> Kernel | None:
        return Kernel(self.weight, 0, self.bias) if suits(self.weight) else None

    def forward(self, activity: Tensor, dilation: int = 1, faster: Kernel | None = None) -> Tensor:
        height, width = (side - 4 * dilation for side in activity.shape[2:])
        if min(height, width) <= dilation or not (faster := faster or self.prepared()):
            return conv2d(activity, self.weight, self.bias, dilation=dilation)
        return dilated(faster, dilation, activity)


def _pool(activity: Tensor, step: int, dilation: int) -> Tensor:
    """The maximum of 2×2 units. max_pool2d also finds their indices, which only a gradient needs."""
    if activity.requires_grad:
        return max_pool2d(activity, 2, stride=step, dilation=dilation)
    rows = torch.maximum(activity[:, :, :-dilation:step], activity[:, :, dilation::step])
    return torch.maximum(rows[..., :-dilation:step], rows[..., dilation::step])


class Vesicle(Network):
    default_layer = "conv3"  # The last that the patch form applies at several places.
    stage_layers = ("conv1", "conv2", "conv3", "hidden")

    def __init__(self, architecture: VesicleArchitecture, preprocessing: Preprocessing) -> None:
        super().__init__(architecture, preprocessing)
        width = architecture.width
        self.conv1 = Dilatable(preprocessing.channels, width, 5)
        self.conv2, self.conv3 = (Dilatable(width, width, 5) for _ in range(2))
        self.hidden = Dilatable(width, architecture.hidden, 5)
        self.classes = nn.Conv2d(architecture.hidden, 2, 1)
        for conv in (self.conv1, self.conv2, self.conv3, self.hidden):
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        """The dense form, with the image's edge repeated outwards."""
        return self.classify(pad(images, (BEFORE, AFTER, BEFORE, AFTER), mode="replicate"), stride=1)

    def supervised(self, images: Tensor) -> list[tuple[float, Tensor]]:
        return [(1.0, self.classify(images))]

    def prepared(self) -> Prepared:
        """For a caller to pass to `classify` at each of its uses in one prediction."""
        return {name: reusable(getattr(self, name)) for name in self.stage_layers}

    def classify(
        self, images: Tensor, stride: int = PATCH_STRIDE, prepared: Prepared | None = None
    ) -> Tensor:
        """The logit of every 68×68 patch whose corner is on a grid of `stride`: 1, 2, 4 or 8.

        At 8 this is the patch form. Each pool that gives up its stride dilates all that follows it.
        """
        activity, dilation, layers = self.preprocessing(images), 1, prepared or dict(self.named_children())
        for name, reached in (("conv1", 2), ("conv2", 4), ("conv3", 8)):
            activity = layers[name](activity, dilation)
            step = 2 if reached <= stride else 1
            activity = _pool(activity.contiguous(memory_format=torch.channels_last), step, dilation).relu_()
            dilation *= 2 // step
        hidden = layers["hidden"](activity, dilation).relu_()
        background, synapse = self.classes(hidden).split(1, dim=1)
        return synapse - background

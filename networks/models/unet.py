"""The residual U-Net of Lee, Zung, Li, Jain & Seung 2017, in two dimensions."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, max_pool2d

from networks.models.convolution import Conv
from networks.models.network import Network, Preprocessing, at_least
from networks.models.norms import InstanceNorm
from networks.models.vgg import Widths
from networks.settings import Settings


class UNetArchitecture(Settings):
    kind: Literal["unet"] = "unet"
    widths: Widths = (28, 36, 48, 64, 80)


class Block(nn.Module):
    """Three convolutions, with a skip over the last two."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(Conv(each, width, 3, bias=False) for each in (inputs, width, width))
        self.norms = nn.ModuleList(InstanceNorm(width) for _ in range(3))

    def forward(self, activity: Tensor) -> Tensor:
        kept = elu(self.norms[0](self.convs[0](activity)))
        inner = elu(self.norms[1](self.convs[1](kept)))
        return self.norms[2](elu(self.convs[2](inner)) + kept)


class Up(nn.Module):
    def __init__(self, inputs: int, width: int, last: bool) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(inputs, width, 2, stride=2, bias=False)
        self.norm = InstanceNorm(width)
        self.block = nn.Identity() if last else Block(width, width)

    def forward(self, activity: Tensor, skip: Tensor) -> Tensor:
        return self.block(elu(self.norm(self.enlarge(activity) + skip)))


class UNet(Network):
    default_layer = "up1"  # The last before the readout, as in the γ-Net.
    stage_layers = ("stem", "down1", "down2", "down3", "down4", "up4", "up3", "up2", "up1")

    def __init__(self, architecture: UNetArchitecture, preprocessing: Preprocessing) -> None:
        super().__init__(architecture, preprocessing)
        self.stem = Conv(preprocessing.channels, architecture.widths[0], 5)
        for level, (narrow, wide) in enumerate(pairwise(architecture.widths), 1):
            self.add_module(f"down{level}", Block(narrow, wide))
            self.add_module(f"up{level}", Up(wide, narrow, last=level == 1))
        self.readout = Conv(architecture.widths[0], 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        stem = elu(self.stem(self.preprocessing(at_least(images, 32, multiple=16))))
        skips = [stem.contiguous(memory_format=torch.channels_last)]
        for level in range(1, 5):
            skips.append(max_pool2d(getattr(self, f"down{level}")(skips[-1]), 2))
        activity = skips.pop()
        for level in range(4, 0, -1):
            activity = getattr(self, f"up{level}")(activity, skips.pop())
        return self.readout(activity)[..., : images.shape[2], : images.shape[3]]

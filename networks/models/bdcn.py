"""The bi-directional cascade network (He, Zhang, Yang, Shan & Huang 2019)."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, max_pool2d, relu

from networks.models.convolution import Conv
from networks.models.network import Network, Preprocessing, at_least
from networks.models.vgg import DEPTHS, VGG, WIDTHS, Width, Widths, pool
from networks.settings import Settings

STRIDES = (1, 2, 4, 8, 8)
OFFSETS = (0, 1, 2, 4, 0)  # Where each enlarged map is cropped. Stage 5's pool has already moved it by 4.
SIDE_WEIGHT, FUSED_WEIGHT = 0.5, 1.1
RELEASED_PREPROCESSING = Preprocessing(
    mean=(104.00699 / 255, 116.66877 / 255, 122.67892 / 255), std=(1 / 255, 1 / 255, 1 / 255), bgr=True
)


class BDCNArchitecture(Settings):
    """The defaults are the paper's."""

    kind: Literal["bdcn"] = "bdcn"
    widths: Widths = WIDTHS
    scale_width: Width = 32
    stage_width: Width = 21
    head_std: PositiveFloat = 0.01  # The spread of the heads' first weights.


class ScaleEnhancement(nn.Module):
    """A base map plus three dilated views of it."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.base = Conv(inputs, width, 3)
        self.dilated = nn.ModuleList(Conv(width, width, 3, dilation=d) for d in (4, 8, 12))
        self.down = nn.Conv2d(width, outputs, 1)

    def forward(self, activity: Tensor) -> Tensor:
        base = relu(self.base(activity))
        return self.down(sum((relu(conv(base)) for conv in self.dilated), base))


class Stage(nn.ModuleList):
    """The sum of one scale enhancement for each convolution of a VGG stage."""

    def forward(self, activities: Sequence[Tensor]) -> Tensor:
        first, *rest = (module(activity) for module, activity in zip(self, activities, strict=True))
        return sum(rest, first)


def enlarge(maps: Tensor, stride: int) -> Tensor:
    """Bilinear enlargement of each channel, as a fixed transposed convolution."""
    if stride == 1:
        return maps
    ramp = 1 - (torch.arange(2 * stride, device=maps.device) + 0.5 - stride).abs() / stride
    kernel = torch.outer(ramp, ramp).to(maps.dtype).repeat(maps.shape[1], 1, 1, 1)
    return conv_transpose2d(maps, kernel, stride=stride, groups=maps.shape[1])


class BDCN(Network):
    """VGG with two contour maps a stage, cascaded shallow to deep and deep to shallow, then fused."""

    default_layer = "conv2_2"  # Where the γ-Net is read. The heads keep too little of orientation to decode.
    stage_layers = ("conv1_2", "conv2_2", "conv3_3", "conv4_3", "conv5_3", "stage2")

    def __init__(
        self, architecture: BDCNArchitecture | None = None, preprocessing: Preprocessing | None = None
    ) -> None:
        plan = architecture or BDCNArchitecture()
        super().__init__(plan, preprocessing or Preprocessing())
        for number, (width, depth) in enumerate(zip(plan.widths, DEPTHS, strict=True), 1):
            modules = (ScaleEnhancement(width, plan.scale_width, plan.stage_width) for _ in range(depth))
            self.add_module(f"stage{number}", Stage(modules))
            self.add_module(f"score{number}", nn.Conv2d(plan.stage_width, 2, 1))
        self.fuse = nn.Conv2d(10, 1, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.normal_(parameter, std=plan.head_std)
        nn.init.constant_(self.fuse.weight, 0.08)
        self.features = VGG(plan.widths, self.preprocessing.channels, last_dilation=2)

    def forward(self, images: Tensor) -> Tensor:
        return self.fuse(self.sides(images))

    def supervised(self, images: Tensor) -> list[tuple[float, Tensor]]:
        sides = self.sides(images)
        return [*((SIDE_WEIGHT, side) for side in sides.split(1, dim=1)), (FUSED_WEIGHT, self.fuse(sides))]

    def sides(self, images: Tensor) -> Tensor:
        """The cascades' logits, N×10×H×W: shallow to deep for stages 1 to 5, then deep to shallow."""
        height, width = images.shape[-2:]
        activity = self.preprocessing(at_least(images, 9))  # The fourth pool needs two units.
        scores = []
        for number, (stride, offset) in enumerate(zip(STRIDES, OFFSETS, strict=True), 1):
            if number > 1:
                activity = pool(activity) if number < 5 else max_pool2d(activity, 2, stride=1)
            activities = self.features.stage(number, activity)
            activity = activities[-1]
            score = getattr(self, f"score{number}")(getattr(self, f"stage{number}")(activities))
            scores.append(enlarge(score, stride)[..., offset : offset + height, offset : offset + width])
        a, b = torch.stack(scores, dim=2).unbind(1)
        shallower = (a.cumsum(1) - a).detach()
        deeper = (b.sum(1, keepdim=True) - b.cumsum(1)).detach()
        return torch.cat([a + shallower, b + deeper], dim=1)


def from_released_names(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The authors' state dict under this module's names. Their fixed bilinear kernels are dropped."""
    state = {}
    for key, tensor in released.items():
        if match := re.fullmatch(r"msblock(\d)_(\d)\.conv(\d?)\.(\w+)", key):
            stage, index, view, kind = match.groups()
            part = f"dilated.{int(view) - 1}" if view else "base"
            state[f"stage{stage}.{int(index) - 1}.{part}.{kind}"] = tensor
        elif match := re.fullmatch(r"conv(\d)_(\d)_down\.(\w+)", key):
            stage, index, kind = match.groups()
            state[f"stage{stage}.{int(index) - 1}.down.{kind}"] = tensor
        elif match := re.fullmatch(r"score_dsn(\d)\.(\w+)", key):
            stage, kind = match.groups()
            state[f"score{stage}.{kind}"] = torch.cat([tensor, released[f"score_dsn{stage}_1.{kind}"]])
        elif not re.match(r"upsample_|score_dsn\d_1\.", key):
            state[key] = tensor
    return state

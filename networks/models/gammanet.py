"""The γ-Net for contours (Linsley, Kim, Ashok & Serre 2020, Algorithm 1 and Table S1)."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import torch
from pydantic import AfterValidator, Field
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from networks.models.fgru import FGRU, Kernels, instance_norm, orthogonal_conv
from networks.models.network import Network, Preprocessing, at_least
from networks.models.vgg import VGG, WIDTHS, Width, Widths, pool
from networks.settings import Settings

STAGES = (2, 3, 4, 5)  # The VGG stages that hold a state.
SMALLEST = 17  # Pixels a side. Instance norm needs more than one unit in the last stage.


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a kernel's size must be odd")
    return size


KernelSize = Annotated[int, Field(ge=1, le=31), AfterValidator(_odd)]


class GammaNetArchitecture(Settings):
    """The defaults are the paper's."""

    kind: Literal["gammanet"] = "gammanet"
    widths: Widths = WIDTHS
    kernel_sizes: tuple[KernelSize, KernelSize, KernelSize, KernelSize] = (3, 3, 3, 1)  # Stages 2 to 5.
    bottlenecks: tuple[Width, Width, Width] = (64, 16, 8)  # On the way down to stages 2, 3 and 4.
    timesteps: int = Field(default=8, ge=1, le=64)
    first_state: Literal["zeros", "drive"] = "zeros"
    nu: float = 0.0  # Where ν starts. At 1 a fresh cell passes its drive through, and learns sooner.


def resize(activity: Tensor, like: Tensor) -> Tensor:
    return interpolate(activity, like.shape[-2:], mode="bilinear")


class TopDown(nn.Module):
    """Register the state above with the one below, and let it suppress and facilitate that one."""

    def __init__(self, above: int, bottleneck: int, cell: FGRU) -> None:
        super().__init__()
        self.norm = instance_norm(above)
        self.narrow = orthogonal_conv(above, bottleneck, 1, bias=True)
        self.widen = orthogonal_conv(bottleneck, cell.u_a.in_channels, 1, bias=True)
        self.cell = cell

    def forward(self, below: Tensor, above: Tensor, kernels: Kernels) -> Tensor:
        # A 1×1 convolution commutes with resizing, and is cheaper before it.
        feedback = relu(self.widen(relu(resize(self.narrow(self.norm(above)), below))))
        return below + self.cell(below, feedback, kernels)


class GammaNet(Network):
    """VGG with a horizontal fGRU after stages 2 to 5, and top-down fGRUs between them.

    Each timestep passes once through `horizontal2` to `horizontal5`, `top_down4` to `top_down2`, and
    `readout_norm`. The output of `top_downN` is the state that stage N keeps.
    """

    default_layer = "readout_norm"
    stage_layers = ("conv2_2", "horizontal2", "horizontal3", "horizontal4", "horizontal5", "top_down2")

    def __init__(
        self, architecture: GammaNetArchitecture | None = None, preprocessing: Preprocessing | None = None
    ) -> None:
        plan = architecture or GammaNetArchitecture()
        super().__init__(plan, preprocessing or Preprocessing())
        self.timesteps, self.first_state = plan.timesteps, plan.first_state
        self.features = VGG(plan.widths)
        width = dict(enumerate(plan.widths, 1))
        for stage, size in zip(STAGES, plan.kernel_sizes, strict=True):
            self.add_module(f"horizontal{stage}", FGRU(width[stage], size, plan.timesteps, plan.nu))
        for stage, bottleneck in zip(STAGES[:-1], plan.bottlenecks, strict=True):
            cell = FGRU(width[stage], 1, plan.timesteps, plan.nu)
            self.add_module(f"top_down{stage}", TopDown(width[stage + 1], bottleneck, cell))
        self.readout_norm = instance_norm(width[2])
        self.readout = nn.Conv2d(width[2], 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        [last] = deque(self.activity(images), maxlen=1)
        return self._logits(last, images)

    def timecourse(self, images: Tensor) -> Tensor:
        """The logits after each timestep, T×N×1×H×W."""
        return torch.stack([self._logits(each, images) for each in self.activity(images)])

    def activity(self, images: Tensor) -> Iterator[Tensor]:
        """What the readout sees after each timestep."""
        # Stages 1 and 2 do not depend on any state, so they run once.
        stem = self.features.stage(1, self.preprocessing(at_least(images, SMALLEST)))[-1]
        stem = self.features.stage(2, pool(stem))[-1]
        kernels = {name: cell.kernels() for name, cell in self.named_modules() if isinstance(cell, FGRU)}
        states: dict[int, Tensor] = {}
        for _ in range(self.timesteps):
            for stage in STAGES:
                drive = stem if stage == 2 else self.features.stage(stage, pool(states[stage - 1]))[-1]
                if stage not in states:
                    states[stage] = drive.clone() if self.first_state == "drive" else torch.zeros_like(drive)
                name = f"horizontal{stage}"
                states[stage] = getattr(self, name)(drive, states[stage], kernels[name])
            for stage in reversed(STAGES[:-1]):
                name = f"top_down{stage}"
                states[stage] = getattr(self, name)(states[stage], states[stage + 1], kernels[f"{name}.cell"])
            yield self.readout_norm(states[2])

    def _logits(self, activity: Tensor, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        return resize(self.readout(activity), at_least(images, SMALLEST))[..., :height, :width]

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compile each cell once, where compiling the whole would unroll every timestep."""
        for child in self.children():
            if isinstance(child, FGRU | TopDown):
                child.compile(*args, **kwargs)

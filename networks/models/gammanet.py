"""The γ-Net (Linsley, Kim, Ashok & Serre 2020, Algorithm 1): for contours, for membranes, and lesioned."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import AfterValidator, Field, model_validator
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from networks.models.convolution import Conv
from networks.models.fgru import FGRU, CellSettings
from networks.models.network import Network, Preprocessing, at_least
from networks.models.norms import NORMS
from networks.models.pathways import (
    BottleneckTopDown,
    GatedPathway,
    GatedTopDown,
    Memory,
    TopDown,
    VGGPathway,
    enlarge,
)
from networks.models.vgg import WIDTHS, Width, Widths, pool

FIRST_STAGE = {"vgg": 2, "gated": 1}  # The first that holds a state, and the one that is read out.
CELLS = (FGRU, TopDown)
PREPARED = (*CELLS, VGGPathway)  # Their kernels are prepared once a pass.
# Units in the lowest state, times timesteps. Past it, training would keep over 8 GB of activity, and instead
# computes each timestep again for its gradients.
RECOMPUTE = 24_000_000
SMALLEST = 17  # Pixels a side. Instance norm needs more than one unit in the last stage.

type States = dict[int, Tensor]


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a kernel's size must be odd")
    return size


KernelSize = Annotated[int, Field(ge=1, le=31), AfterValidator(_odd)]


class GammaNetArchitecture(CellSettings):
    """The defaults are Table S1, but for `stretch`. Table S2 has the `gated` pathway."""

    kind: Literal["gammanet"] = "gammanet"
    pathway: Literal["vgg", "gated"] = "vgg"
    widths: Widths = WIDTHS
    # Horizontal, one a stage from the first that holds a state. Deeper stages than are listed are left out.
    kernel_sizes: tuple[KernelSize, ...] = Field(default=(3, 3, 3, 1), min_length=1)
    bottlenecks: tuple[Width, Width, Width] = (64, 16, 8)  # On the way down to VGG's stages 2, 3 and 4.
    first_state: Literal["zeros", "drive"] = "zeros"
    tied: bool = True  # Whether every timestep has the same weights.
    # Whether a map is enlarged to the size of the one below, as in the paper, and not by two. On odd sides
    # that shifts the deepest stage by up to 15 pixels, so it suits only images of the size trained on.
    stretch: bool = False

    @property
    def stages(self) -> range:
        return range(FIRST_STAGE[self.pathway], FIRST_STAGE[self.pathway] + len(self.kernel_sizes))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stages[-1] > len(self.widths):
            raise ValueError("kernel_sizes lists more stages than the pathway has")
        return self


class GammaNet(Network):
    """A feedforward pathway with a horizontal fGRU after each stage, and top-down fGRUs between them.

    Each timestep passes up through every `horizontalN`, down through every `top_downN`, whose output is
    the state that stage N keeps, and through `readout_norm`.
    """

    architecture: GammaNetArchitecture
    features: VGGPathway | GatedPathway
    default_layer = "readout_norm"

    def __init__(
        self, architecture: GammaNetArchitecture | None = None, preprocessing: Preprocessing | None = None
    ) -> None:
        plan = architecture or GammaNetArchitecture()
        super().__init__(plan, preprocessing or Preprocessing())
        self.timesteps, first = plan.timesteps, plan.stages[0]
        self.backpropagated: int | None = None  # Gradients reach back through only this many timesteps.
        self._add_timestep(self)
        self.untied = nn.ModuleList(nn.Module() for _ in range(0 if plan.tied else plan.timesteps - 1))
        for later in self.untied:
            self._add_timestep(later)
            for name in self.features.stem_layers:
                delattr(later.features, name)
        self.readout_norm = NORMS[plan.norm](plan.widths[first - 1])
        self.readout = Conv(plan.widths[first - 1], 1, 1 if plan.pathway == "vgg" else 5)
        self.stage_layers = (
            self.features.stem_layers[-1],
            *(f"horizontal{stage}" for stage in plan.stages),
            *([f"top_down{first}"] if len(plan.stages) > 1 else []),
        )
        if not plan.tied:  # The cells of those names would be the first timestep's only.
            self.stage_layers = self.stage_layers[:1]

    def _add_timestep(self, owner: nn.Module) -> None:
        """Give `owner` the weights of one timestep."""
        plan, vgg = self.architecture, self.architecture.pathway == "vgg"
        width = dict(enumerate(plan.widths, 1))
        pathway = VGGPathway if vgg else GatedPathway
        owner.features = pathway(plan.widths[: plan.stages[-1]], self.preprocessing.channels)
        for stage, size in zip(plan.stages, plan.kernel_sizes, strict=True):
            owner.add_module(f"horizontal{stage}", FGRU(width[stage], size, plan))
        for stage in plan.stages[:-1]:
            link = (
                BottleneckTopDown(
                    width[stage + 1], plan.bottlenecks[stage - 2], width[stage], plan, plan.stretch
                )
                if vgg
                else GatedTopDown(width[stage + 1], width[stage], stage, plan)
            )
            owner.add_module(f"top_down{stage}", link)

    def forward(self, images: Tensor) -> Tensor:
        [last] = deque(self.activity(images), maxlen=1)
        return self._logits(last, images)

    def timecourse(self, images: Tensor) -> Tensor:
        """The logits after each timestep, T×N×1×H×W."""
        return torch.stack([self._logits(each, images) for each in self.activity(images)])

    def activity(self, images: Tensor) -> Iterator[Tensor]:
        """What the readout sees after each timestep."""
        stem = self.features.stem(self.preprocessing(at_least(images, SMALLEST)))  # It depends on no state.
        advance: Callable = self._advance
        backpropagated = min(self.timesteps, self.backpropagated or self.timesteps) * torch.is_grad_enabled()
        if stem.numel() * backpropagated > RECOMPUTE:
            advance = partial(checkpoint, advance, use_reentrant=False)
        states: States = {}
        memory: Memory = {}
        for step in range(self.timesteps):
            weights = self.untied[step - 1] if step and self.untied else self
            if step == 0 or self.untied:
                cells = (
                    (name, each) for name, each in weights.named_children() if isinstance(each, PREPARED)
                )
                connections = {name: each.connections() for name, each in cells}
            with torch.set_grad_enabled(step >= self.timesteps - backpropagated):
                states, memory = advance(weights, connections, stem, states, memory)
            yield self.readout_norm(states[self.architecture.stages[0]])

    def _advance(
        self, weights: Any, connections: dict[str, Any], stem: Tensor, states: States, memory: Memory
    ) -> tuple[States, Memory]:
        """One timestep: up through the horizontal cells, then down through the top-down ones."""
        plan, states, memory = self.architecture, dict(states), dict(memory)
        for stage in plan.stages:
            below = stem if stage == plan.stages[0] else pool(states[stage - 1])
            drive = weights.features.drive(stage, below, connections.get("features"), memory)
            name = f"horizontal{stage}"
            if stage not in states:
                states[stage] = drive.clone() if plan.first_state == "drive" else torch.zeros_like(drive)
            states[stage] = getattr(weights, name)(drive, states[stage], connections[name])
        for stage in reversed(plan.stages[:-1]):
            name = f"top_down{stage}"
            states[stage] = getattr(weights, name)(
                states[stage], states[stage + 1], connections[name], memory
            )
        return states, memory

    def _logits(self, activity: Tensor, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        logits = self.readout(activity)
        if self.architecture.pathway == "vgg":
            logits = enlarge(logits, at_least(images, SMALLEST), self.architecture.stretch)
        return logits[..., :height, :width]

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compile each cell once, where compiling the whole would unroll every timestep."""
        for child in self.children():
            if isinstance(child, CELLS):
                child.compile(*args, **kwargs)

"""What carries activity between a γ-Net's stages: Table S1 for contours, and Table S2 for membranes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, interpolate, relu

from networks.models.convolution import reusable
from networks.models.fgru import FGRU, CellSettings, Connections, orthogonal_conv
from networks.models.norms import NORMS
from networks.models.vgg import VGG, Prepared, pool

type Memory = dict[tuple[str, int], Tensor]  # The state of each minimal gated unit, by place and stage.


def enlarge(activity: Tensor, like: Tensor, stretch: bool) -> Tensor:
    """Undo one pooling of `like`. An odd side was pooled with a row to spare, which is cut off again."""
    height, width = like.shape[-2:]
    if stretch:
        return interpolate(activity, (height, width), mode="bilinear")
    return interpolate(activity, scale_factor=2, mode="bilinear")[..., :height, :width]


class TopDown(nn.Module):
    """Register the state above with the one below, and let it suppress and facilitate that one."""

    cell: FGRU
    convolutions: tuple[str, ...]  # Its own, by name.

    def feedback(self, below: Tensor, above: Tensor, connections: Connections, memory: Memory) -> Tensor:
        raise NotImplementedError

    def connections(self) -> Connections:
        """The cell's, and then those of this link's own convolutions."""
        return self.cell.connections(), *(reusable(getattr(self, name)) for name in self.convolutions)

    def forward(self, below: Tensor, above: Tensor, connections: Connections, memory: Memory) -> Tensor:
        return below + self.cell(below, self.feedback(below, above, connections[1:], memory), connections[0])


class VGGPathway(VGG):
    stem_layers = ("conv1_1", "conv1_2", "conv2_1", "conv2_2")

    def stem(self, images: Tensor) -> Tensor:
        return self.stage(2, pool(self.stage(1, images)[-1]))[-1]

    def connections(self) -> Prepared:
        return {name: reusable(conv) for name, conv in self.items() if name not in self.stem_layers}

    def drive(self, stage: int, inputs: Tensor, connections: Prepared, _memory: Memory) -> Tensor:
        return inputs if stage == 2 else self.stage(stage, inputs, connections)[-1]


class BottleneckTopDown(TopDown):
    convolutions = "narrow", "widen"

    def __init__(self, above: int, bottleneck: int, below: int, plan: CellSettings, stretch: bool) -> None:
        super().__init__()
        self.stretch = stretch
        self.cell = FGRU(below, 1, plan)
        self.norm = NORMS[plan.norm](above)
        self.narrow = orthogonal_conv(above, bottleneck, 1, bias=True)
        self.widen = orthogonal_conv(bottleneck, below, 1, bias=True)

    def feedback(self, below: Tensor, above: Tensor, connections: Connections, memory: Memory) -> Tensor:
        narrow, widen = connections
        # A 1×1 convolution commutes with resizing, and is cheaper before it.
        return relu(widen(relu(enlarge(narrow(self.norm(above)), below, self.stretch))))


class MinimalGatedUnit(nn.Module):
    """Gives a convolution's output a state (Eq. 1)."""

    def __init__(self, channels: int, place: tuple[str, int]) -> None:
        super().__init__()
        self.place = place
        self.forget, self.hidden = (orthogonal_conv(channels, channels, 1, bias=True) for _ in range(2))
        self.forget.bias, self.hidden.bias = (nn.Parameter(torch.full([channels], b)) for b in (1.0, 0.0))

    def forward(self, drive: Tensor, memory: Memory) -> Tensor:
        state = memory[self.place] if self.place in memory else torch.zeros_like(drive)
        forget = torch.sigmoid(drive + self.forget(state))
        kept = forget * state
        memory[self.place] = kept + (1 - forget) * elu(drive + self.hidden(kept))
        return memory[self.place]


class GatedPathway(nn.ModuleDict):
    stem_layers = ("conv1_1", "conv1_2")

    def __init__(self, widths: Sequence[int], inputs: int) -> None:
        super().__init__()
        self["conv1_1"] = orthogonal_conv(inputs, widths[0], 3, bias=True)
        for stage, (below, width) in enumerate(zip([widths[0], *widths], widths, strict=False), 1):
            self["conv1_2" if stage == 1 else f"conv{stage}_1"] = orthogonal_conv(below, width, 3)
            self[f"gate{stage}"] = MinimalGatedUnit(width, ("up", stage))

    def stem(self, images: Tensor) -> Tensor:
        return self["conv1_2"](elu(self["conv1_1"](images)).contiguous(memory_format=torch.channels_last))

    def drive(self, stage: int, inputs: Tensor, _connections: None, memory: Memory) -> Tensor:
        return self[f"gate{stage}"](inputs if stage == 1 else self[f"conv{stage}_1"](inputs), memory)


class GatedTopDown(TopDown):
    convolutions = ("conv",)

    def __init__(self, above: int, below: int, stage: int, plan: CellSettings) -> None:
        super().__init__()
        self.cell = FGRU(below, 1, plan)
        self.enlarge = nn.ConvTranspose2d(above, below, 4, stride=2, padding=1, bias=False)
        nn.init.orthogonal_(self.enlarge.weight)
        self.enlarge_gate = MinimalGatedUnit(below, ("enlarge", stage))
        self.conv = orthogonal_conv(below, below, 3)
        self.conv_gate = MinimalGatedUnit(below, ("down", stage))
        self.norm = NORMS[plan.norm](below)

    def feedback(self, below: Tensor, above: Tensor, connections: Connections, memory: Memory) -> Tensor:
        [conv] = connections
        enlarged = self.enlarge(above)[..., : below.shape[2], : below.shape[3]]
        return self.norm(self.conv_gate(conv(self.enlarge_gate(enlarged, memory)), memory))

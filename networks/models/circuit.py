"""The centre–surround circuit of Mély, Linsley & Serre 2018, driven from pixels."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

ORIENTATIONS = 24
ETA = TAU = 6.0
EPSILON = SIGMA = 0.5
XI, ALPHA, BETA, MU, NU, GAMMA, DELTA = 4.5, 1.0, 3.0, 1.0, 0.3, 1.0, 1.0
STEP, STEPS = 3.0, 100
NEAR, FAR = 9, 29  # Sides of the near and far surround, in cells.
BLUR = 27.0  # Degrees, over which a cell's channels facilitate each other.
GRID = 19  # Cells a side: enough for the picture. Blank cells round it would double the time.
FAINT = 0.01  # The luminance step a pixel that gives half the full drive.


def settle(drive: Tensor) -> Tensor:
    """The output state for a drive of N×orientations×G×G, with the published constants."""
    channels, side = drive.shape[1:3]
    position = torch.arange(side, device=drive.device)
    near, far = (((position[:, None] - position).abs() <= box // 2).to(drive.dtype) for box in (NEAR, FAR))
    angle = torch.arange(channels, device=drive.device, dtype=drive.dtype) * 180 / channels
    blur = torch.softmax(-0.5 * (((angle[:, None] - angle + 90) % 180 - 90) / BLUR) ** 2, dim=1)

    def box_sum(band: Tensor, activity: Tensor) -> Tensor:
        return (band @ (activity @ band).flatten(2)).view_as(activity)

    z = i = o = drive.transpose(1, 2).contiguous()  # With channels between the axes, each sum is one product.
    for _ in range(STEPS):
        u = o.mean(2, keepdim=True)
        t = (box_sum(far, o) - box_sum(near, o)) / (FAR**2 - NEAR**2)
        i = i + STEP / ETA * (relu(XI * z - (ALPHA * i + MU) * u - (BETA * i + NU) * t) - EPSILON**2 * i)
        p = (box_sum(near, i) - i) / (NEAR**2 - 1)
        q = blur @ i
        o = o + STEP / TAU * (relu(GAMMA * p + DELTA * q) - SIGMA**2 * o)
    return o.transpose(1, 2)


class Hypercolumns(nn.Module):
    """Pixels to a grid of cells, each with the mean tuning curve of the luminance gradients in it.

    The circuit has a preferred size, so cells are sized to the picture: `span` of them cross the smallest
    centred disc that holds all of its contrast.
    """

    def __init__(self, span: float, concentration: float) -> None:
        super().__init__()
        self.span, self.concentration = span, concentration

    def forward(self, images: Tensor) -> Tensor:
        luminance = images.mean(1)
        down, right = torch.gradient(luminance, dim=(1, 2))
        energy = down**2 + right**2
        doubled = torch.stack([right**2 - down**2, 2 * right * down], dim=-1) / (energy[..., None] + 1e-12)
        preferred = torch.arange(ORIENTATIONS, device=images.device) * 2 * math.pi / ORIENTATIONS
        cosine = doubled @ torch.stack([preferred.cos(), preferred.sin()])  # cos 2(θ − θ_k)
        tuning = torch.exp(self.concentration * (cosine - 1)) * (energy / (energy + FAINT**2))[..., None]
        share = self._pooling(luminance)
        columns = share[:, None] @ (share @ tuning.flatten(2)).unflatten(2, (-1, ORIENTATIONS))
        return columns.permute(0, 3, 1, 2)

    def _pooling(self, luminance: Tensor) -> Tensor:
        """N×cells×pixels: the share of each cell that each pixel covers, along one axis."""
        x = torch.arange(luminance.shape[-1], device=luminance.device) - (luminance.shape[-1] - 1) / 2
        visible = (luminance - luminance[:, :1, :1]).abs() > FAINT / 100
        radius = (torch.hypot(x[:, None], x) * visible).amax((1, 2), keepdim=True).clamp(min=1)
        cell = 2 * radius / self.span
        middles = (torch.arange(GRID, device=x.device)[:, None] - GRID // 2) * cell
        overlap = torch.minimum(middles + cell / 2, x + 0.5) - torch.maximum(middles - cell / 2, x - 0.5)
        return relu(overlap) / cell


class Circuit(nn.Module):
    """The positive control. Only `span` and `concentration` were fitted: see docs/models.md."""

    stateless = True
    cpu_batch = 8  # One image's arrays are so small that Python would take most of the time.
    stimulus_size = 192
    stage_layers = ("hypercolumns",)

    def __init__(self, span: float = 18.0, concentration: float = 3.0) -> None:
        super().__init__()
        self.hypercolumns = Hypercolumns(span, concentration)

    def forward(self, images: Tensor) -> Tensor:
        return settle(self.hypercolumns(images))

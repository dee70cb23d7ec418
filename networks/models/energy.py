"""Oriented energy (Adelson & Bergen 1985): quadrature pairs of Gabor filters that do not interact."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

ORIENTATIONS = 12
WAVELENGTHS = (8.0, 13.0, 21.0)  # Pixels. At `stimulus_size` they span the stimuli's.
WIDTH = 0.4  # The envelope's deviation in wavelengths: a bandwidth of about 1.5 octaves.
STRIDE = 8


class Energy(nn.Module):
    """The null. Each channel is one orientation's amplitude, pooled over scales and nothing else."""

    stateless = True
    stimulus_size = 129
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.reach = math.ceil(3 * WIDTH * max(WAVELENGTHS))
        x = torch.arange(-self.reach, self.reach + 1.0)
        y = -x[:, None]
        theta = torch.arange(ORIENTATIONS).view(-1, 1, 1) * math.pi / ORIENTATIONS
        wavelength = torch.tensor(WAVELENGTHS).view(-1, 1, 1, 1)
        envelope = torch.exp(-(x**2 + y**2) / (2 * (WIDTH * wavelength) ** 2))
        envelope /= envelope.sum((-2, -1), keepdim=True)
        phase = 2 * math.pi * (x * theta.cos() - y * theta.sin()) / wavelength
        pairs = torch.stack([phase.cos(), phase.sin()]) * envelope
        pairs -= envelope * pairs.sum((-2, -1), keepdim=True)  # No response to uniform light.
        self.register_buffer("filters", pairs.flatten(0, 2)[:, None])

    def forward(self, images: Tensor) -> Tensor:
        responses = conv2d(
            images.mean(1, keepdim=True) - 0.5, self.filters, stride=STRIDE, padding=self.reach
        )
        return responses.unflatten(1, (-1, ORIENTATIONS)).square().sum(1).sqrt()

"""Simulated observers whose bias is known, and small networks, for tests to probe."""

import math

import torch
from torch import nn


def orientation_in(images, mask):
    """Of the grating under `mask`, in radians: the main axis of the luminance gradients."""
    kernel = torch.outer(torch.tensor([3.0, 10, 3]), torch.tensor([-1.0, 0, 1]))
    right, down = nn.functional.conv2d(
        images[:, :1], torch.stack([kernel, kernel.T])[:, None], padding=1
    ).unbind(1)
    sin, cos = ((each * mask).sum((1, 2)) for each in (2 * right * down, right**2 - down**2))
    return torch.atan2(sin, cos) / 2


class Planted(nn.Module):
    """Sees the centre pushed from the surround by `first`·sin 2Δ + `second`·sin 4Δ degrees."""

    stimulus_size = 160

    def __init__(self, first=0.0, second=0.0, noise=0.0):
        super().__init__()
        self.first, self.second, self.noise = first, second, noise
        x = (torch.arange(160) - 79.5) * 500 / 160
        self.distance = torch.hypot(x[:, None], x)

    def forward(self, images):
        radius = (self.distance * (images[:, 0] != 0.5)).amax((1, 2), keepdim=True)
        centre = orientation_in(images, self.distance < 0.4 * radius)
        delta = orientation_in(images, (self.distance - 0.75 * radius).abs() < 0.15 * radius) - centre
        push = self.first * torch.sin(2 * delta) + self.second * torch.sin(4 * delta)
        seen = centre + math.pi / 180 * (self.noise * torch.randn(len(images)) - push)
        return torch.stack([torch.sin(2 * seen), torch.cos(2 * seen)], dim=1)


def repelled():
    return Planted(first=2.0)


class Filters(nn.Module):
    """Rectified, oriented 3×3 filters, then optionally one instance norm."""

    stimulus_size = 96

    def __init__(self, norm=None):
        super().__init__()
        angles = torch.arange(16) * math.pi / 8
        ramp = torch.tensor([-1.0, 0, 1])
        self.conv = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        kernels = angles.cos().view(-1, 1, 1) * ramp + angles.sin().view(-1, 1, 1) * ramp[:, None]
        self.conv.weight.data = kernels[:, None].repeat(1, 3, 1, 1) / 9
        self.relu = nn.ReLU(inplace=True)
        self.pool = nn.AvgPool2d(5, stride=2, padding=2)
        self.norm = norm or nn.Identity()

    def forward(self, images):
        return self.norm(self.pool(self.relu(self.conv(images - 0.5)) ** 2).sqrt())


def normalised():
    return Filters(nn.InstanceNorm2d(16))

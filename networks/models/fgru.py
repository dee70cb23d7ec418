"""The feedback gated recurrent unit (Linsley, Kim, Ashok & Serre 2020, Appendix A)."""

import math
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn, threshold_

from networks.models.convolution import Conv, convolution, reusable
from networks.models.cpu.elementwise import elementwise
from networks.models.norms import NORMS, lazily
from networks.settings import Settings

type Connections = tuple[Any, ...]  # Prepared convolutions.
type Gain = Tensor | float


class CellSettings(Settings):
    """The defaults are the paper's. Turning off the last four makes lesions."""

    timesteps: int = Field(default=8, ge=1, le=64)
    nu: float = 0.0  # Where ν starts. At 1 a fresh cell passes its drive through, and learns sooner.
    rectified: bool = True
    additive: bool = True  # μ and ν.
    multiplicative: bool = True  # α and ω.
    norm: Literal["image", "pixel"] = "image"


def orthogonal_conv(inputs: int, outputs: int, size: int, bias: bool = False) -> Conv:
    conv = Conv(inputs, outputs, size, bias)
    nn.init.orthogonal_(conv.weight)
    return conv


def pack(kernel: Tensor) -> Tensor:
    """Each pair of channels once: K×K×E×E to K(K+1)/2×E×E."""
    rows, columns = torch.tril_indices(len(kernel), len(kernel), device=kernel.device)
    return kernel[rows, columns]


def unpack(pairs: Tensor) -> Tensor:
    """The kernel with W[i, j] = W[j, i] that `pairs` stands for."""
    channel = torch.arange(math.isqrt(2 * len(pairs)), device=pairs.device)
    lower = channel.cumsum(0)[:, None] + channel  # Where each pair is, on and below the diagonal.
    kernel = pairs.flatten(1).squeeze(1).index_select(0, torch.maximum(lower, lower.T).flatten())
    return kernel.view(*lower.shape, *pairs.shape[1:])


class FGRU(nn.Module):
    """Suppress a drive by a state, facilitate what is left, and mix that into the state.

    A horizontal cell's state is its own last output. A top-down cell's is the layer above.
    """

    def __init__(self, channels: int, size: int, plan: CellSettings | None = None) -> None:
        super().__init__()
        plan = plan or CellSettings()
        self.floor = 0.0 if plan.rectified else -math.inf  # Of the rectifiers.
        self.u_a = orthogonal_conv(channels, channels, 1)
        self.u_m = orthogonal_conv(channels, 1, 3)
        self.u_f = orthogonal_conv(channels, channels, 1)
        self.w_s, self.w_f = (
            nn.Parameter(pack(nn.init.orthogonal_(torch.empty(channels, channels, size, size))))
            for _ in range(2)
        )
        self.alpha, self.omega = (_gain(channels, 0.1, plan.multiplicative) for _ in range(2))
        self.mu, self.nu = (_gain(channels, start, plan.additive) for start in (0.0, plan.nu))
        self.norm_gs, self.norm_cs, self.norm_gf, self.norm_cf = (
            NORMS[plan.norm](channels, scale=0.1) for _ in range(4)
        )
        # Chronos initialisation. It is the norms' own bias, since a norm cancels any bias before it.
        chronos = torch.empty(channels).uniform_(1, max(plan.timesteps - 1, 1)).log()
        self.norm_gs.bias.data, self.norm_gf.bias.data = -chronos, chronos

    def connections(self) -> Connections:
        """The kernels, for a caller to prepare once and pass in at every timestep."""
        gates = map(reusable, (self.u_a, self.u_m, self.u_f))
        return convolution(unpack(self.w_s)), convolution(unpack(self.w_f)), *gates

    def forward(self, drive: Tensor, state: Tensor, connections: Connections | None = None) -> Tensor:
        """Advance one timestep."""
        w_s, w_f, u_a, u_m, u_f = connections or self.connections()
        gate = lazily(self.norm_gs, u_a(state) * u_m(state))
        suppression = lazily(self.norm_cs, w_s(_attend(state, gate)))
        suppressed = _suppress(drive, state, suppression, self.alpha, self.mu, self.floor)
        update = lazily(self.norm_gf, u_f(suppressed))
        facilitation = lazily(self.norm_cf, w_f(suppressed))
        return _facilitate(suppressed, facilitation, state, update, self.nu, self.omega, self.floor)


@elementwise
def _attend(state: Tensor, gate: Tensor) -> Tensor:
    return state * torch.sigmoid(gate)


@elementwise
def _suppress(
    drive: Tensor, state: Tensor, suppression: Tensor, alpha: Gain, mu: Gain, floor: float
) -> Tensor:
    return threshold_(drive - threshold_((alpha * state + mu) * suppression, floor, floor), floor, floor)


@elementwise
def _facilitate(
    suppressed: Tensor,
    facilitation: Tensor,
    state: Tensor,
    update: Tensor,
    nu: Gain,
    omega: Gain,
    floor: float,
) -> Tensor:
    candidate = threshold_(nu * (facilitation + suppressed) + omega * facilitation * suppressed, floor, floor)
    return state + torch.sigmoid(update) * (candidate - state)


def _gain(channels: int, start: float, present: bool) -> Gain:
    return nn.Parameter(torch.full((channels, 1, 1), start)) if present else 0.0

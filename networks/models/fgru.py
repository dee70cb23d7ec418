"""The feedback gated recurrent unit (Linsley, Kim, Ashok & Serre 2020, Appendix A)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, relu

Kernels = tuple[Tensor, Tensor]


def instance_norm(channels: int, scale: float = 1.0) -> nn.GroupNorm:
    """Instance norm as one group a channel, which unlike nn.InstanceNorm2d keeps channels last."""
    norm = nn.GroupNorm(channels, channels)
    nn.init.constant_(norm.weight, scale)
    return norm


def orthogonal_conv(inputs: int, outputs: int, size: int, bias: bool = False) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)
    nn.init.orthogonal_(conv.weight)
    return conv


def pack(kernel: Tensor) -> Tensor:
    """Each pair of channels once: K×K×E×E to K(K+1)/2×E×E."""
    rows, columns = torch.tril_indices(len(kernel), len(kernel), device=kernel.device)
    return kernel[rows, columns]


def unpack(pairs: Tensor) -> Tensor:
    """The kernel with W[i, j] = W[j, i] that `pairs` stands for."""
    channel = torch.arange(math.isqrt(2 * len(pairs)), device=pairs.device)
    high, low = torch.maximum(channel[:, None], channel), torch.minimum(channel[:, None], channel)
    kernel = pairs.index_select(0, (high * (high + 1) // 2 + low).flatten())
    return kernel.unflatten(0, high.shape).contiguous(memory_format=torch.channels_last)


class FGRU(nn.Module):
    """Suppress a drive by a state, facilitate what is left, and mix that into the state.

    A horizontal cell's state is its own last output. A top-down cell's is the layer above.
    """

    def __init__(self, channels: int, size: int, timesteps: int = 8, nu: float = 0.0) -> None:
        super().__init__()
        self.u_a = orthogonal_conv(channels, channels, 1)
        self.u_m = orthogonal_conv(channels, 1, 3)
        self.u_f = orthogonal_conv(channels, channels, 1)
        self.w_s, self.w_f = (
            nn.Parameter(pack(nn.init.orthogonal_(torch.empty(channels, channels, size, size))))
            for _ in range(2)
        )
        self.alpha, self.mu, self.nu, self.omega = (
            nn.Parameter(torch.full((channels, 1, 1), start)) for start in (0.1, 0.0, nu, 0.1)
        )
        self.norm_gs, self.norm_cs, self.norm_gf, self.norm_cf = (
            instance_norm(channels, scale=0.1) for _ in range(4)
        )
        # Chronos initialisation. It is the norms' own bias, since a norm cancels any bias before it.
        chronos = torch.empty(channels).uniform_(1, max(timesteps - 1, 1)).log()
        self.norm_gs.bias.data, self.norm_gf.bias.data = -chronos, chronos

    def kernels(self) -> Kernels:
        """W^S and W^F, for a caller to build once and pass in at every timestep."""
        return unpack(self.w_s), unpack(self.w_f)

    def forward(self, drive: Tensor, state: Tensor, kernels: Kernels | None = None) -> Tensor:
        """Advance one timestep."""
        w_s, w_f = kernels or self.kernels()
        padding = w_s.shape[-1] // 2
        gate = torch.sigmoid(self.norm_gs(self.u_a(state) * self.u_m(state)))
        suppression = self.norm_cs(conv2d(state * gate, w_s, padding=padding))
        suppressed = relu(drive - relu((self.alpha * state + self.mu) * suppression))
        update = torch.sigmoid(self.norm_gf(self.u_f(suppressed)))
        facilitation = self.norm_cf(conv2d(suppressed, w_f, padding=padding))
        candidate = relu(self.nu * (facilitation + suppressed) + self.omega * facilitation * suppressed)
        return torch.lerp(state.to(candidate.dtype), candidate, update.to(candidate.dtype))

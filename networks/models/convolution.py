"""A same-size convolution by whichever algorithm is fastest. They agree to rounding."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from networks.models.cpu.kernels import Kernel, suits
from networks.models.cpu.loops import LANES, applies, channels_last
from networks.models.cpu.taps import add_taps
from networks.models.hooks import watched

type Convolution = Callable[[Tensor], Tensor]

FOURIER_TILE = 32
FOURIER_SIZES = range(9 if LANES == 16 else 7, 22)  # With wide vectors, the direct sum wins for longer.
SMALL_MAP = 600  # Pixels, under which preparing a kernel for one use costs more than it saves.


class Conv(nn.Conv2d):
    """With a stride of 1 and zero padding that keeps the size."""

    def __init__(self, inputs: int, outputs: int, size: int, bias: bool = True, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, size, padding=dilation * (size // 2), dilation=dilation, bias=bias)

    def prepared(self) -> Convolution | None:
        dilation = self.dilation[0]
        if self.stride != (1, 1) or self.padding_mode != "zeros" or self.dilation[1] != dilation:
            return None
        if dilation == 1:
            return _faster(self.weight, self.bias)
        if suits(self.weight):
            return partial(dilated, Kernel(self.weight, self.kernel_size[0] // 2, self.bias), dilation)
        return None

    def forward(self, activity: Tensor, faster: Convolution | None = None) -> Tensor:
        if faster is None:
            cheap = self.kernel_size[0] == 1 or self.out_channels == 1  # To prepare.
            faster = self.prepared() if cheap or activity.numel() >= SMALL_MAP * self.in_channels else None
        return (faster or super().forward)(activity)


def reusable(layer: nn.Module) -> Callable[..., Tensor]:
    """`layer`, with its kernel prepared once for all its uses in one pass. A hook may set the weight."""
    faster = not watched(layer) and getattr(layer, "prepared", lambda: None)()
    return partial(layer.forward, faster=faster) if faster else layer


def convolution(kernel: Tensor) -> Convolution:
    """Prepare a kernel that one pass will apply several times."""
    return _faster(kernel) or partial(conv2d, weight=channels_last(kernel), padding=kernel.shape[-1] // 2)


def dilated(kernel: Kernel, dilation: int, activity: Tensor) -> Tensor:
    """A dilated convolution is a plain one on each of the interleaved grids."""
    if not kernel.takes(activity):
        return conv2d(activity, kernel.weight, kernel.bias, 1, dilation * kernel.padding, dilation)
    height, width = activity.shape[2:]
    padded = pad(activity, (0, -width % dilation, 0, -height % dilation)).movedim(1, -1)
    grids = padded.unflatten(2, (-1, dilation)).unflatten(1, (-1, dilation)).permute(0, 2, 4, 1, 3, 5)
    done = kernel(grids.flatten(0, 2).movedim(-1, 1)).movedim(1, -1)
    joined = done.unflatten(0, grids.shape[:3]).permute(0, 3, 1, 4, 2, 5).flatten(3, 4).flatten(1, 2)
    lost = dilation * (kernel.size - 1 - 2 * kernel.padding)
    return joined[:, : height - lost, : width - lost].movedim(-1, 1)


def _faster(kernel: Tensor, bias: Tensor | None = None) -> Convolution | None:
    outputs, _, size, _ = kernel.shape
    if suits(kernel):
        return Kernel(kernel, size // 2, bias)
    if outputs == 1 and applies(kernel):
        apply = _scattered(kernel)
    # A GPU and bfloat16 have hardware for the direct sum, and too few bits for a transform.
    elif (
        size in FOURIER_SIZES
        and kernel.is_cpu
        and not (torch.is_autocast_enabled("cpu") or torch.jit.is_tracing())
    ):
        apply = _fourier(kernel)
    else:
        return None
    return apply if bias is None else lambda maps: apply(maps).add_(bias[:, None, None])


def _scattered(kernel: Tensor) -> Convolution:
    """One output would leave vector lanes idle. Compute each tap as a channel, and add them shifted."""
    size, taps = kernel.shape[-1], Kernel(kernel.flatten(2).permute(2, 1, 0)[..., None], 0)

    def convolve(activity: Tensor) -> Tensor:
        if taps.takes(activity):
            return add_taps(taps(activity), size)
        return conv2d(activity, kernel, padding=size // 2)

    return convolve


def _fourier(kernel: Tensor) -> Convolution:
    """Overlap-save. On tiles this small, a transform is fastest as a product of matrices."""
    side, (outputs, inputs, size, _) = FOURIER_TILE, kernel.shape
    step, half = side - size + 1, side // 2 + 1
    full = torch.fft.fft(torch.eye(side, dtype=kernel.dtype, device=kernel.device))
    # Rows hold each frequency's real part, then its imaginary part.
    down = torch.view_as_real(full[:half]).permute(0, 2, 1).flatten(0, 1)
    twice = kernel.new_tensor([1] + [2] * (half - 2) + [1]).repeat_interleave(2)
    up = (down * twice[:, None]).T[:step] / side**2
    across = _as_real(full).permute(2, 0, 1, 3).flatten(2).flatten(0, 1)
    back = across.T.unflatten(0, (2, side))[:, :step].flatten(0, 1)
    signs = kernel.new_tensor([[1], [-1]])

    def transform(tiles: Tensor) -> Tensor:
        """Frequencies × real and imaginary × the rest. Tiles under `side` are taken as padded with zeros."""
        known = len(tiles)
        rows = (down[:, :known] @ tiles.reshape(known, -1)).view(half, 2 * known, -1)
        return (across.view(-1, 2, side)[..., :known].flatten(1) @ rows).view(half * side, 2, -1)

    real, imaginary = transform(kernel.permute(2, 3, 1, 0)).unflatten(2, (inputs, outputs)).unbind(1)

    def on_tiles(tiles: Tensor) -> Tensor:
        spectra = transform(tiles)
        turned = spectra.flip(1).mul_(signs)  # Times −i.
        spectra, turned = (each.view(half * side, -1, inputs) for each in (spectra, turned))
        products = (spectra @ real).baddbmm_(turned, imaginary)  # With the kernel's conjugate.
        return up @ (back @ products.view(half, 2 * side, -1)).view(2 * half, -1)

    def convolve(activity: Tensor) -> Tensor:
        if activity.ndim == 4 and activity.shape[1] == inputs and activity.numel():
            return _tiled(on_tiles, side, size, activity)
        return conv2d(activity, kernel, padding=size // 2)

    return convolve


def _as_real(factors: Tensor) -> Tensor:
    """Complex factors as real 2×2 matrices, on two new first axes."""
    return torch.stack(
        [torch.stack([factors.real, -factors.imag]), torch.stack([factors.imag, factors.real])]
    )


def _tiled(on_tiles: Convolution, side: int, size: int, activity: Tensor) -> Tensor:
    """`on_tiles` takes overlapping tiles, side×side×…×channels, and gives the part of each that is whole."""
    count, _, height, width = activity.shape
    step, margin = side - size + 1, size // 2
    padded = pad(
        activity.movedim(1, -1), (0, 0, margin, margin + -width % step, margin, margin + -height % step)
    )
    tiles = padded.unfold(1, side, step).unfold(2, side, step).permute(4, 5, 0, 1, 2, 3)
    rows, columns = tiles.shape[3:5]
    done = on_tiles(tiles).view(step, step, count, rows, columns, -1).permute(2, 3, 0, 4, 1, 5)
    joined = done.reshape(count, rows * step, columns * step, -1)
    return joined[:, :height, :width].contiguous().movedim(-1, 1)

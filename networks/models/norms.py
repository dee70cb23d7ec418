"""Normalisation over the whole image, and a local one to put in its place."""

import torch
from torch import Tensor, nn

from networks.models.cpu.elementwise import evaluated
from networks.models.cpu.loops import applies
from networks.models.cpu.norm import Normed, normed
from networks.models.hooks import watched


class InstanceNorm(nn.GroupNorm):
    """One group a channel, which unlike nn.InstanceNorm2d keeps channels last."""

    def __init__(self, channels: int, scale: float = 1.0) -> None:
        super().__init__(channels, channels)
        nn.init.constant_(self.weight, scale)

    def forward(self, activity: Tensor) -> Tensor:
        return evaluated(norm) if (norm := self.deferred(activity)) else super().forward(activity)

    def deferred(self, activity: Tensor) -> Normed | None:
        """What intercepts torch's functions, as holding statistics does, must see torch's own norm."""
        weight, bias = self.weight, self.bias
        if not applies(activity, weight, bias) or torch.overrides.has_torch_function((activity,)):
            return None
        return normed(activity, weight, bias, self.eps) if activity.shape[1:-2] == weight.shape else None


def lazily(norm: nn.Module, activity: Tensor) -> Tensor | Normed:
    """`norm(activity)` for an `elementwise` equation, which applies it in passing unless a hook watches."""
    if type(norm) is not InstanceNorm or watched(norm):
        return norm(activity)
    return norm.deferred(activity) or norm(activity)


class PixelNorm(nn.LayerNorm):
    """Over each pixel's own channels. It only shrinks them, so that weak activity stays weak."""

    def __init__(self, channels: int, scale: float = 1.0) -> None:
        super().__init__(channels, eps=1.0)
        nn.init.constant_(self.weight, scale)

    def forward(self, activity: Tensor) -> Tensor:
        return super().forward(activity.movedim(1, -1)).movedim(-1, 1)


NORMS: dict[str, type[InstanceNorm | PixelNorm]] = {"image": InstanceNorm, "pixel": PixelNorm}

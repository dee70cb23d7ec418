"""Normalisation over the whole image, and a local one to put in its place."""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

SMALL_MAP = 1024  # Pixels, under which torch's group norm for channels last is far slower on a CPU.


class InstanceNorm(nn.GroupNorm):
    """One group a channel, which unlike nn.InstanceNorm2d keeps channels last."""

    def __init__(self, channels: int, scale: float = 1.0) -> None:
        super().__init__(channels, channels)
        nn.init.constant_(self.weight, scale)

    def forward(self, activity: Tensor) -> Tensor:
        if activity.is_cpu and activity.requires_grad:
            # The batch norm of one image is the same thing, and its gradient is six times faster on a CPU.
            each = [batch_norm(one, None, None, self.weight, self.bias, True) for one in activity.split(1)]
            return torch.cat(each) if len(each) > 1 else each[0]
        if activity.is_cpu and activity.shape[2] * activity.shape[3] < SMALL_MAP:
            return super().forward(activity.contiguous()).movedim(1, -1).contiguous().movedim(-1, 1)
        return super().forward(activity)


class PixelNorm(nn.LayerNorm):
    """Over each pixel's own channels. It only shrinks them, so that weak activity stays weak."""

    def __init__(self, channels: int, scale: float = 1.0) -> None:
        super().__init__(channels, eps=1.0)
        nn.init.constant_(self.weight, scale)

    def forward(self, activity: Tensor) -> Tensor:
        return super().forward(activity.movedim(1, -1)).movedim(-1, 1)


NORMS: dict[str, type[InstanceNorm | PixelNorm]] = {"image": InstanceNorm, "pixel": PixelNorm}

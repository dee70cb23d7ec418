"""Normalisation over the whole image, and a local one to put in its place."""

from torch import Tensor, nn

# Pixels, under which torch's CPU kernels for channels last are twenty times slower.
SMALL_FORWARD, SMALL_BACKWARD = 1024, 2048


class InstanceNorm(nn.GroupNorm):
    """One group a channel, which unlike nn.InstanceNorm2d keeps channels last."""

    def __init__(self, channels: int, scale: float = 1.0) -> None:
        super().__init__(channels, channels)
        nn.init.constant_(self.weight, scale)

    def forward(self, activity: Tensor) -> Tensor:
        small = SMALL_BACKWARD if activity.requires_grad else SMALL_FORWARD
        if activity.is_cpu and activity.shape[2] * activity.shape[3] < small:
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

"""Non-maximum suppression, as the edges toolbox does it before scoring (Dollár & Zitnick 2015)."""

import math

import numpy as np
from numba import njit
from scipy.ndimage import correlate1d

_MARGIN = 1.01  # A pixel survives a neighbour that is at most this much stronger.
_FADE = 5  # Pixels from the border.


def suppress(strengths: np.ndarray) -> np.ndarray:
    """Keep the crests of an H×W map in [0, 1]. Returns floats in [0, 1], rounded to 8 bits."""
    if min(strengths.shape) < 3:  # All border, which fades to nothing.
        return np.zeros(strengths.shape)
    smooth = _triangle(np.ascontiguousarray(strengths, np.float32), radius=1)
    ey, ex = np.gradient(_triangle(smooth, radius=4))
    exx = np.gradient(ex, axis=1)
    eyy, exy = np.gradient(ey)
    normal = np.arctan2(eyy * np.sign(-exy), exx + 1e-5)  # Both ways are sampled, so mod π is moot.
    crests = np.zeros_like(smooth)
    _keep_crests(smooth, np.cos(normal), np.sin(normal), crests)
    crests *= _fade(crests.shape[0])[:, None] * _fade(crests.shape[1])
    return np.floor(crests * 255 + 0.5).astype(np.float64) / 255


def _triangle(values: np.ndarray, radius: int) -> np.ndarray:
    kernel = (radius + 1 - abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
    return correlate1d(correlate1d(values, kernel, axis=0, mode="reflect"), kernel, axis=1, mode="reflect")


def _fade(size: int) -> np.ndarray:
    index = np.arange(size, dtype=np.float32)
    return np.minimum(np.minimum(index, index[::-1]) / _FADE, 1)


@njit(nogil=True, cache=True)
def _keep_crests(smooth: np.ndarray, cos: np.ndarray, sin: np.ndarray, crests: np.ndarray) -> None:
    """Copy the inner pixels that are not below either bilinear sample, one pixel along the normal."""
    for y in range(1, smooth.shape[0] - 1):
        for x in range(1, smooth.shape[1] - 1):
            a, b = math.fabs(cos[y, x]), math.fabs(sin[y, x])
            crest = True
            for way in (-1, 1):
                x1 = x + (way if cos[y, x] > 0 else -way)
                y1 = y + (way if sin[y, x] > 0 else -way)
                near = (1 - a) * smooth[y, x] + a * smooth[y, x1]
                far = (1 - a) * smooth[y1, x] + a * smooth[y1, x1]
                crest &= _MARGIN * smooth[y, x] >= (1 - b) * near + b * far
            crests[y, x] = smooth[y, x] * crest

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.signal import convolve2d

from networks.tasks.contours.nms import suppress


def plain_nms(strengths):
    def smooth(values, taps):
        return convolve2d(values, np.outer(taps, taps) / sum(taps) ** 2, "same", "symm")

    e = smooth(strengths, [1, 2, 1])
    ey, ex = np.gradient(smooth(e, [1, 2, 3, 4, 5, 4, 3, 2, 1]))
    exx, exy, eyy = np.gradient(ex, axis=1), np.gradient(ey, axis=1), np.gradient(ey, axis=0)
    normal = np.arctan(eyy * np.sign(-exy) / (exx + 1e-5)) % np.pi
    y, x = np.indices(e.shape)
    samples = [map_coordinates(e, [y + d * np.sin(normal), x + d * np.cos(normal)], order=1) for d in (-1, 1)]
    kept = np.where(1.01 * e < np.maximum(*samples), 0, e)
    for d in range(5):
        kept[[d, -1 - d]] *= d / 5
        kept[:, [d, -1 - d]] *= d / 5
    return np.round(kept * 255) / 255


@pytest.mark.parametrize("seed", range(5))
def test_nms_follows_its_definition(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(61, 83)), 1.5)
    strengths = (noise - noise.min()) / np.ptp(noise)
    assert np.mean(suppress(strengths) != plain_nms(strengths)) < 0.001  # Single against double precision.


def test_a_blurred_line_keeps_only_its_crest_in_place():
    ridge = np.tile(np.exp(-((np.arange(31) - 12) ** 2) / 8), (20, 1))
    assert np.flatnonzero(suppress(ridge)[10]).tolist() == [12]


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (3, 3), (4, 11)])
def test_tiny_maps_keep_their_size(shape):
    assert suppress(np.ones(shape)).shape == shape

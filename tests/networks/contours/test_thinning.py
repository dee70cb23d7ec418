import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from networks.tasks.contours.thinning import thin, thin_at_thresholds


def plain_thin(binary):
    """The conditions G1, G2, G3 and G3′ of `bwmorph`, on whole arrays."""
    image = np.pad(binary, 1)
    while True:
        before = image.copy()
        for half in (1, 2):
            x1, x2, x3, x4 = image[1:-1, 2:], image[:-2, 2:], image[:-2, 1:-1], image[:-2, :-2]
            x5, x6, x7, x8 = image[1:-1, :-2], image[2:, :-2], image[2:, 1:-1], image[2:, 2:]
            g1 = sum([~x1 & (x2 | x3), ~x3 & (x4 | x5), ~x5 & (x6 | x7), ~x7 & (x8 | x1)]) == 1
            n1, n2 = sum([x1 | x2, x3 | x4, x5 | x6, x7 | x8]), sum([x2 | x3, x4 | x5, x6 | x7, x8 | x1])
            g2 = np.isin(np.minimum(n1, n2), [2, 3])
            g3 = ~((x2 | x3 | ~x8) & x1) if half == 1 else ~((x6 | x7 | ~x4) & x5)
            image[1:-1, 1:-1] &= ~(g1 & g2 & g3)
        if (image == before).all():
            return image[1:-1, 1:-1]


@pytest.mark.parametrize("seed", range(30))
def test_every_threshold_is_thinned_as_if_alone(seed):
    rng = np.random.default_rng(seed)
    strengths = gaussian_filter(rng.random(rng.integers(1, 40, 2)), rng.uniform(0, 2))
    thresholds = np.quantile(strengths, np.linspace(1, 0, 8), method="nearest")
    pixels, present = thin_at_thresholds(strengths, thresholds)
    for threshold, survivors in zip(thresholds, present, strict=True):
        assert sorted(pixels[survivors].tolist()) == np.argwhere(plain_thin(strengths >= threshold)).tolist()


def test_a_bar_becomes_its_midline():
    assert np.argwhere(thin(np.ones((5, 12), bool))).tolist() == [[2, column] for column in range(2, 10)]


def test_an_empty_map_stays_empty():
    assert not thin(np.zeros((4, 5), bool)).any()

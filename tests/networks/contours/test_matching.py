import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from networks.tasks.contours.matching import match


def cheapest(predicted, true, radius):
    """The number of pairs and their total distance, by a dense solver."""
    distances = cdist(predicted, true)
    paired = distances[linear_sum_assignment(np.where(distances <= radius, distances, 200 * radius))]
    return np.count_nonzero(paired <= radius), paired[paired <= radius].sum()


@pytest.mark.parametrize("seed", range(60))
def test_matching_stays_optimal_as_pixels_come_and_go(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 26, 2)
    radius = rng.choice([0.5, 1, 1.5, 2, 4.337, 9])
    truth = rng.random(shape) < rng.uniform(0, 0.4)
    pixels = rng.permutation(np.argwhere(rng.random(shape) < rng.uniform(0.1, 0.8)))
    present = np.logical_xor.accumulate(rng.random((15, len(pixels))) < rng.uniform(0.03, 0.4))

    matched = match(pixels, present, truth, radius)

    assert not (matched & ~present).any()
    for on, chosen in zip(present, matched, strict=True):
        pairs, distance = cheapest(pixels[on], np.argwhere(truth), radius)
        assert chosen.sum() == pairs
        # Ties leave a choice of pixels, but the chosen ones must pair up as cheaply as the best.
        assert cheapest(pixels[chosen], np.argwhere(truth), radius) == pytest.approx((pairs, distance))


def test_a_chain_of_pairs_shifts_to_make_room():
    truth = np.arange(51)[None] > 0
    pixels = np.array([(0, column) for column in range(50)])
    present = np.array([pixels[:, 1] > 0, pixels[:, 1] >= 0])
    assert match(pixels, present, truth, radius=1).sum(axis=1).tolist() == [49, 50]


def test_the_radius_is_inclusive():
    truth = np.zeros((5, 5), bool)
    truth[3, 4] = True
    corner = np.array([[0, 0]]), np.array([[True]])
    assert match(*corner, truth, radius=5).all()
    assert not match(*corner, truth, radius=4.999).any()

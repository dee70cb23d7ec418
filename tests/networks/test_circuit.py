import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter

from networks.models.circuit import Circuit, settle
from networks.models.energy import Energy
from stimuli.angles import wrap
from stimuli.gratings import Grating, render


def population_vector(activity):
    return np.degrees(np.angle(activity @ np.exp(2j * np.pi * np.arange(len(activity)) / len(activity)))) / 2


def test_the_dynamics_follow_the_published_equations():
    def box(x, side):
        return uniform_filter(x, (1, side, side), mode="constant") * side**2

    z = i = o = np.random.default_rng(0).random((24, 17, 17))
    gaussian = np.exp(-0.5 * (wrap(7.5 * (np.arange(24)[:, None] - np.arange(24))) / 27) ** 2)
    for _ in range(100):
        u, t = o.mean(0), (box(o, 29) - box(o, 9)) / 760
        i = i + 3 * (np.maximum(4.5 * z - (i + 1) * u - (3 * i + 0.3) * t, 0) - 0.25 * i) / 6
        p, q = (box(i, 9) - i) / 80, np.tensordot(gaussian / gaussian.sum(1), i, 1)
        o = o + 3 * (np.maximum(p + q, 0) - 0.25 * o) / 6
    np.testing.assert_allclose(settle(torch.tensor(z)[None])[0], o, atol=1e-9)


@pytest.mark.parametrize(("delta", "bias"), [(10, 3.04), (30, 0.46), (60, -0.51)])
def test_ideal_input_gives_the_curve_of_an_independent_rebuild(delta, bias):
    angles = np.full((51, 51), np.nan)
    angles[9:41, 9:41], angles[21:29, 21:29] = delta, 0
    drive = np.exp(6.25 * (np.cos(2 * np.radians(angles - 7.5 * np.arange(24)[:, None, None])) - 1))
    output = settle(torch.tensor(np.nan_to_num(drive), dtype=torch.float32)[None])[0, :, 25, 25]
    assert -population_vector(output.numpy()) == pytest.approx(bias, abs=0.1)


@pytest.mark.parametrize("model", [Circuit, Energy])
@pytest.mark.parametrize("orientation", [-70, 0, 25])
def test_channels_are_tuned_to_clockwise_orientations(model, orientation):
    image = torch.from_numpy(render(Grating(200, 50, orientation, 40), model.stimulus_size)).expand(
        1, 3, -1, -1
    )
    output = model()(image)[0]
    centre = output[:, output.shape[1] // 2, output.shape[2] // 2]
    assert population_vector(centre.numpy()) == pytest.approx(orientation, abs=1)

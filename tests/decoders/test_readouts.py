import numpy as np
import pytest

from decoders.readouts import READOUTS, fit_decoder
from stimuli.angles import wrap


def tuned(angles, period, rng):
    """Stimuli × 4 units × 12 channels of noisy tuning curves, and one dead channel."""
    turns = 2 * np.pi * (angles[:, None, None] / period - np.arange(12) / 12)
    activity = np.exp(np.cos(turns)) + rng.normal(0, 0.02, (len(angles), 4, 12))
    return np.dstack([activity, np.zeros((len(angles), 4))]).astype(np.float32)


@pytest.mark.parametrize("period", [180, 360])
@pytest.mark.parametrize("readout", READOUTS)
def test_angles_are_read_all_round_the_circle(readout, period):
    rng = np.random.default_rng(0)
    angles, fresh = rng.uniform(0, period, 80), np.linspace(-period / 2, period / 2, 25)
    decode, held_out = fit_decoder(tuned(angles, period, rng), angles, readout, period)
    assert np.abs(wrap(held_out - angles, period)).mean() < period / 360
    assert np.abs(wrap(decode(tuned(fresh, period, rng)) - fresh, period)).max() < period / 90


@pytest.mark.parametrize("readout", READOUTS)
def test_held_out_error_is_at_chance_for_features_that_can_only_be_memorised(readout):
    rng = np.random.default_rng(1)
    angles = rng.uniform(-90, 90, 60)
    _, held_out = fit_decoder(rng.normal(size=(60, 1, 100)).astype(np.float32), angles, readout)
    assert np.abs(wrap(held_out - angles)).mean() > 30


def test_only_the_two_layer_readout_reads_a_code_whose_sign_follows_phase():
    rng = np.random.default_rng(2)
    angles = rng.uniform(-90, 90, 100)
    axis = np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], axis=1)
    features = (axis[:, None] * rng.choice([-1, 1], (100, 6, 1))).astype(np.float32)
    errors = {name: np.abs(wrap(fit_decoder(features, angles, name)[1] - angles)).mean() for name in READOUTS}
    assert errors["two-layer"] < 1 < 20 < errors["ridge"]

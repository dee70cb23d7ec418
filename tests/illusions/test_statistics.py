import numpy as np
import pytest
import xarray as xr
from scipy import stats

from benchmarks.calibration import calibrate
from illusions.designs import DELTAS, Paired, Paper
from illusions.estimates import Estimate, from_polynomial, over_centres
from illusions.human import compare, published_curve
from illusions.verdicts import judge


def windows(near, far, error=0.05):
    return Estimate(np.array([near, far]), np.broadcast_to(error, 2), np.full(2, 15))


@pytest.mark.parametrize(
    ("estimate", "verdict", "open_question"),
    [
        (windows(2, -0.5), "illusion", ""),
        (windows(-2, 0.5), "reversed", ""),
        (windows(2, 0), "repulsion", ""),
        (windows(2, 1), "repulsion", ""),
        (windows(2, -0.3, [0.1, 0.3]), "repulsion", "far window is unknown; about 9 times"),
        (windows(0, -1), "attraction", ""),
        (windows(0.15, -0.15, 0.01), "none", ""),  # Significant, but negligible.
        (windows(0.3, 0, [0.13, 0.01]), "inconclusive", "near window"),  # Only an uncorrected test finds it.
    ],
)
def test_the_verdict_table(estimate, verdict, open_question):
    found, note = judge(estimate)
    assert found == verdict
    assert open_question in note if open_question else not note


def test_the_first_matching_row_wins():
    assert judge(windows(2, -1), decoding_error=11, reached=False)[0] == "undecodable"
    assert judge(windows(2, -1), decoding_error=9, reached=False)[0] == "out of reach"


def test_identical_refits_give_students_interval_and_differing_ones_widen_it():
    bias = np.random.default_rng(0).normal(size=(1, 3, 12)).repeat(10, axis=0)
    expected = stats.ttest_1samp(bias[0], 0, axis=1).confidence_interval()
    np.testing.assert_allclose(over_centres(bias, None, np.eye(3)).interval(), expected)
    low, high = over_centres(bias + np.linspace(-1, 1, 10)[:, None, None], None, np.eye(3)).interval()
    assert (low < expected.low).all()
    assert (high > expected.high).all()


def test_a_difference_of_conditions_has_welchs_interval():
    bias = np.random.default_rng(0).normal(scale=[[1], [3]], size=(2, 12))
    expected = stats.ttest_ind(*bias, equal_var=False).confidence_interval()
    found = over_centres(np.stack([bias, bias]), None, np.array([[1, -1]])).interval()
    np.testing.assert_allclose(np.ravel(found), expected)


def test_with_a_trend_the_estimate_is_the_intercept_of_a_line():
    trend, noise = np.random.default_rng(0).normal(size=(2, 1, 12))
    line = stats.linregress(trend[0], (bias := 5 * trend + noise)[0])
    found = over_centres(np.stack([bias, bias]), trend, np.eye(1))
    np.testing.assert_allclose(np.ravel([*vars(found).values()]), [line.intercept, line.intercept_stderr, 10])


def test_the_polynomial_is_the_least_squares_one():
    rng = np.random.default_rng(0)
    delta, bias = rng.uniform(0, 90, 200), rng.normal(size=200)
    estimate = from_polynomial(delta, np.stack([bias, bias]), DELTAS, np.eye(10))
    np.testing.assert_allclose(estimate.mean, np.polyval(np.polyfit(delta, bias, 4), DELTAS), atol=1e-8)


def test_intervals_cover_the_truth_and_no_effect_is_invented():
    covered, effects = calibrate(60, "ridge", centres=12, gratings=40)
    assert covered.min() >= 52  # An honest 95% interval misses 9 of 60 once in 300 tries.
    assert effects <= 8


def test_the_papers_protocol_is_calibrated_too():
    covered, effects = calibrate(40, "ridge", Paper, centres=300, gratings=40)
    assert covered.min() >= 33
    assert effects <= 7


@pytest.mark.parametrize("seed", range(5))
def test_pairing_and_phase_crossing_cancel_what_is_not_an_illusion(seed):
    design = Paired(seed=seed)
    theta, delta, lag = np.radians(
        [[g.orientation, g.delta, g.surround_phase - g.phase] for g in design.tests]
    ).T
    decoders_own_bias, interference = 5 * np.sin(4 * theta), 3 * np.cos(lag) * np.sin(delta)
    curve, _ = design.estimate(np.tile(np.degrees(theta) + decoders_own_bias + interference, (2, 1)))
    np.testing.assert_allclose(curve.mean, 0, atol=1e-9)
    at_one_delta = np.degrees(theta[delta == delta[0]])
    assert np.diff(np.sort(at_one_delta)) == pytest.approx(180 / design.centres)


def test_an_observer_who_reports_the_surround_is_attracted_at_every_delta():
    design = Paired()
    curve, _ = design.estimate(np.array([[g.orientation + g.delta for g in design.tests]] * 2))
    np.testing.assert_allclose(curve.mean[:-1], -DELTAS[:-1], atol=1e-9)


def test_the_papers_sample_sizes():
    assert (Paper().gratings, len(Paper().tests), Paper().patch) == (100_000, 1_000, 0)


def test_gain_and_rmse():
    human = published_curve()["bias"]
    assert compare(2 * human, human) == pytest.approx({"gain": 2, "rmse": np.sqrt((human**2).mean().item())})
    assert compare(xr.full_like(human, 0), human)["gain"] == 0

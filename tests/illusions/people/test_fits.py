import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from illusions.people.curve import fold
from illusions.people.fits import fit_trials
from illusions.people.likelihood import maximise
from illusions.people.procedures import Design
from illusions.people.run import run_trials
from illusions.people.simulated import SimulatedObserver


def simulate(method="constant", trials=72, deltas=(20,), seed=0, **observer):
    design = Design(method, deltas, trials, seed=seed)
    return run_trials(design, SimulatedObserver(**observer, seed=seed), f"simulated-{seed}")


def test_the_fit_is_as_good_as_a_general_optimisers():
    rng = np.random.default_rng(0)
    levels, trials = np.linspace(-8, 8, 9), np.full(9, 20.0)
    truth = stats.norm.cdf(levels, rng.uniform(-4, 4, (12, 1)), rng.uniform(1, 4, (12, 1)))
    counts = rng.binomial(20, 0.02 + 0.96 * truth).astype(float)

    def cost(theta, clockwise):
        psv, threshold, lapse = theta
        p = lapse / 2 + (1 - lapse) * stats.norm.cdf(levels, psv, threshold)
        return -stats.binom.logpmf(clockwise, 20, p).sum() - stats.beta.logpdf(lapse, 1, 10)

    for ours, clockwise in zip(maximise(levels, counts, trials).T, counts, strict=True):
        bounds = [(-8, 8), (0.5, 32), (1e-4, 0.3)]
        theirs = optimize.minimize(cost, [0, 2, 0.05], args=(clockwise,), bounds=bounds)
        assert cost(ours, clockwise) <= theirs.fun + 1e-3


@pytest.mark.parametrize("method", ["constant", "staircase"])
def test_planted_bias_and_threshold_are_recovered(method):
    planted = {"threshold": 1.5, "lapse": 0.04, "offset": 0.7, "missed": 0.05}
    trials = simulate(method, 3000, (20, 70), bias={20: 2.5, 70: -0.6}.get, **planted)
    fits = fit_trials(trials, samples=100)
    assert fold(fits)["bias"].values[0] == pytest.approx([2.5, -0.6], abs=0.2)
    assert fits["psv"].mean() == pytest.approx(0.7, abs=0.15)
    assert fits["threshold"].mean() == pytest.approx(1.5, rel=0.1)
    assert fits["missed"].sum() == (trials["response"] == "missed").sum() > 0
    if method == "constant":  # Staircases rarely visit the easy tilts at which lapses show.
        assert fits["lapse"].mean() == pytest.approx(0.04, abs=0.015)


@pytest.mark.parametrize("method", ["constant", "staircase"])
def test_intervals_cover_the_truth_and_the_group_has_a_t_interval(method):
    trials = pd.concat(simulate(method, bias=2, lapse=0.02, seed=seed) for seed in range(40))
    curve = fold(fit_trials(trials, samples=200)).sel(delta=20)
    assert ((curve["low"] < 2) & (curve["high"] > 2)).sum() >= 33
    assert (curve["high"] - curve["low"]).mean() < 6 * curve["bias"].std()
    expected = stats.ttest_1samp(curve["bias"].values, 0).confidence_interval()
    assert [curve["group_low"], curve["group_high"]] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["constant", "staircase"])
@pytest.mark.parametrize("bias", [9, 30])
def test_a_vertical_beyond_the_range_is_flagged_and_not_estimated(method, bias):
    inside = simulate(method, bias=2, seed=1)
    curve = fold(fit_trials(pd.concat([simulate(method, bias=bias), inside]), samples=200)).sel(delta=20)
    assert curve["flag"].values.tolist() == ["edge", ""]
    assert curve[["bias", "low", "high"]].isel(observer=0).to_dataarray().isnull().all()
    assert curve["group_size"] == 1
    assert [curve["group_bias"], curve["group_low"]] == [curve["bias"][1], curve["low"][1]]


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        (lambda t: t.head(9), "few trials"),
        (lambda t: t.assign(response="missed"), "few trials"),
        (lambda t: t.assign(orientation=-t["orientation"]), "reversed"),
        (lambda t: t.assign(response=np.where(t["orientation"].abs() > 4, "cw", "ccw")), "flat"),
    ],
)
def test_other_failures_are_flagged(change, flag):
    fits = fit_trials(change(simulate(deltas=(0,))), samples=100)
    assert fits["flag"].item() == flag
    assert np.isnan(fits["psv"].item())


def test_a_noiseless_observer_is_placed_only_between_two_levels():
    fit = fit_trials(simulate(deltas=(0,), offset=0.3, threshold=0)).squeeze()
    assert fit["flag"] == "steep"
    assert fit["psv_low"] < 0.3 < fit["psv_high"]
    assert np.isnan(fit["threshold"])


def test_tilts_that_never_repeat_are_fitted():
    rng = np.random.default_rng(0)
    tilt = rng.uniform(-8, 8, 5000)
    response = np.where(rng.normal(tilt, 2) > 1, "cw", "ccw")
    trials = pd.DataFrame({"observer": "S", "delta": 0, "orientation": tilt, "response": response})
    fit = fit_trials(trials, samples=100)
    assert [fit["psv"].item(), fit["threshold"].item()] == pytest.approx([1, 2], abs=0.25)


def test_a_curve_needs_both_signs_of_delta():
    trials = simulate(deltas=(0, 20, 40), bias=2)
    curve = fold(fit_trials(trials[trials["delta"] != -40], samples=100))
    assert curve["delta"].values.tolist() == [20, 40]
    assert curve["flag"].values.tolist() == [["", "no trials"]]
    with pytest.raises(ValueError, match="both sides"):
        fold(fit_trials(trials[trials["delta"] >= 0], samples=100))


def test_a_fit_depends_on_neither_row_order_nor_other_observers():
    own = simulate(seed=1)
    together = fit_trials(pd.concat([own[::-1], simulate(seed=0)]), samples=100)
    assert together.sel(observer=["simulated-1"]).equals(fit_trials(own, samples=100))

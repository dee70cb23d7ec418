"""Psychometric functions for each observer and surround, with bootstrap intervals."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from illusions.people.likelihood import Array, maximise, p_clockwise, smallest_threshold
from illusions.people.procedures import CCW, CW, MISSED
from networks.progress import Progress

CONFIDENCE = 0.95
MIN_TRIALS = 10
MAX_LEVELS = 128
MAX_FITS = 10_000
FLAGS = {
    "no trials": "This observer was not tested with this surround.",
    "few trials": f"A fit needs {MIN_TRIALS} answers, at three tilts or more.",
    "reversed": "Clockwise answers fall as the tilt rises. Check the keys and the sign of the angles.",
    "flat": "The answers do not follow the tilt. Test larger tilts.",
    "edge": "The subjective vertical is at or beyond the edge of the tilts tested. Test larger tilts.",
    "steep": "The threshold is too small for the spacing of the tilts. The subjective vertical stands.",
}
_ESTIMATES = ("psv", "psv_low", "psv_high", "threshold", "threshold_low", "threshold_high", "lapse")


def fit_trials(
    trials: pd.DataFrame,
    samples: int = 1000,
    seed: int = 0,
    progress: Progress = lambda label, done, total: None,
) -> xr.Dataset:
    """Fit `likelihood.p_clockwise` to each `observer` and signed `delta` of a table of trials.

    `psv` is the point of subjective verticality and `threshold` the Gaussian's standard deviation, in
    degrees. Their `_low` and `_high` are 95% percentile intervals from a parametric bootstrap, whose draws
    are `psv_samples`. What cannot be estimated is NaN, and `flag` holds the reason: a key of `FLAGS`.
    """
    _check(trials, samples)
    groups = trials.groupby(["observer", "delta"])
    observers, deltas = sorted(set(trials["observer"])), sorted(set(trials["delta"]))
    shape = (len(observers), len(deltas))
    if np.prod(shape) > MAX_FITS:
        raise ValueError(
            f"{shape[0]:,} observers × {shape[1]:,} values of delta is over the limit of {MAX_FITS:,} fits. "
            "delta should be the surround's orientation from vertical, with a few values."
        )
    arrays: dict[str, Any] = {name: np.full(shape, np.nan) for name in _ESTIMATES}
    arrays |= {name: np.zeros(shape, int) for name in ("answered", "missed")}
    arrays["flag"] = np.full(shape, "no trials", dtype=f"U{max(map(len, FLAGS))}")
    arrays["psv_samples"] = np.full((*shape, samples), np.nan)

    for done, ((observer, delta), group) in enumerate(groups, start=1):
        answered = group[group["response"] != MISSED]
        # Each fit has its own draws, so that adding an observer changes nobody else's intervals.
        rng = np.random.default_rng([seed, zlib.crc32(f"{observer} {delta + 0.0}".encode())])
        fit = _fit(
            answered["orientation"].to_numpy(float), (answered["response"] == CW).to_numpy(), samples, rng
        )
        for name, value in (fit | {"answered": len(answered), "missed": len(group) - len(answered)}).items():
            arrays[name][observers.index(observer), deltas.index(delta)] = value
        progress("Fitting", done, groups.ngroups)

    dims = ("observer", "delta", "sample")
    return xr.Dataset(
        {name: (dims[: array.ndim], array) for name, array in arrays.items()},
        coords={"observer": observers, "delta": np.array(deltas, float)},
        attrs={"units": "degrees", "confidence": CONFIDENCE, "seed": seed},
    )


def interval(samples: Any) -> Array:
    """The central 95% along the last axis."""
    return np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=-1)


def trend(orientation: Any, clockwise: Any) -> float:
    """The Cochran–Armitage z score for clockwise answers rising with tilt. 0 if either never varies."""
    x, y = orientation - np.mean(orientation), clockwise - np.mean(clockwise)
    variance = np.mean(x**2) * np.sum(y**2)
    return float(np.sum(x * y) / np.sqrt(variance)) if variance > 1e-12 else 0.0


def _fit(orientation: Array, clockwise: Any, samples: int, rng: np.random.Generator) -> dict[str, Any]:
    if len(orientation) < MIN_TRIALS:
        return {"flag": "few trials"}
    levels, counts, trials = _count(orientation, clockwise)
    rise = trend(orientation, clockwise)
    one_sided = not 0.25 < clockwise.mean() < 0.75
    if rise < -3:
        return {"flag": "reversed"}
    if len(levels) < 3 or rise < 1.645:
        return {"flag": "edge" if one_sided else "few trials" if len(levels) < 3 else "flat"}

    psv, threshold, lapse = maximise(levels, counts[None], trials)[:, 0]
    resampled = rng.binomial(
        trials.astype(int), p_clockwise(levels, psv, threshold, lapse), (samples, len(levels))
    )
    psvs, thresholds, _ = maximise(levels, resampled.astype(float), trials)
    steep = threshold < 1.01 * smallest_threshold(levels)
    if steep:  # A step could lie anywhere between two levels, which resampling cannot see.
        above = np.searchsorted(levels, psv).clip(1, len(levels) - 1)
        psvs += (levels[above] - levels[above - 1]) * rng.uniform(-0.5, 0.5, samples)
    low, high = interval(psvs)
    if min(low, psv) <= levels[0] or max(high, psv) >= levels[-1]:
        return {"flag": "edge"}

    fit = {"psv": psv, "psv_low": low, "psv_high": high, "psv_samples": psvs, "lapse": lapse}
    if steep:
        return fit | {"flag": "steep"}
    # Thresholds from few trials come out low, and their resamples lower again.
    low, high = interval(thresholds * threshold / np.median(thresholds))
    return fit | {"threshold": threshold, "threshold_low": low, "threshold_high": high, "flag": ""}


def _count(orientation: Array, clockwise: Any) -> tuple[Array, Array, Array]:
    """Return tilts, clockwise answers and trials. Beyond `MAX_LEVELS` tilts, neighbours are pooled."""
    distinct, index = np.unique(orientation.round(6), return_inverse=True)
    if len(distinct) > MAX_LEVELS:
        index = index * MAX_LEVELS // len(distinct)
    trials = np.bincount(index).astype(float)
    return np.bincount(index, orientation) / trials, np.bincount(index, clockwise).astype(float), trials


def _check(trials: pd.DataFrame, samples: int) -> None:
    if not 100 <= samples <= 10_000:
        raise ValueError(f"samples must be from 100 to 10,000, not {samples:,}.")
    for name in ("observer", "delta", "orientation", "response"):
        if name not in trials or trials.empty or trials[name].isna().any():
            raise ValueError(f"There must be trials, each with its {name}. Load tables with read_trials.")
    if strange := set(trials["response"]) - {CW, CCW, MISSED}:
        raise ValueError(
            f"A response must be cw, ccw or missed, not {strange.pop()!r}. Load tables with read_trials."
        )

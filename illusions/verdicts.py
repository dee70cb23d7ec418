"""From the bias in two windows of Δ, fixed in advance, to a verdict."""

import numpy as np
import xarray as xr

from illusions.estimates import Estimate

WINDOWS = {"near": (10, 30), "far": (60, 80)}
NEGLIGIBLE = 0.25  # Degrees of bias.
UNDECODABLE = 10.0  # Degrees of held-out error.
ALPHA = 0.05
WINDOW_LEVEL = 1 - ALPHA / len(WINDOWS)  # Bonferroni.
SIGNED = ["positive", "negative"]


def window_weights(deltas: np.ndarray) -> np.ndarray:
    """Windows × deltas, each row averaging over its window. The row of an empty window is NaN."""
    inside = np.array([(low <= deltas) & (deltas <= high) for low, high in WINDOWS.values()])
    return inside / np.where(inside.any(1), inside.sum(1), np.nan)[:, None]


def window_signs(windows: Estimate) -> list[str]:
    """`zero` by two one-sided tests (Schuirmann 1987), else `positive`, `negative` or `unknown`."""
    least, most = windows.interval(1 - 2 * ALPHA)
    low, high = windows.interval(WINDOW_LEVEL)
    tests = [(least > -NEGLIGIBLE) & (most < NEGLIGIBLE), low > 0, high < 0]
    return np.select(tests, ["zero", "positive", "negative"], "unknown").tolist()


def judge(
    windows: Estimate, decoding_error: float = 0.0, reached: bool = True, unit: str = "centres"
) -> tuple[str, str]:
    """The verdict, and a note on what it leaves open. `unit` names what was sampled."""
    if decoding_error > UNDECODABLE:
        return "undecodable", f"Orientation is read with {decoding_error:.0f}° of error. Try another layer."
    if not reached:
        return "out of reach", "The surround does not change the features read. Try a deeper layer."
    signs = window_signs(windows)
    note = "\n".join(
        _unknown(name, mean, error, unit)
        for name, sign, mean, error in zip(WINDOWS, signs, windows.mean, windows.error, strict=True)
        if sign == "unknown"
    )
    match signs:
        case ["positive", "negative"]:
            return "illusion", note
        case ["negative", "positive"]:
            return "reversed", note
        case ["zero", "zero"]:
            return "none", note
    if "positive" in signs:
        return "repulsion", note
    return "attraction" if "negative" in signs else "inconclusive", note


def is_measurable(curve: xr.Dataset) -> bool:
    return curve["verdict"].item() not in ("undecodable", "out of reach")


def has_effect(curve: xr.Dataset) -> bool:
    """Whether the near window has a significant bias."""
    return is_measurable(curve) and curve["window_sign"].sel(window="near").item() in SIGNED


def _unknown(window: str, mean: float, error: float, unit: str) -> str:
    if not np.isfinite(mean + error):
        low, high = WINDOWS[window]
        return f"The {window} window is unknown: it needs measurements at Δ from {low}° to {high}°."
    # An estimate three standard errors from zero, or from the negligible bound, would settle it.
    times = max(2, int(np.ceil((3 * error / max(abs(mean), NEGLIGIBLE - abs(mean))) ** 2)))
    return f"The {window} window is unknown; about {times} times as many {unit} should settle it."

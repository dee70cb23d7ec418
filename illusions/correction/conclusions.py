"""What a correction shows: whether the illusion went, and whether that cost anything."""

from typing import Any

import numpy as np
import xarray as xr

from illusions.correction.arms import ARMS, CONTROL, CORRECTED
from illusions.correction.edges import MEASURES
from illusions.estimates import t_test
from illusions.verdicts import SIGNED, is_measurable

REMOVED, WORSENING = 0.75, 1.0  # The least share of the bias to remove, and the most degrees of error to add.
NOTHING, FAILED, HIDDEN, GONE = "nothing to correct", "check failed", "hidden, not removed", "removed"
UNMEASURABLE = "not measurable"


def before_of(result: xr.Dataset) -> xr.Dataset:
    """The network as it was, under the variable names of an arm."""
    names = [str(name) for name in result.data_vars if str(name).startswith("before_")]
    return result[names].rename({name: name.removeprefix("before_") for name in names})


def conclude(result: xr.Dataset) -> dict[str, Any]:
    """The summary of a result of `correction`. Figures are means over seeds."""
    before = before_of(result)
    frozen = before.sel(decoder="frozen")
    summary: dict[str, Any] = {
        "outcome": NOTHING if is_measurable(frozen) else UNMEASURABLE,
        "verdict_before": frozen["verdict"].item(),
        "repulsion": {"before": _near(frozen), CORRECTED: None, CONTROL: None},
        "per_image_test": dict.fromkeys(("t", "df", "p")),
    }
    if "arm" not in result.dims:
        return summary

    def by_arm(start: float, values: xr.DataArray) -> dict[str, float]:
        return {"before": start} | {arm: float(values.sel(arm=arm).mean()) for arm in ARMS}

    near = result["window_bias"].sel(window="near")
    repulsion = by_arm(_near(frozen), near.sel(decoder="frozen"))
    errors = by_arm(float(frozen["decoding_error"]), result["decoding_error"].sel(decoder="frozen"))
    check = {
        "share_removed": 1
        - float(abs(near.sel(decoder="frozen", arm=CORRECTED) / repulsion["before"]).mean()),
        "error_added": errors[CORRECTED] - errors["before"],
    }
    fresh = result["window_sign"].sel(window="near", decoder="fresh", arm=CORRECTED).isin(SIGNED)
    if not (check["share_removed"] >= REMOVED and check["error_added"] <= WORSENING):
        outcome = FAILED
    else:
        outcome = HIDDEN if fresh.mean() >= 0.5 else GONE
    cost = result["f"].sel(arm=CONTROL) - result["f"].sel(arm=CORRECTED)
    preference = result["separation"].sel(arm=CONTROL) - result["separation"].sel(arm=CORRECTED)
    return summary | {
        "outcome": outcome,
        "repulsion": repulsion,
        "repulsion_fresh_decoder": by_arm(_near(before.sel(decoder="fresh")), near.sel(decoder="fresh")),
        "decoding_error": errors,
        "check": check | {"seeds": fresh.size, "seeds_with_fresh_bias": int(fresh.sum())},
        "weight_change": by_arm(0.0, result["weight_change"]),
        **{name: by_arm(float(before[name].mean()), result[name]) for name in ("ods", *MEASURES)},
        "per_image_test": _test(cost.mean("seed")),
        "across_seeds_test": _test(cost.mean("image")) if result.sizes["seed"] > 1 else None,
        "separation_test": _test(preference.mean("seed")),
    }


def _near(curve: xr.Dataset) -> float:
    return float(curve["window_bias"].sel(window="near"))


def _test(differences: xr.DataArray) -> dict[str, float]:
    values = differences.to_numpy()
    return t_test(values[np.isfinite(values)])

"""The tilt curve from psychometric fits."""

import numpy as np
import xarray as xr

from illusions.estimates import over_observers
from illusions.people.fits import CONFIDENCE, interval


def fold(fits: xr.Dataset) -> xr.Dataset:
    """Take half the difference in subjective vertical between +Δ and −Δ. Positive is repulsion.

    `bias`, `low`, `high` and `flag` are for each `observer` and `delta` above 0, and `bias_samples` are the
    bootstrap's draws. `group_bias` is the mean of the `group_size` observers who have an estimate.
    `group_low` and `group_high` are a t interval over them or, for one observer, that observer's interval.
    """
    signed = fits["delta"].to_numpy()
    deltas = np.unique(np.abs(signed[signed != 0]))
    if not np.isin(-signed[signed > 0], signed).any():
        raise ValueError(
            "A tilt curve needs the same surround on both sides of vertical, +Δ and −Δ. "
            f"These trials have delta {', '.join(f'{delta:g}' for delta in signed[:12])}."
        )
    plus, minus = (
        fits[["psv", "psv_samples", "flag"]]
        .reindex(delta=sign * deltas, fill_value={"flag": "no trials"})
        .assign_coords(delta=deltas)
        for sign in (1, -1)
    )
    bias = (plus["psv"] - minus["psv"]) / 2
    samples = (plus["psv_samples"] - minus["psv_samples"]) / 2
    low, high = (bias.copy(data=bound) for bound in interval(samples.to_numpy()))
    flag = plus["flag"].where(plus["psv"].isnull(), minus["flag"]).where(bias.isnull(), "").astype(str)

    size = bias.count("observer")
    estimate = over_observers(bias.to_numpy())
    group_low, group_high = (size.copy(data=bound) for bound in estimate.interval(CONFIDENCE))
    group = {
        "group_bias": size.copy(data=estimate.mean),
        "group_low": group_low.where(size != 1, low.sum("observer")),
        "group_high": group_high.where(size != 1, high.sum("observer")),
        "group_size": size,
    }
    each = {"bias": bias, "low": low, "high": high, "flag": flag, "bias_samples": samples}
    return xr.Dataset(each | group, attrs=fits.attrs)

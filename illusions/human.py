"""The human tilt illusion, and how close a curve comes to it."""

import numpy as np
import xarray as xr

SOURCE = "people (O'Toole & Wenderoth 1977)"


def published_curve() -> xr.Dataset:
    """Their Fig. 4, as digitised for Mély, Linsley & Serre 2018.

    The value at 90° should be zero by symmetry, so these carry about 0.5° of noise.
    """
    bias = [-0.18, 1.82, 2.68, 2.00, 0.49, -0.40, -0.32, -0.69, -0.58, -0.47]
    return xr.Dataset({"bias": ("delta", bias)}, {"delta": np.arange(0, 91, 10)}, {"source": SOURCE})


def compare(bias: xr.DataArray, human: xr.DataArray) -> dict[str, float]:
    """The gain (least-squares slope through the origin) and RMSE of a curve, at the people's Δs it spans."""
    bias = bias.dropna("delta")
    theirs = human.to_numpy()
    ours = np.interp(human["delta"], bias["delta"], bias, np.nan, np.nan) if bias.size else theirs * np.nan
    ours, theirs = ours[~np.isnan(ours)], theirs[~np.isnan(ours)]
    if not theirs.any():
        return {"gain": np.nan, "rmse": np.nan}
    return {"gain": ours @ theirs / (theirs @ theirs), "rmse": np.sqrt(np.mean((ours - theirs) ** 2))}

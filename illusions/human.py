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
    measured = bias.dropna("delta")
    spanned = human.sel(delta=slice(*measured["delta"][[0, -1]].to_numpy())) if measured.size else human[:0]
    theirs = spanned.to_numpy()
    if not theirs.any():
        return {"gain": np.nan, "rmse": np.nan}
    ours = np.interp(spanned["delta"], measured["delta"], measured)
    return {"gain": ours @ theirs / (theirs @ theirs), "rmse": np.sqrt(np.mean((ours - theirs) ** 2))}

"""Psychometric fits as tilt curves with verdicts, in the form that `tilt_curve` gives for models."""

from importlib.metadata import version
from pathlib import Path

import numpy as np
import xarray as xr

from illusions.curves import FORMAT, beside_people, curve_dataset
from illusions.estimates import Estimate, over_observers
from illusions.human import published_curve
from illusions.people.curve import fold
from illusions.people.fits import FLAGS
from illusions.people.record import MODEL, SIMULATED
from illusions.verdicts import WINDOWS, window_weights


def groups(fits: xr.Dataset) -> dict[str, list[str]]:
    """The observers who may be averaged: people, and apart from them the simulated. Never models."""
    names = fits["observer"].to_numpy().tolist()
    found = {
        "people": [name for name in names if not name.startswith((MODEL, SIMULATED))],
        "simulated observers": [name for name in names if name.startswith(SIMULATED)],
    }
    return {kind: members for kind, members in found.items() if members}


def own_curve(fits: xr.Dataset) -> xr.Dataset:
    """The mean curve of the people in `fits`, to pass to `tilt_curve` as `human`."""
    for kind, members in groups(fits).items():
        curve = _group(fold(fits.sel(observer=members)))[["bias", "low", "high"]].dropna(
            "delta", subset=["bias"]
        )
        if curve.sizes["delta"]:
            return curve.assign_attrs(source=f"your {kind} (n = {len(members)})")
    raise ValueError("These trials give no person's bias at any Δ. The psychometric command shows why.")


def tilt_result(fits: xr.Dataset) -> xr.Dataset:
    """A curve and verdict for each group of two or more and each observer, with the fits as `fit_…`."""
    curves = {
        f"all {len(members)} {kind}": _group(fold(fits.sel(observer=members)))
        for kind, members in groups(fits).items()
        if len(members) > 1
    }
    folded = fold(fits)
    curves |= {
        name: _observer(folded.sel(observer=name, drop=True)) for name in fits["observer"].to_numpy().tolist()
    }
    kept = fits.rename({name: f"fit_{name}" for name in [*fits.data_vars, "delta"]})
    result = beside_people(curves, published_curve()).assign(kept.data_vars)
    return result.assign_attrs(
        format=FORMAT,
        version=version("askew"),
        seed=fits.attrs["seed"],
        bootstrap_samples=fits.sizes["sample"],
    )


def load_fits(path: Path) -> xr.Dataset:
    """The fits kept in a saved `tilt_result`."""
    result = xr.load_dataset(path, engine="h5netcdf")
    if not (kept := [str(name) for name in result.data_vars if str(name).startswith("fit_")]):
        raise ValueError(f"{path} holds no psychometric fits. Give a result.nc that psychometric wrote.")
    return result[kept].rename({name: name.removeprefix("fit_") for name in [*kept, "fit_delta"]})


def _observer(folded: xr.Dataset) -> xr.Dataset:
    samples = _in_windows(folded["bias_samples"].transpose("sample", "delta"))
    windows = Estimate(_in_windows(folded["bias"]), samples.std(0, ddof=1), np.full(len(WINDOWS), np.inf))
    flags = dict.fromkeys(flag for flag in folded["flag"].to_numpy() if flag)
    notes = [
        f"No estimate at Δ = {_listed(folded['delta'][folded['flag'] == flag])}. {FLAGS[flag]}"
        for flag in flags
    ]
    return _curve(folded["bias"], folded["low"], folded["high"], windows, "trials", notes)


def _group(folded: xr.Dataset) -> xr.Dataset:
    windows = over_observers(_in_windows(folded["bias"].transpose("observer", "delta")))
    short = folded["delta"][folded["group_size"] < folded.sizes["observer"]]
    notes = [f"At Δ = {_listed(short)}, observers with no estimate are left out."] if short.size else []
    return _curve(
        folded["group_bias"], folded["group_low"], folded["group_high"], windows, "observers", notes
    )


def _curve(
    bias: xr.DataArray, low: xr.DataArray, high: xr.DataArray, windows: Estimate, unit: str, notes: list[str]
) -> xr.Dataset:
    curve = curve_dataset(
        bias["delta"].to_numpy(), bias.to_numpy(), (low.to_numpy(), high.to_numpy()), windows, unit=unit
    )
    return curve.assign(note="\n".join([*notes, curve["note"].item()]).strip())


def _in_windows(bias: xr.DataArray) -> np.ndarray:
    """The mean along the last axis, Δ, of the estimates in each window. NaN where there are none."""
    weights = window_weights(bias["delta"].to_numpy()).T
    total = bias.notnull().to_numpy() @ weights
    return bias.fillna(0).to_numpy() @ weights / np.where(total > 0, total, np.nan)


def _listed(deltas: xr.DataArray) -> str:
    return ", ".join(f"{delta:g}°" for delta in deltas.to_numpy())

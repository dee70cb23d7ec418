"""Tilt curves as labelled data.

A result holds one main curve a model. Each further family of curves (by control, layer, timestep or a
swept parameter) adds a dimension of that name, and the same variables with that name as a prefix.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from illusions.estimates import Estimate
from illusions.human import compare
from illusions.verdicts import WINDOW_LEVEL, WINDOWS, judge, window_signs

FORMAT = 1  # Of a result saved as NetCDF.
CONTROLS = HELD, UNTRAINED, SHUFFLED = "statistics held", "untrained", "shuffled labels"
IN_DEGREES = ("bias", "low", "high", "delta", "error", "rmse", "error_by_orientation", "orientation_bin")


def curve_dataset(
    deltas: np.ndarray,
    bias: np.ndarray,
    interval: tuple[np.ndarray, np.ndarray],
    windows: Estimate,
    decoding_error: float = 0.0,
    reached: bool = True,
    unit: str = "centres",
) -> xr.Dataset:
    """One curve with its 95% interval, its windows with their corrected intervals, and its verdict."""
    low, high = interval
    window_low, window_high = windows.interval(WINDOW_LEVEL)
    verdict, note = judge(windows, decoding_error, reached, unit)
    return xr.Dataset(
        {
            "bias": ("delta", bias),
            "low": ("delta", low),
            "high": ("delta", high),
            "window_bias": ("window", windows.mean),
            "window_low": ("window", window_low),
            "window_high": ("window", window_high),
            "window_sign": ("window", window_signs(windows)),
            "verdict": verdict,
            "note": note,
        },
        {"delta": deltas, "window": list(WINDOWS)},
    )


def stack(curves: Mapping[Any, xr.Dataset], dimension: str) -> xr.Dataset:
    """Join datasets along a new dimension. What one of them lacks is NaN, or empty if it is text."""
    merged = xr.merge(
        [each.expand_dims({dimension: [label]}) for label, each in _as_objects(curves).items()],
        join="outer",
        compat="no_conflicts",
    )
    for name, variable in merged.data_vars.items():
        if variable.dtype == object:
            merged[name] = variable.fillna("").astype(str)
        elif all(
            name in each and each[name].dtype == int and not each[name].dims for each in curves.values()
        ):
            merged[name] = variable.astype(int)
    order = {dimension: list(curves)} | {
        name: list(pd.unique(np.concatenate([each[name] for each in curves.values() if name in each.dims])))
        for name in ("window", "control", "layer")
        if name in merged.dims and name != dimension
    }
    return merged.sel(order)


def as_family(curves: Mapping[Any, xr.Dataset], name: str) -> xr.Dataset:
    stacked = stack(curves, name)
    return stacked.rename({variable: f"{name}_{variable}" for variable in stacked.data_vars})


def families(result: xr.Dataset) -> list[str]:
    """The dimensions along which `result` holds further curves."""
    return [str(name) for name in result.dims if f"{name}_verdict" in result]


def models_with(result: xr.Dataset, name: str) -> list[str]:
    """The models that have curves of the family `name`."""
    if name not in families(result):
        return []
    return result["model"][(result[f"{name}_verdict"] != "").any(name)].to_numpy().tolist()


def family(result: xr.Dataset, name: str, model: Hashable) -> xr.Dataset:
    """One model's curves of one family, under the variable names of a main curve."""
    variables = [str(key) for key, variable in result.data_vars.items() if name in variable.dims]
    curves = (
        result[variables].sel(model=model).rename({key: key.removeprefix(f"{name}_") for key in variables})
    )
    curves = curves.isel({name: (curves["verdict"] != "").to_numpy()})
    return curves.sortby("depth") if "depth" in curves else curves


def beside_people(curves: Mapping[str, xr.Dataset], human: xr.Dataset) -> xr.Dataset:
    """A result: each model's curves with their gain and RMSE against `human`, and that curve itself."""
    result = stack(
        {name: each.assign(compare(each["bias"], human["bias"])) for name, each in curves.items()}, "model"
    )
    people = human[[name for name in ("bias", "low", "high") if name in human]]
    result = result.merge(people.rename({name: f"human_{name}" for name in people.variables}))
    for name, variable in result.variables.items():
        if str(name).endswith(IN_DEGREES):
            variable.attrs["units"] = "degrees"
    result["bias"].attrs["long_name"] = "Bias; positive is repulsion"
    return result.assign_attrs(human_source=human.attrs.get("source", "people"))


def join_results(results: Sequence[xr.Dataset]) -> xr.Dataset:
    """One result from several, each of other models, measured in the same way."""
    human = [name for name in results[0].data_vars if "human_delta" in results[0][name].dims]
    curves = {
        model: each.drop_dims("human_delta").sel(model=model, drop=True)
        for each in results
        for model in each["model"].to_numpy().tolist()
    }
    return stack(curves, "model").merge(results[0][human]).assign_attrs(results[0].attrs)


def _as_objects(curves: Mapping[Any, xr.Dataset]) -> dict[Any, xr.Dataset]:
    """Text of a fixed width would be cut short when merged with longer text."""
    return {
        label: each.map(lambda variable: variable.astype(object) if variable.dtype.kind == "U" else variable)
        for label, each in curves.items()
    }

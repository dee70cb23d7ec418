"""A result of tilt curves in words and numbers: tables, remarks and the JSON summary."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import xarray as xr

from illusions.curves import HELD, families, family, models_with
from illusions.verdicts import WINDOWS

type Table = list[dict[str, str]]

SCALARS = ("verdict", "note", "decoding_error", "gain", "rmse", "share_remaining", "ods", "ois", "ap")
PROBED = ("layer_read", "read_as", "image_size", "weights_hash")


def verdict_table(result: xr.Dataset) -> Table:
    return [
        {"Model": model, **_row(curve), "Gain": _number(curve, "gain"), "RMSE (°)": _number(curve, "rmse")}
        | ({"ODS": f"{float(curve['ods']):.3f}"} if "ods" in curve else {})
        for model, curve in _along(result, "model").items()
    ]


def family_table(result: xr.Dataset, name: str) -> Table:
    return [
        {"Model": model, name.replace("_", " ").capitalize(): label, **_row(curve)}
        for model, curves in _members(result, name).items()
        for label, curve in curves.items()
    ]


def settings_table(result: xr.Dataset) -> Table:
    settings = {str(name): str(value) for name, value in result.attrs.items()}
    for model, curve in _along(result, "model").items() if PROBED[0] in result else ():
        layer, form, size, weights = (curve[key].item() for key in PROBED)
        settings[f"model {model}"] = f"layer {layer} ({form}), {size} px, weights {weights[:16]}"
    return [{"Setting": name, "Value": value} for name, value in settings.items()]


def remarks(result: xr.Dataset) -> list[str]:
    """What the table leaves unsaid. A remark that holds for several models is made once."""
    about = defaultdict(list)
    for model, curve in _along(result, "model").items():
        for note in curve["note"].item().splitlines():
            about[note].append(model)
        if np.isfinite(share := float(curve.get("share_remaining", np.nan))):
            held = family(result, "control", model).sel(control=HELD)
            text = f"With whole-image statistics held, {share:z.0%} of the near window's bias remains"
            about[f"{text} (verdict: {held['verdict'].item()})."].append(model)
    return [f"{', '.join(models)}: {note}" for note, models in about.items()]


def summary(result: xr.Dataset) -> dict[str, Any]:
    def entry(curve: xr.Dataset) -> dict[str, Any]:
        windows = {
            name: {key: window[f"window_{key}"].item() for key in ("bias", "low", "high", "sign")}
            for name, window in _along(curve, "window").items()
        }
        return {key: curve[key].item() for key in (*SCALARS, *PROBED) if key in curve} | windows

    content: dict[str, Any] = {
        "models": {name: entry(each) for name, each in _along(result, "model").items()}
    }
    for name in families(result):
        content[f"by_{name}"] = {
            model: {label: entry(curve) for label, curve in curves.items()}
            for model, curves in _members(result, name).items()
        }
    return content | {"settings": json.loads(json.dumps(result.attrs, default=lambda value: value.tolist()))}


def _along(curves: xr.Dataset, dimension: str) -> dict[str, xr.Dataset]:
    return {
        label if isinstance(label, str) else f"{label:g}": curves.isel({dimension: index})
        for index, label in enumerate(curves[dimension].to_numpy().tolist())
    }


def _members(result: xr.Dataset, name: str) -> dict[str, dict[str, xr.Dataset]]:
    return {model: _along(family(result, name, model), name) for model in models_with(result, name)}


def _row(curve: xr.Dataset) -> dict[str, str]:
    windows = {f"{name.capitalize()} (°)": _window(curve.sel(window=name)) for name in WINDOWS}
    error = {"Error (°)": f"{float(curve['decoding_error']):.1f}"} if "decoding_error" in curve else {}
    return {"Verdict": curve["verdict"].item(), **windows, **error}


def _window(window: xr.Dataset) -> str:
    bias, low, high = (float(window[f"window_{key}"]) for key in ("bias", "low", "high"))
    if window["verdict"] == "undecodable" or np.isnan(bias):
        return "–"
    return f"{bias:+z.2f} [{low:+z.2f}, {high:+z.2f}]"


def _number(curve: xr.Dataset, name: str) -> str:
    return "–" if curve["verdict"] == "undecodable" or curve[name].isnull() else f"{float(curve[name]):z.2f}"

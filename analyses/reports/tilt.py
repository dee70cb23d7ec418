"""The files and the table that present a result of tilt curves."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from analyses.cli import print_table
from analyses.figures.tilt import family_figure, layer_figure, line_figure, tilt_figure
from analyses.output import TILT_FILES, Output
from analyses.reports.page import Section, render_page
from illusions.curves import families, family, models_with
from illusions.verdicts import NEGLIGIBLE, WINDOW_LEVEL, WINDOWS

RULES = (
    "Positive bias is repulsion: the centre looks tilted away from the surround. The shaded windows, "
    + " and ".join(f"{name} ({low}–{high}°)" for name, (low, high) in WINDOWS.items())
    + f", are fixed in advance and have {WINDOW_LEVEL:.1%} intervals. A window is zero if it is shown to lie "
    f"within ±{NEGLIGIBLE}°. “Illusion” needs repulsion in the near one and attraction in the far one."
)
CONTROLS = (
    "With statistics held, every whole-image norm uses the mean and variance it had for the same stimulus at "
    "Δ = 0, so what remains comes from connections. “Untrained” is the same architecture with fresh weights. "
    "A decoder fitted to shuffled labels should be undecodable."
)
RECORDED = ("decoding_error", "gain", "rmse", "share_remaining", "layer_read", "image_size", "weights_hash")


def save_tilt(result: xr.Dataset, out: Output | Path | str, more: Sequence[Section] = ()) -> None:
    """Write the data, the figure and the report, which gains the sections in `more`."""
    if not isinstance(out, Output):
        out = Output(Path(out), "save_tilt", _summary(result), TILT_FILES)
    with out.writing("result.nc") as path:
        result.to_netcdf(path, engine="h5netcdf")
    table = result[["bias", "low", "high"]].to_dataframe(["model", "delta"]).dropna(subset="bias")
    out.write_table("curve.csv", table.round(4).reset_index())
    out.write_json("summary.json", _summary(result))
    figure = tilt_figure(result)
    for name in ("curve.png", "curve.pdf"):
        with out.writing(name) as path:
            figure.savefig(path)
    verdicts = Section("Verdicts", [*_remarks(result), RULES], figure, _verdict_table(result))
    out.write_text("report.html", render_page("The tilt illusion", [verdicts, *more, *_details(result)]))


def print_tilt(result: xr.Dataset, out: Output) -> None:
    table = _verdict_table(result)
    print_table(list(table[0]), [list(row.values()) for row in table])
    print(*_remarks(result), f"Wrote {', '.join(TILT_FILES)} in {out.folder}", sep="\n")


def _verdict_table(result: xr.Dataset) -> list[dict[str, str]]:
    rows = []
    for model in result["model"].to_numpy():
        curve = result.sel(model=model)
        fit = {"Gain": _number(curve, "gain"), "RMSE (°)": _number(curve, "rmse")}
        rows.append({"Model": model, **_row(curve), **fit})
    return rows


def _remarks(result: xr.Dataset) -> list[str]:
    """What the table leaves unsaid."""
    lines = []
    for model in result["model"].to_numpy():
        curve = result.sel(model=model)
        if note := curve["note"].item():
            lines.append(f"{model}: {note}")
        if np.isfinite(share := float(curve.get("share_remaining", np.nan))):
            held = family(result, "control", model).sel(control="statistics held")
            lines.append(
                f"{model}: with its whole-image statistics held, the near window is {_window(held, 'near')}, "
                f"{share:.0%} of what it was, and the verdict is “{held['verdict'].item()}”."
            )
    return lines


def _details(result: xr.Dataset) -> list[Section]:
    sections = []
    for name in families(result):
        heading = name.replace("_", " ")
        table = [
            {"Model": model, heading.capitalize(): _label(value), **_row(curve)}
            for model in models_with(result, name)
            for value, curve in _members(result, name, model).items()
        ]
        if name == "control":
            sections.append(Section("Controls", [CONTROLS], table=table))
        else:
            figure = layer_figure(result) if name == "layer" else family_figure(result, name)
            sections.append(Section(f"By {heading}", figure=figure, table=table))
    if "reach" in result:
        figure = line_figure(result["reach"], "Distance to the surround (px of 500)", "Relative change")
        text = "How much turning the surround by 45° changes the unit read; centres differ by about 1."
        sections.append(Section("Reach of the surround", [text], figure))
    if "error_by_orientation" in result:
        figure = line_figure(result["error_by_orientation"], "Orientation (°)", "Mean error (°)")
        sections.append(
            Section("Decoding", ["The error on single gratings that the decoder had not seen."], figure)
        )
    settings = [{"Setting": str(name), "Value": str(value)} for name, value in result.attrs.items()]
    for model in result["model"].to_numpy() if "weights_hash" in result else ():
        layer, size, weights = (result[key].sel(model=model).item() for key in RECORDED[-3:])
        settings.append({"Setting": model, "Value": f"layer {layer}, {size} px, weights {weights[:16]}"})
    return [*sections, Section("Settings", table=settings)]


def _members(result: xr.Dataset, name: str, model: str) -> dict[Any, xr.Dataset]:
    curves = family(result, name, model)
    return {value: curves.sel({name: value}) for value in curves[name].to_numpy()}


def _summary(result: xr.Dataset) -> dict[str, Any]:
    def entry(curve: xr.Dataset) -> dict[str, Any]:
        windows = {
            name: {
                key: curve[f"window_{key}"].sel(window=name).item() for key in ("bias", "low", "high", "sign")
            }
            for name in WINDOWS
        }
        scalars = {key: curve[key].item() for key in ("verdict", "note", *RECORDED) if key in curve}
        return scalars | windows

    models = {model: entry(result.sel(model=model)) for model in result["model"].to_numpy()}
    further = {
        name: {
            model: {_label(value): entry(curve) for value, curve in _members(result, name, model).items()}
            for model in models_with(result, name)
        }
        for name in families(result)
    }
    settings = json.loads(json.dumps(result.attrs, default=lambda value: value.tolist()))
    return {"models": models, **{f"by_{name}": each for name, each in further.items()}, "settings": settings}


def _row(curve: xr.Dataset) -> dict[str, str]:
    windows = {f"{name.capitalize()} (°)": _window(curve, name) for name in WINDOWS}
    error = {"Error (°)": f"{float(curve['decoding_error']):.1f}"} if "decoding_error" in curve else {}
    return {"Verdict": curve["verdict"].item(), **windows, **error}


def _window(curve: xr.Dataset, name: str) -> str:
    bias, low, high = (float(curve[f"window_{key}"].sel(window=name)) for key in ("bias", "low", "high"))
    if curve["verdict"] == "undecodable" or np.isnan(bias):
        return "–"
    return f"{bias:+z.2f} [{low:+z.2f}, {high:+z.2f}]"


def _number(curve: xr.Dataset, name: str) -> str:
    return "–" if curve["verdict"] == "undecodable" or curve[name].isnull() else f"{float(curve[name]):z.2f}"


def _label(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"

"""Tilt curves: one panel a model, beside the human points."""

import math
import textwrap
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from analyses.figures.style import COLOURS, new_figure
from illusions.curves import CONTROLS, family, models_with
from illusions.verdicts import WINDOWS
from stimuli.gratings import Grating, render

DELTA_LABEL = "Surround − centre, Δ (°)"
BIAS_LABEL = "Bias (°)"
EXAMPLES = (20, 70)
COLUMNS, PANEL = 4, (2.1, 2.5)
MAX_PANELS = 24  # Further models are in the tables and the data only.
DASHES = ("--", ":", "-.")


def tilt_figure(result: xr.Dataset) -> Figure:
    """Example stimuli, then each model's curve with its 95% band and its controls."""
    models = list(result["model"].to_numpy()[:MAX_PANELS])
    width, height = _size(len(models))
    figure = new_figure(width + 1.1, height + (0.3 if len(models) > 2 else 0.6))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.1, width])[0]
    for axes, delta in zip(left.subplots(len(EXAMPLES)), EXAMPLES, strict=True):
        axes.imshow(render(Grating(240, 45, 0, delta=delta), 300), cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"Δ = {delta}°")
        axes.set_axis_off()
    panels = curve_panels(right, models)
    for model, axes in zip(models, panels, strict=True):
        curve = result.sel(model=model)
        _people(axes, result)
        axes.set_title(f"{axes.get_title()}\n{curve['verdict'].item()}")
        draw_curve(axes, curve, COLOURS[0], "measured, 95% interval")
        if model in models_with(result, "control"):
            controls = family(result, "control", model)
            for name in controls["control"].to_numpy():
                index = CONTROLS.index(name)
                draw_curve(axes, controls.sel(control=name), COLOURS[1 + index], name, DASHES[index])
    label_signs(panels)
    entries = _legend_entries(panels)
    figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=min(len(models) + 1, 4),
        fontsize=8,
    )
    return figure


def overlay_figure(result: xr.Dataset, models: Sequence[str]) -> Figure:
    """Several main curves on one pair of axes."""
    figure = new_figure(6.5, 3)
    [axes] = curve_panels(figure, [""])
    _people(axes, result)
    for index, model in enumerate(models):
        dashes = ("-", *DASHES)[index % 4]
        draw_curve(axes, result.sel(model=model), COLOURS[index % len(COLOURS)], _title(model), dashes)
    label_signs([axes])
    figure.legend(loc="outside right center")
    return figure


def family_figure(result: xr.Dataset, name: str) -> Figure:
    """A curve for each timestep, or each value of a swept parameter."""
    models = models_with(result, name)
    width, height = _size(len(models))
    figure = new_figure(width + 1.3, height)
    panels, values = curve_panels(figure, models), result[name].to_numpy()
    colours = dict(zip(values, colormaps["viridis"](np.linspace(0, 0.85, len(values))), strict=True))
    for model, axes in zip(models, panels, strict=True):
        _people(axes, result)
        curves = family(result, name, model)
        for value in curves[name].to_numpy():
            draw_curve(axes, curves.sel({name: value}), colours[value], f"{value:g}")
    label_signs(panels)
    lines = _legend_entries(panels)
    source = result.attrs["human_source"]
    lines[textwrap.fill(source, 14)] = lines.pop(source)
    figure.legend(lines.values(), lines.keys(), loc="outside right center", title=name.replace("_", "\n"))
    return figure


def layer_figure(result: xr.Dataset) -> Figure:
    """Bias by layer and Δ. The row of an undecodable layer is grey."""
    curves = {model: family(result, "layer", model) for model in models_with(result, "layer")}
    biases = {model: each["bias"].where(each["verdict"] != "undecodable") for model, each in curves.items()}
    limit = max(1.0, *(float(abs(bias).fillna(0).max()) for bias in biases.values()))
    rows = [len(bias) for bias in biases.values()]
    figure = new_figure(6.5, 0.6 + sum(0.55 + 0.2 * count for count in rows))
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=rows)[:, 0]
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")
    for (model, bias), axes in zip(biases.items(), panels, strict=True):
        mesh = axes.pcolormesh(
            bias["delta"], np.arange(len(bias)), bias, cmap=colours, vmin=-limit, vmax=limit
        )
        axes.set(title=model, xticks=bias["delta"], ylim=(len(bias) - 0.5, -0.5))
        axes.set_yticks(range(len(bias)), bias["layer"].to_numpy())
        verdicts = axes.secondary_yaxis("right")
        verdicts.set_yticks(range(len(bias)), curves[model]["verdict"].to_numpy())
    panels[-1].set_xlabel(DELTA_LABEL)
    figure.colorbar(mesh, ax=panels, label=f"← attraction     {BIAS_LABEL}     repulsion →", aspect=30)
    return figure


def line_figure(values: xr.DataArray, xlabel: str, ylabel: str) -> Figure:
    """A line a model, for a measure that starts at zero."""
    figure = new_figure(6.5, 2.5)
    axes = figure.subplots()
    lines = [
        axes.plot(
            row[row.dims[0]], row, color=COLOURS[index % len(COLOURS)], marker="osD^v"[index % 5], ms=3
        )[0]
        for index, row in enumerate(values)
    ]
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, None))
    figure.legend(lines, map(_title, values["model"].to_numpy()), loc="outside right upper")
    return figure


def _size(count: int) -> tuple[float, float]:
    return PANEL[0] * min(count, COLUMNS) + (1.2 if count == 1 else 0.4), PANEL[1] * math.ceil(
        count / COLUMNS
    )


def _title(model: str) -> str:
    return textwrap.fill(model if len(model) <= 52 else f"…{model[-51:]}", 26)


def curve_panels(figure: FigureBase, models: Sequence[str]) -> list[Axes]:
    columns = min(len(models), COLUMNS)
    grid = figure.subplots(math.ceil(len(models) / columns), columns, sharey=True, squeeze=False)
    for axes in grid.flat[len(models) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(BIAS_LABEL)
    for model, axes in zip(models, grid.flat, strict=False):
        axes.set(title=_title(model), xlabel=DELTA_LABEL, xlim=(-3, 93), xticks=range(0, 91, 30))
        for low, high in WINDOWS.values():
            axes.axvspan(low, high, color="0.95", linewidth=0, zorder=0)
        axes.axhline(0, color="0.5", linewidth=0.7)
    return list(grid.flat[: len(models)])


def _people(axes: Axes, result: xr.Dataset) -> None:
    """The human points."""
    delta, source = result["human_delta"], result.attrs["human_source"]
    axes.plot(delta, result["human_bias"], "o", color="black", ms=3, zorder=3, label=source)
    if "human_low" in result:
        axes.vlines(delta, result["human_low"], result["human_high"], color="black", linewidth=0.7)


def draw_curve(axes: Axes, curve: xr.Dataset, colour: str, label: str, dashes: str = "-") -> None:
    if curve["verdict"] != "undecodable":  # Its bias is noise, and would set the scale.
        curve = curve[["bias", "low", "high"]].dropna("delta", subset=["bias"])
        sparse = curve.sizes["delta"] < 10
        interval = axes.vlines if sparse else partial(axes.fill_between, linewidth=0)
        interval(curve["delta"], curve["low"], curve["high"], color=colour, alpha=0.6 if sparse else 0.2)
        marker = "." if sparse else ""
        axes.plot(curve["delta"], curve["bias"], color=colour, linestyle=dashes, marker=marker, label=label)


def _legend_entries(panels: Sequence[Axes]) -> dict[str, Artist]:
    return {str(line.get_label()): line for axes in panels for line in axes.get_legend_handles_labels()[0]}


def label_signs(panels: Sequence[Axes]) -> None:
    low, high = panels[0].get_ylim()
    margin = 0.1 * (high - low)
    panels[0].set_ylim(low - margin, high + margin)
    for axes in panels:
        for text, y, side in (("↑ repulsion", 0.99, "top"), ("↓ attraction", 0.01, "bottom")):
            axes.text(0.99, y, text, transform=axes.transAxes, ha="right", va=side, color="0.3", fontsize=8)

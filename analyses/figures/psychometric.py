"""Psychometric functions, with the answers they were fitted to."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure
from illusions.people.likelihood import p_clockwise
from illusions.people.procedures import CW, MISSED

COLUMNS = 5
POINTS = 12  # The most points drawn for one function. Further tilts are pooled with their neighbours.


def fits_figure(trials: pd.DataFrame, fits: xr.Dataset) -> Figure:
    """One observer: a panel for each |Δ|, with the answers and the fit at +Δ and at −Δ."""
    answered = trials[trials["response"] != MISSED].assign(clockwise=lambda rows: rows["response"] == CW)
    sizes = np.unique(trials["delta"].abs())
    columns, rows = min(len(sizes), COLUMNS), math.ceil(len(sizes) / COLUMNS)
    figure = new_figure(1.8 * columns + 1.6, 2 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes in grid.flat[len(sizes) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set(ylabel="Share called clockwise", ylim=(-0.05, 1.05))
    lines = {}
    for size, axes in zip(sizes, grid.flat, strict=False):
        axes.set(title=f"Δ = {size:g}°", xlabel="Centre's tilt (°)")
        axes.axvline(0, color="0.7", linewidth=0.7)
        for delta, shown in answered[answered["delta"].abs() == size].groupby("delta"):
            label, colour, marker = ("−Δ", COLOURS[1], "s") if delta < 0 else ("+Δ", COLOURS[0], "o")
            level = shown["orientation"].rank(method="dense") - 1
            pooled = shown.groupby(level * POINTS // max(level.max() + 1, POINTS))
            points = pooled[["orientation", "clockwise"]].mean()
            area = 24 * pooled.size() / pooled.size().max()
            lines[label] = axes.scatter(*points.T.to_numpy(), area, color=colour, marker=marker, linewidth=0)
            fit = fits.sel(delta=delta)
            tilts = np.linspace(shown["orientation"].min(), shown["orientation"].max(), 200)
            psv, threshold, lapse = (fit[name].item() for name in ("psv", "threshold", "lapse"))
            # A fit too steep to have a threshold is drawn as a step.
            axes.plot(
                tilts, p_clockwise(tilts, psv, np.fmax(threshold, 1e-3), lapse), color=colour, linewidth=1
            )
            axes.hlines(0.5, fit["psv_low"], fit["psv_high"], color=colour, linewidth=3, alpha=0.6)
    figure.legend(lines.values(), lines.keys(), loc="outside right center", title="Surround")
    return figure

"""ODS across the runs of a sweep."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure


def lesion_figure(ods: xr.DataArray, intact: xr.DataArray) -> Figure:
    """Each model's ODS, over the range of the intact seeds."""
    figure = new_figure(5.5, 1.0 + 0.24 * len(ods))
    axes = figure.subplots()
    axes.axvspan(float(intact.min()), float(intact.max()), color="0.88", label="range of the intact seeds")
    axes.plot(ods, range(len(ods)), "o", color=COLOURS[0])
    axes.set_yticks(range(len(ods)), ods["model"].to_numpy())
    axes.set(xlabel="ODS", ylim=(len(ods) - 0.5, -0.5))
    axes.grid(axis="y", color="0.93")
    figure.legend(loc="outside upper right")
    return figure


def efficiency_figure(ods: xr.DataArray) -> Figure:
    """The mean over seeds as a line, and each seed as a point."""
    figure = new_figure(4.5, 3.3)
    axes = figure.subplots()
    percent, lines = 100 * ods["share"].to_numpy(), []
    for index, runs in enumerate(ods.transpose("model", "share", "seed")):
        colour, marker = COLOURS[index % len(COLOURS)], "osD^v"[index % 5]
        lines += axes.plot(percent, runs.mean("seed"), color=colour, marker=marker, markersize=4)
        axes.plot(
            np.tile(percent, (runs.sizes["seed"], 1)).T, runs, marker, color=colour, alpha=0.4, markersize=3
        )
    axes.set(xscale="log", xlabel="Training images (% of all)", ylabel="ODS")
    axes.set_xticks(percent, [f"{each:g}" for each in percent])
    axes.minorticks_off()
    names = [textwrap.fill(name, 26) for name in ods["model"].to_numpy().tolist()]
    figure.legend(lines, names, loc="outside lower center", ncols=2)
    return figure

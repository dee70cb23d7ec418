"""Loss over training."""

import pandas as pd
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure


def learning_curve(log: pd.DataFrame, kept_step: int) -> Figure:
    figure = new_figure(4.5, 3)
    axes = figure.subplots()
    for name, colour, marker in zip(("training", "validation"), COLOURS, "os", strict=False):
        axes.plot(log["step"], log[f"{name}_loss"], color=colour, marker=marker, markersize=3, label=name)
    axes.axvline(kept_step, color="0.5", linestyle=":", label="weights kept")
    axes.set(xlabel="Step", ylabel="Loss per pixel")
    axes.legend()
    return figure

"""A precision–recall curve over lines of equal F."""

import numpy as np
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure


def plot_precision_recall(
    recall: np.ndarray,
    precision: np.ndarray,
    best: tuple[float, float],
    label: str,
    title: str,
    others: tuple[np.ndarray, np.ndarray] | None = None,
) -> Figure:
    """Draw the curve, and mark `best`, a (recall, precision) that `label` describes.

    `others` are the recalls and precisions of the settings tried on validation data.
    """
    figure = new_figure(4, 4.3)
    axes = figure.subplots()
    for f in np.arange(1, 10) / 10:
        recalls = np.geomspace(f / (2 - f), 1, 100)
        precisions = f * recalls / (2 * recalls - f)
        axes.plot(recalls, precisions, color="0.87", linewidth=0.6)
        axes.text(1.01, precisions[-1], f"F = {f:g}", color="0.45", fontsize=7, va="center")
    if others:
        points = np.unique(np.reshape(others, (2, -1)), axis=1)
        axes.plot(*points, ".", color="0.6", markersize=2, label="settings tried on validation data")
    defined = precision > 0  # A threshold that leaves no pixels has no precision.
    axes.plot(recall[defined], precision[defined], color=COLOURS[0], clip_on=False)
    axes.plot(*best, "o", color=COLOURS[1], clip_on=False, label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision", title=title, aspect="equal")
    figure.legend(loc="outside lower center")
    return figure

"""A γ-Net's prediction at each timestep, and how it settles (Linsley et al. 2020, Figs. 2c and S5)."""

import math

import numpy as np
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure

COLUMNS = 5


def timecourse_figure(photo: np.ndarray, maps: np.ndarray) -> Figure:
    rows = math.ceil((len(maps) + 2) / COLUMNS)
    aspect = np.clip(photo.shape[0] / photo.shape[1], 0.65, 1.5)
    figure = new_figure(2.2 * COLUMNS, rows * (2.1 * aspect + 0.4))
    *panels, last = figure.subplots(rows, COLUMNS).flat
    for axes in panels:
        axes.set_axis_off()
    panels[0].imshow(photo)
    for timestep, (contours, axes) in enumerate(zip(maps, panels[1:], strict=False), 1):
        axes.imshow(contours, cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"Timestep {timestep}")
    change = np.sqrt(np.square(np.diff(maps, axis=0)).mean((1, 2)))
    last.plot(range(2, len(maps) + 1), change, color=COLOURS[0], marker="o", markersize=3)
    last.set(title="RMS change in probability", xlabel="Timestep", ylim=(0, None))
    last.locator_params("x", integer=True)
    return figure

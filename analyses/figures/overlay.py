"""Detected synapses over the sections that hold the most of them."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure
from networks.volumes.reading import Volume

PANELS, SIDE = 2, 1024  # Larger sections are thinned to about this many pixels a side.


def overlay_figure(images: Volume, probabilities: Volume, synapses: pd.DataFrame, threshold: float) -> Figure:
    middles = synapses["section"].round().astype(int) - images.first
    shown = np.sort(np.argsort(-np.bincount(middles, minlength=len(images)), kind="stable")[:PANELS])
    figure = new_figure(5 * len(shown), 5.4)
    (height, width), step = images.plane, math.ceil(max(images.plane) / SIDE)
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    for z, axes in zip(shown, figure.subplots(1, len(shown), squeeze=False)[0], strict=True):
        axes.imshow(images[z][::step, ::step], cmap="gray", extent=extent)
        above = np.where(probabilities[z][::step, ::step] >= threshold, 1.0, np.nan)
        axes.imshow(
            above, cmap=ListedColormap([COLOURS[4]]), alpha=0.55, extent=extent, interpolation="nearest"
        )
        here = synapses[middles == z]
        axes.plot(
            here["column"], here["row"], "o", color=COLOURS[5], fillstyle="none", markersize=22, mew=1.5
        )
        axes.set(title=f"Section {images.first + z}", xlabel="Column (px)", ylabel="Row (px)")
    figure.suptitle(
        f"Shaded: probability of {threshold:g} or more. Ringed: a synapse is centred here.", size=9
    )
    return figure

"""The report of psychometric fits: the tilt report, with the functions behind each curve."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from analyses.figures.psychometric import fits_figure
from analyses.figures.tilt import MAX_PANELS, overlay_figure
from analyses.output import Output
from analyses.reports.page import Section
from analyses.reports.tilt import save_tilt
from illusions.people.results import groups, tilt_result


def save_psychometric(trials: pd.DataFrame, fits: xr.Dataset, out: Output | Path | str) -> xr.Dataset:
    """Write the files of `save_tilt`, and return the result that they hold."""
    result = tilt_result(fits)
    pooled = {name for members in groups(fits).values() if len(members) > 1 for name in members}
    apart = [name for name in result["model"].to_numpy() if name not in pooled][:MAX_PANELS]
    sections = [Section("Together", figure=overlay_figure(result, apart))] if len(apart) > 1 else []
    if notes := trials.attrs.get("notes"):
        sections.append(Section("Reading the trials", notes))
    for index, (observer, own) in enumerate(trials.groupby("observer")):
        fit = fits.sel(observer=observer)
        figure = fits_figure(own, fit) if index < MAX_PANELS else None
        table = [_row(fit.sel(delta=delta)) for delta in np.unique(own["delta"])]
        sections.append(Section(f"Fits: {observer}", figure=figure, table=table))
    save_tilt(result, out, sections)
    return result


def _row(fit: xr.Dataset) -> dict[str, str]:
    def estimate(name: str) -> str:
        value, low, high = (fit[name + end].item() for end in ("", "_low", "_high"))
        return "–" if np.isnan(value) else f"{value:z.2f} [{low:z.2f}, {high:z.2f}]"

    return {
        "Surround (°)": f"{fit['delta'].item():+g}",
        "Subjective vertical (°)": estimate("psv"),
        "Threshold (°)": estimate("threshold"),
        "Lapse rate": "–" if fit["lapse"].isnull() else f"{fit['lapse'].item():.3f}",
        **{name.capitalize(): str(fit[name].item()) for name in ("answered", "missed", "flag")},
    }

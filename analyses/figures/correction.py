"""The figures of a correction: curves, training, scores by image, and maps."""

import xarray as xr
from matplotlib.figure import Figure

from analyses.figures.style import COLOURS, new_figure
from analyses.figures.tilt import curve_panels, draw_curve, label_signs
from illusions.correction.arms import CONTROL, CORRECTED
from illusions.correction.conclusions import before_of

STYLES = {CORRECTED: (COLOURS[1], "-"), CONTROL: (COLOURS[0], "--")}


def curves_figure(result: xr.Dataset) -> Figure:
    """With several seeds, the curves and the ends of their bands are means."""
    figure = new_figure(6.5, 3)
    decoders = result["decoder"].to_numpy()
    panels = curve_panels(figure, [f"{name} decoder" for name in decoders])
    for decoder, axes in zip(decoders, panels, strict=True):
        draw_curve(axes, before_of(result).sel(decoder=decoder), "0.25", "before", ":")
        for arm, (colour, dashes) in STYLES.items() if "arm" in result.dims else ():
            curve = result[["bias", "low", "high"]].sel(decoder=decoder, arm=arm).mean("seed")
            draw_curve(axes, curve.assign(verdict=""), colour, arm, dashes)
    label_signs(panels)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def training_figure(result: xr.Dataset) -> Figure:
    figure = new_figure(6.5, 2.6)
    loss, ods = figure.subplots(1, 2)
    steps, start = result["step"].to_numpy(), float(result["before_watched_ods"])
    for arm, (colour, dashes) in STYLES.items():
        for number, seed in enumerate(result["seed"]):
            run, style = result.sel(arm=arm, seed=seed), {"color": colour, "linestyle": dashes, "marker": "."}
            loss.plot(steps, run["loss"], label=None if number else arm, **style)
            ods.plot([0, *steps], [start, *run["watched_ods"].to_numpy()], **style)
    loss.set(xlabel="Step", ylabel="Loss since the last point", xlim=(0, None), ylim=(0, None))
    ods.set(xlabel="Step", ylabel="ODS on validation images")
    figure.legend(loc="outside right center")
    return figure


def per_image_figure(result: xr.Dataset) -> Figure:
    figure = new_figure(6.5, 3.2)
    titles = {"f": "F of each image", "separation": "Contours against other gradients (AUC)"}
    for (name, title), axes in zip(titles.items(), figure.subplots(1, 2), strict=True):
        values = result[name].mean("seed")
        axes.axline((0.5, 0.5), slope=1, color="0.6", linewidth=0.7)
        axes.plot(values.sel(arm=CONTROL), values.sel(arm=CORRECTED), ".", color=COLOURS[0], markersize=4)
        axes.set(title=title, xlabel="Control", ylabel="Corrected", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return figure


def maps_figure(result: xr.Dataset) -> Figure:
    figure = new_figure(8.5, 0.3 + 1.55 * result.sizes["example"])
    grid = figure.subplots(result.sizes["example"], 5, squeeze=False)
    for number, row in enumerate(grid):
        example = result.isel(example=number)
        control, corrected = (example["map"].sel(arm=arm) / 255 for arm in (CONTROL, CORRECTED))
        row[0].imshow(example["photo"].astype(int))
        for axes, strengths in zip(row[1:], (example["before_map"] / 255, control, corrected), strict=False):
            axes.imshow(strengths, cmap="gray", vmin=0, vmax=1)
        difference = row[4].imshow(corrected - control, cmap="RdBu_r", vmin=-0.5, vmax=0.5)
        for axes in row:
            axes.set_axis_off()
    for axes, title in zip(
        grid[0], ("Photo", "Before", "Control", "Corrected", "Corrected − control"), strict=True
    ):
        axes.set_title(title)
    figure.colorbar(difference, ax=grid[:, 4], label="Difference in probability", aspect=40)
    return figure

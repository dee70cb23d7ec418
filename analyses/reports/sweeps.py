"""The files and the printouts of the two sweeps: lesions and sample efficiency."""

import numpy as np
import xarray as xr

from analyses.cli import print_rows
from analyses.figures.sweeps import efficiency_figure, lesion_figure
from analyses.output import Output
from analyses.reports.page import Section, render_page, settings_section
from analyses.reports.tilt import print_tilt, save_tilt
from illusions.lesions import INTACT


def save_lesions(result: xr.Dataset, output: Output) -> None:
    intact = result.sel(model=result["model"].str.startswith(INTACT))
    text = [_budget(result, intact["minutes"], "The intact network")]
    text.append(f"The intact seeds' ODS runs from {intact['ods'].min():.3f} to {intact['ods'].max():.3f}.")
    if diverged := result.attrs["diverged"]:
        text.append(f"Training diverged, and so there is no result, for: {diverged}.")
    figure = lesion_figure(result["ods"], intact["ods"])
    output.write_figure(figure, "ods.png")
    save_tilt(result, output, [Section("Contours", text, figure)], "Lesions of the γ-Net")
    print(*text, sep="\n")
    print_tilt(result, output)


def save_efficiency(result: xr.Dataset, output: Output) -> None:
    ods, table, models = result["ods"], [], {}
    for model in result["model"].to_numpy().tolist():
        runs = {
            f"{100 * share:g}%": ods.sel(model=model, share=share).to_numpy()
            for share in ods["share"].to_numpy()
        }
        table.append({"Model": model} | {f"ODS at {share}": _spread(each) for share, each in runs.items()})
        models[model] = {share: {"ods": each.mean(), "seeds": each.tolist()} for share, each in runs.items()}
    text = [
        _budget(result, result["minutes"].isel(model=0).max(), f"The longest run of {next(iter(models))}"),
        "There is no augmentation. A run stops once its validation loss stops falling, and keeps its best "
        "weights. With several seeds, a cell gives their mean and range.",
    ]
    figure = efficiency_figure(ods)
    output.write_result(result)
    output.write_json("summary.json", {"models": models, "settings": result.attrs})
    output.write_figure(figure, "ods.png", "ods.pdf")
    sections = [Section("ODS by training images", text, figure, table), settings_section(result)]
    output.write_text("report.html", render_page("Sample efficiency", sections))
    print_rows(table)
    print(text[0], f"Results are in {output.folder}", sep="\n")


def _budget(result: xr.Dataset, minutes: xr.DataArray, who: str) -> str:
    steps, images = result.attrs["steps"], result.attrs["test_images"]
    return (
        f"Runs have {steps:,} steps and {images} test images. {who} trained for {minutes.mean():.1f} minutes."
    )


def _spread(values: np.ndarray) -> str:
    if np.isnan(values).any():
        return "diverged"
    return f"{values.mean():.3f}" + (f" [{values.min():.3f}, {values.max():.3f}]" if len(values) > 1 else "")

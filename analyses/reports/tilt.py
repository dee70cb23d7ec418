"""The files and the printout that present a result of tilt curves."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from analyses.cli import print_rows
from analyses.figures.tilt import family_figure, layer_figure, line_figure, tilt_figure
from analyses.output import TILT_FILES, Output
from analyses.reports.page import Section, render_page
from analyses.reports.tilt_tables import family_table, remarks, settings_table, summary, verdict_table
from illusions.curves import families
from illusions.verdicts import NEGLIGIBLE, WINDOW_LEVEL, WINDOWS

RULES = (
    "Positive bias is repulsion: the centre looks tilted away from the surround. The shaded windows, "
    + " and ".join(f"{name} ({low}–{high}°)" for name, (low, high) in WINDOWS.items())
    + f", are fixed in advance and have {WINDOW_LEVEL:.1%} intervals. A window is zero if it is shown to lie "
    f"within ±{NEGLIGIBLE}°. “Illusion” needs repulsion in the near one and attraction in the far one."
)
CONTROLS = (
    "With statistics held, each of torch's whole-image norms uses the mean and variance it had for the same "
    "centre at Δ = 0. What remains comes from connections, or from hand-written norms. "
    "“Untrained” is the same architecture with fresh weights. "
    "A decoder fitted to shuffled labels should be undecodable."
)
REACH = "How much turning the surround by 45° changes the units read. Different centres differ by about 1."
DECODING = "The error on single gratings that the decoder had not seen."


def save_tilt(
    result: xr.Dataset,
    out: Output | Path | str,
    more: Sequence[Section] = (),
    title: str = "The tilt illusion",
    overwrite: bool = False,
) -> None:
    """Write the data, the figure and the report, which gains the sections in `more`."""
    content = summary(result)
    if not isinstance(out, Output):
        out = Output(Path(out), "save_tilt", content, TILT_FILES, overwrite)
    out.write_result(result)
    table = result[["bias", "low", "high"]].to_dataframe(["model", "delta"]).dropna(subset="bias")
    out.write_table("curve.csv", table.round(4).reset_index())
    out.write_json("summary.json", content)
    out.write_figure(tilt_figure(result), "curve.png", "curve.pdf")
    verdicts = Section("Verdicts", [*remarks(result), RULES], out.folder / "curve.png", verdict_table(result))
    out.write_text("report.html", render_page(title, [verdicts, *more, *_details(result)]))


def print_tilt(result: xr.Dataset, out: Output) -> None:
    for table in [verdict_table(result), *(family_table(result, name) for name in families(result))]:
        print_rows(table)
    for row in settings_table(result)[len(result.attrs) :]:
        print(f"Read {row['Setting']} at {row['Value']}.")
    print(*remarks(result), f"Wrote {', '.join(TILT_FILES)} in {out.folder}", sep="\n")


def _details(result: xr.Dataset) -> list[Section]:
    sections = []
    for name in families(result):
        table = family_table(result, name)
        if name == "control":
            sections.append(Section("Controls", [CONTROLS], table=table))
        else:
            figure = layer_figure(result) if name == "layer" else family_figure(result, name)
            sections.append(Section(f"By {name.replace('_', ' ')}", figure=figure, table=table))
    if "reach" in result:
        figure = line_figure(result["reach"], "Distance to the surround (px of 500)", "Relative change")
        sections.append(Section("Reach of the surround", [REACH], figure))
    if "error_by_orientation" in result:
        figure = line_figure(result["error_by_orientation"], "Orientation (°)", "Mean error (°)")
        sections.append(Section("Decoding", [DECODING], figure))
    return [*sections, Section("Settings", table=settings_table(result))]

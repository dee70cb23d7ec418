"""Draw gratings as PNGs, with a table of their parameters."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from analyses.cli import Out, Overwrite, Seed, option, progress_bars, run
from analyses.output import Output

if TYPE_CHECKING:
    from stimuli.conditions import Condition
    from stimuli.monitor import Monitor

TABLE = "stimuli.csv"
MAX_TOTAL_PIXELS = 25 * 10**9


def main(
    source: Annotated[
        str, typer.Argument(help="train (single gratings), test (centre and surround), or a CSV file.")
    ],
    count: Annotated[int | None, option("Images to sample, at most 100,000.", "100")] = None,
    seed: Seed = 0,
    size: Annotated[int | None, typer.Option(min=1, help="Image side, to 4096.", show_default="500")] = None,
    radius: Annotated[float | None, option("Outer radius; a centre has half.", "80 to 240")] = None,
    wavelength: Annotated[float | None, option("Length of a cycle.", "30 to 90")] = None,
    orientation: Annotated[float | None, option("Degrees clockwise from vertical.", "-90 to 90")] = None,
    phase: Annotated[float | None, option("Degrees.", "0 to 360")] = None,
    delta: Annotated[float | None, option("Surround minus centre, degrees.", "-90 to 90")] = None,
    surround_phase: Annotated[float | None, option("Degrees.", "0 to 360")] = None,
    contrast: Annotated[float | None, option("From 0 to 1.", "1")] = None,
    surround_contrast: Annotated[float | None, option("From 0 to 1.", "the centre's")] = None,
    surround_wavelength: Annotated[float | None, option("Length of a cycle.", "the centre's")] = None,
    gap: Annotated[float | None, option("Width of a grey ring around the centre.", "0")] = None,
    edge: Annotated[float | None, option("Width of soft edges.", "0, hard")] = None,
    units: Annotated[
        Literal["px", "deg"], option("Of lengths: pixels of the 500 px canvas, or visual degrees.", True)
    ] = "px",
    monitor_width: Annotated[float | None, option("For degrees: width of the picture, cm.")] = None,
    distance: Annotated[float | None, option("For degrees: eye to screen, cm.")] = None,
    monitor_pixels: Annotated[int | None, option("For degrees: pixels across the screen.")] = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw gratings as PNGs, with a table of their parameters.

    A parameter given as an option holds for every image. The rest are sampled as in Appendix C of
    Linsley et al. 2020, or read from the table's columns of the same names.

    \b
    Examples:
      python -m analyses.make_stimuli test --count 20 --seed 1 --gap 10
      python -m analyses.make_stimuli conditions.csv --out images
    """
    options = dict(locals())
    from stimuli.conditions import COLUMNS, read_conditions

    fixed = {name: options[name] for name in COLUMNS if options.get(name) is not None}
    monitor = _monitor(units, monitor_width, distance, monitor_pixels)
    if source in ("train", "test"):
        conditions = _sample(source, 100 if count is None else count, seed, fixed, monitor)
    elif not Path(source).exists():
        raise FileNotFoundError(f"'{source}' is not train, test or a file. Give one of those.")
    elif count is not None:
        raise ValueError("--count is for train and test. A table gives one image a row.")
    else:
        conditions = read_conditions(source, fixed, monitor)
    _write(conditions, out, overwrite)


def _monitor(units: str, width: float | None, distance: float | None, pixels: int | None) -> "Monitor | None":
    from stimuli.monitor import Monitor

    if units == "px" and width is distance is pixels is None:
        return None
    if units == "px" or width is None or distance is None or pixels is None:
        raise ValueError(
            "Visual degrees need all of --units deg, --monitor-width, --distance and --monitor-pixels."
        )
    return Monitor(width, distance, pixels)


def _sample(
    source: str, count: int, seed: int, fixed: dict[str, Any], monitor: "Monitor | None"
) -> "list[Condition]":
    from stimuli.conditions import MAX_COUNT, Condition, numbered
    from stimuli.gratings import CANVAS
    from stimuli.samplers import sample_test, sample_train

    if not 1 <= count <= MAX_COUNT:
        raise ValueError(f"--count must be from 1 to {MAX_COUNT:,}, not {count:,}.")
    for name in fixed:
        if source == "train" and name.startswith(("surround", "delta", "gap")):
            raise ValueError(f"--{name.replace('_', '-')} needs a surround. Use test in place of train.")
    size = fixed.get("size", CANVAS)
    _check_total(count * size**2)
    changes = {name: value for name, value in fixed.items() if name != "size"}
    if monitor:
        changes = monitor.to_canvas(changes, size)
    gratings = (sample_train if source == "train" else sample_test)(count, seed)
    return [Condition(numbered(n), replace(grating, **changes), size) for n, grating in enumerate(gratings)]


def _check_total(pixels: int) -> None:
    if pixels > MAX_TOTAL_PIXELS:
        raise ValueError(
            f"That is {pixels:,} pixels, and the limit is {MAX_TOTAL_PIXELS:,}: 100,000 images of 500 px. "
            "Ask for fewer or smaller images."
        )


def _write(conditions: "list[Condition]", out: Path | None, overwrite: bool) -> None:
    import pandas as pd
    from PIL import Image

    from stimuli.conditions import tabulate
    from stimuli.gratings import render, to_grey_levels

    _check_total(sum(condition.size**2 for condition in conditions))
    columns = tabulate(conditions)
    output = Output(out, "make_stimuli", columns, [TABLE, *columns["file"]], overwrite)
    with progress_bars() as progress:
        for done, condition in enumerate(conditions, start=1):
            image = Image.fromarray(to_grey_levels(render(condition.grating, condition.size)))
            with output.writing(condition.file) as path:
                image.save(path, format="PNG", compress_level=1)
            progress("Drawing", done, len(conditions))
    output.write_table(TABLE, pd.DataFrame(columns))
    print(f"Wrote {len(conditions):,} PNG{'s' * (len(conditions) > 1)} and {TABLE} to {output.folder}")


if __name__ == "__main__":
    run(main)

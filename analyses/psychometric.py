"""Fit psychometric functions to trials, and draw the tilt curves they give."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from analyses.cli import Out, Overwrite, Seed, progress_bars, run
from analyses.output import TILT_FILES, Output


def _column(what: str) -> Any:
    return Option(metavar="COLUMN", help=what, show_default="the usual names")


def main(
    tables: Annotated[
        list[Path], Argument(metavar="TRIALS.csv…", help="Ours, PsychoPy's own, or any other.")
    ],
    observer: Annotated[str | None, _column("Who answered.")] = None,
    delta: Annotated[str | None, _column("The surround's tilt from vertical.")] = None,
    orientation: Annotated[str | None, _column("The centre's tilt from vertical.")] = None,
    response: Annotated[str | None, _column("The answer.")] = None,
    cw: Annotated[str | None, Option(metavar="CODE", help="The answer that means clockwise.")] = None,
    ccw: Annotated[str | None, Option(metavar="CODE", help="The answer that means anticlockwise.")] = None,
    units: Annotated[str | None, Option(help="Of the angles: deg or rad.", show_default="deg")] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Keep only these rows. Repeatable.")
    ] = None,
    samples: Annotated[int, Option(help="Bootstrap samples.")] = 1000,
    seed: Seed = 0,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit psychometric functions to trials, and draw the tilt curves they give.

    \b
    Examples:
      python -m analyses.psychometric results/experiment/*/trials.csv
      python -m analyses.psychometric lab.csv --delta adapter --orientation test --units rad
    """
    from illusions.people.fits import fit_trials
    from illusions.people.reading import Columns, read_trials

    if any("=" not in text for text in where or []):
        raise ValueError("--where takes a column and a value, as in block=2.")
    rows = {column: value for column, _, value in (text.partition("=") for text in where or [])}
    columns = Columns(observer, delta, orientation, response, cw, ccw, units, rows)  # type: ignore[arg-type]
    trials = read_trials(tables, columns)
    output = Output(out, "psychometric", {"asked": [tables, columns, samples, seed]}, TILT_FILES, overwrite)
    for note in trials.attrs["notes"]:
        print(note)
    with progress_bars() as progress:
        fits = fit_trials(trials, samples, seed, progress)

    from analyses.reports.psychometric import save_psychometric
    from analyses.reports.tilt import print_tilt

    print_tilt(save_psychometric(trials, fits, output), output)


if __name__ == "__main__":
    run(main)

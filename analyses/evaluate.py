"""Score predictions against the truth: ODS, OIS and AP for contours."""

from collections.abc import Iterable
from dataclasses import asdict
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analyses.cli import Out, Overwrite, print_table, progress_bars, run
from analyses.output import Output

if TYPE_CHECKING:
    from networks.tasks.contours.summary import Score

_FILES = [
    "summary.json",
    "per_image.csv",
    "precision_recall.png",
    "precision_recall.pdf",
    "eval_bdry.txt",
    "eval_bdry_thr.txt",
    "eval_bdry_img.txt",
]
_COUNTS = "counts/{}_ev1.txt"


class Task(StrEnum):
    contours = "contours"


def main(
    task: Annotated[Task, typer.Argument(help="What was predicted.")],
    predictions: Annotated[
        Path,
        typer.Option(metavar="PATH", help="A folder of maps, or one: PNG, .npy or .mat, bright on black."),
    ],
    truth: Annotated[
        Path, typer.Option(metavar="PATH", help="Truth of the same names: BSDS .mat or binary PNG.")
    ],
    no_nms: Annotated[
        bool, typer.Option("--no-nms", help="Skip non-maximum suppression, for maps that are already thin.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Matching distance, as a fraction of the diagonal.", show_default="0.0075"),
    ] = None,
    radius: Annotated[float | None, typer.Option(help="Matching distance in pixels, instead.")] = None,
    thresholds: Annotated[int, typer.Option(help="How many thresholds to try.")] = 99,
    workers: Annotated[int | None, typer.Option(help="Threads.", show_default="one a core")] = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Score contour maps with the BSDS boundary benchmark: ODS, OIS and AP.

    \b
    Example:
      python -m analyses.evaluate contours --predictions maps --truth BSDS500/data/groundTruth/test
    """
    from networks.images import find_images
    from networks.tasks.contours.maps import MAP_SUFFIXES, pair_files
    from networks.tasks.contours.score import Benchmark

    if tolerance is not None and radius is not None:
        raise ValueError("--tolerance and --radius both set the matching distance. Give only one.")
    benchmark = Benchmark(
        tolerance=Benchmark.tolerance if tolerance is None else tolerance,
        radius=radius,
        thresholds=thresholds,
        nms=not no_nms,
        workers=workers,
    )
    settings = {"task": task, "predictions": str(predictions), "truth": str(truth)} | asdict(benchmark)
    del settings["workers"], settings["radius" if radius is None else "tolerance"]
    names = [*_FILES, *map(_COUNTS.format, pair_files(predictions, truth))]
    output = Output(out, "evaluate", settings, names, overwrite)
    with progress_bars() as progress:
        score = benchmark.score_files(predictions, truth, progress)

    summary = {
        "ods": score.ods,
        "ois": score.ois,
        "ap": score.ap,
        "ods_point": score.ods_point._asdict(),
        "images": len(score.names),
        "settings": settings,
        "version": version("askew"),
    }
    _write_per_image(output, score)
    _write_berkeley_files(output, score)
    _write_figure(output, score)
    output.write_json("summary.json", summary)

    figures = [f"{value:.4f}" for value in (score.ods, score.ois, score.ap, score.ods_point.threshold)]
    print_table(["Images", "ODS", "OIS", "AP", "ODS threshold"], [[str(len(score.names)), *figures]])
    if unscored := len(find_images(predictions, MAP_SUFFIXES)) - len(score.names):
        print(f"Left out: {unscored} of the maps, for which {truth} has no truth.")
    if not score.counts[..., 3].any():
        print("No map has a contour as strong as the lowest threshold.")
    elif score.thin_input and benchmark.nms:
        print("These maps were thin already, and NMS blurs them. Add --no-nms to score them as they are.")
    print(f"Results are in {output.folder}")


def _write_per_image(output: Output, score: "Score") -> None:
    import pandas as pd

    shared = pd.DataFrame(score.at_shared_threshold).add_prefix("shared_")
    own = pd.DataFrame(score.at_own_threshold).add_prefix("own_")
    output.write_table("per_image.csv", pd.DataFrame({"image": score.names}).join([shared, own]).round(6))


def _write_berkeley_files(output: Output, score: "Score") -> None:
    """The text files of the official benchmark, which plotting scripts read."""

    def write(name: str, rows: Iterable[Iterable[float]]) -> None:
        cells = ([f"{value:10{'d' if isinstance(value, int) else 'g'}}" for value in row] for row in rows)
        output.write_text(name, "".join(" ".join(line) + "\n" for line in cells))

    write("eval_bdry.txt", [[*score.ods_point, *score.ois_rates, score.ap]])
    write("eval_bdry_thr.txt", zip(score.thresholds, *score.curve, strict=True))
    write("eval_bdry_img.txt", [[index, *point] for index, point in enumerate(score.at_own_threshold, 1)])
    for name, counts in zip(score.names, score.counts, strict=True):
        write(_COUNTS.format(name), zip(score.thresholds, *counts.T.tolist(), strict=True))


def _write_figure(output: Output, score: "Score") -> None:
    from analyses.figures.precision_recall import plot_precision_recall

    recall, precision, _ = score.curve
    best, images = score.ods_point, len(score.names)
    figure = plot_precision_recall(
        recall,
        precision,
        (best.recall, best.precision),
        label=f"ODS {best.f:.3f}, at threshold {best.threshold:.2f}",
        title=f"Contours in {images} image{'s' * (images > 1)}: OIS {score.ois:.3f}, AP {score.ap:.3f}",
    )
    for name in ("precision_recall.png", "precision_recall.pdf"):
        with output.writing(name) as path:
            figure.savefig(path)


if __name__ == "__main__":
    run(main)

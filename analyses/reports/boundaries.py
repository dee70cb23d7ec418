"""The files and the printout of a boundary score, for contours and for membranes."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from analyses.cli import print_rows
from analyses.figures.precision_recall import plot_precision_recall
from analyses.output import Output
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


def boundary_files(images: Iterable[str]) -> list[str]:
    return [*_FILES, *map(_COUNTS.format, images)]


def save_boundaries(
    score: Score, settings: Mapping[str, Any], output: Output, rand_errors: np.ndarray | None = None
) -> None:
    scores = {"ods": score.ods, "ois": score.ois, "ap": score.ap}
    row = {"Images": str(len(score.names))} | {name.upper(): f"{value:.4f}" for name, value in scores.items()}
    row["ODS threshold"] = f"{score.ods_point.threshold:.4f}"
    if rand_errors is not None:
        scores["adapted_rand_error"] = pd.Series(rand_errors).mean()
        row["Adapted Rand error"] = f"{scores['adapted_rand_error']:.4f}"
    _write_per_image(output, score, {} if rand_errors is None else {"adapted_rand_error": rand_errors})
    _write_berkeley_files(output, score)
    _write_figure(output, score, settings["task"])
    details = {"ods_point": score.ods_point._asdict(), "images": len(score.names), "settings": settings}
    output.write_json("summary.json", scores | details | {"version": version("askew")})
    print_rows([row])
    if not score.counts[..., 3].any():
        print("No map has a contour as strong as the lowest threshold.")
    elif score.thin_input and settings["nms"]:
        print("These maps were thin already, and NMS blurs them. Add --no-nms to score them as they are.")


def _write_per_image(output: Output, score: Score, columns: Mapping[str, Any]) -> None:
    shared = pd.DataFrame(score.at_shared_threshold).add_prefix("shared_")
    own = pd.DataFrame(score.at_own_threshold).add_prefix("own_")
    output.write_table(
        "per_image.csv", pd.DataFrame({"image": score.names, **columns}).join([shared, own]).round(6)
    )


def _write_berkeley_files(output: Output, score: Score) -> None:
    """The text files of the official benchmark, which plotting scripts read."""

    def write(name: str, rows: Iterable[Iterable[float]]) -> None:
        cells = ([f"{value:10{'d' if isinstance(value, int) else 'g'}}" for value in row] for row in rows)
        output.write_text(name, "".join(" ".join(line) + "\n" for line in cells))

    write("eval_bdry.txt", [[*score.ods_point, *score.ois_rates, score.ap]])
    write("eval_bdry_thr.txt", zip(score.thresholds, *score.curve, strict=True))
    write("eval_bdry_img.txt", [[index, *point] for index, point in enumerate(score.at_own_threshold, 1)])
    for name, counts in zip(score.names, score.counts, strict=True):
        write(_COUNTS.format(name), zip(score.thresholds, *counts.T.tolist(), strict=True))


def _write_figure(output: Output, score: Score, what: str) -> None:
    recall, precision, _ = score.curve
    best, images = score.ods_point, len(score.names)
    plural = "s" * (images > 1)
    figure = plot_precision_recall(
        recall,
        precision,
        (best.recall, best.precision),
        label=f"ODS {best.f:.3f}, at threshold {best.threshold:.2f}",
        title=f"{what.title()} in {images} image{plural}: OIS {score.ois:.3f}, AP {score.ap:.3f}",
    )
    output.write_figure(figure, "precision_recall.png", "precision_recall.pdf")

"""The files and the printout of a synapse score."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analyses.cli import print_rows
from analyses.figures.precision_recall import plot_precision_recall
from analyses.output import Output
from networks.tasks.synapses.objects import Detection
from networks.tasks.synapses.score import THRESHOLDS, Counts, Scorer

FIGURES = ["precision_recall.png", "precision_recall.pdf"]
SCORE_FILES = ["summary.json", "by_threshold.csv", *FIGURES]
FOLD_FILES = ["cross_validation.json", *FIGURES]


def save_synapses(
    scorer: Scorer, detection: Detection, sweep: Counts | None, settings: Mapping[str, Any], output: Output
) -> None:
    scores, curve = scorer.scores(detection), scorer.curve(detection)
    details = {"settings": settings, "version": version("askew")}
    table = pd.DataFrame({"threshold": THRESHOLDS, **curve._asdict(), "f1": curve.f1})
    output.write_table("by_threshold.csv", table.assign(voxel_f1=scorer.voxels(THRESHOLDS).f1).round(6))
    output.write_figure(_figure(scores, curve, "Whole synapses", sweep), *FIGURES)
    output.write_json("summary.json", scores | details)
    _print(scores)
    print(f"Detected with {detection}", f"Results are in {output.folder}", sep="\n")


def save_cross_validation(scores: Mapping[str, Any], output: Output) -> None:
    title = f"Whole synapses, pooled over {len(scores['folds'])} held-out blocks"
    output.write_figure(_figure(scores, Counts(*np.array(scores["curve"])), title), *FIGURES)
    output.write_json("cross_validation.json", scores)
    _print(scores)


def _figure(scores: Mapping[str, Any], curve: Counts, title: str, sweep: Counts | None = None) -> Figure:
    whole = scores["synapses"]
    label = "F1 {:.2f} [{:.2f}, {:.2f}], at the chosen threshold".format(whole["f1"], *whole["f1_interval"])
    tried = sweep and (sweep.recall, sweep.precision)
    # Under some threshold synapses merge and are filtered out, and the curve would double back.
    rising = slice(curve.recall.argmax(), None)
    best = (whole["recall"], whole["precision"])
    return plot_precision_recall(curve.recall[rising], curve.precision[rising], best, label, title, tried)


def _print(scores: Mapping[str, Any]) -> None:
    rows = [
        {"Unit": unit}
        | {name.capitalize(): f"{scores[unit][name]:,}" for name in Counts._fields}
        | {name.capitalize(): f"{scores[unit][name]:.3f}" for name in ("precision", "recall", "f1")}
        for unit in ("synapses", "voxels")
    ]
    rows[0]["F1"] += " [{:.2f}, {:.2f}]".format(*scores["synapses"]["f1_interval"])
    print_rows(rows)

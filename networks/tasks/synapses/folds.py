"""Cross-validation over spatial blocks, for volumes with too few synapses to spare a test set."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from networks.atomic import atomic
from networks.checkpoints import digest
from networks.devices import pick_device
from networks.progress import Progress
from networks.tasks.synapses.objects import Detection
from networks.tasks.synapses.score import Counts, Scorer, scores
from networks.tasks.synapses.task import SynapseSettings, SynapseTask, predictor
from networks.training.loop import train
from networks.training.recipe import Recipe

type Fold = dict[str, Any]


def cross_validate(
    recipe: Recipe,
    data: Path | str,
    folder: Path | str,
    *,
    device: str | None = None,
    compile: bool = False,
    map: Callable = map,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Hold out each block in turn, choose the detection on the next block, and train on the others."""
    if not isinstance(recipe.task, SynapseSettings):
        raise ValueError("Only synapses are cross-validated. Other tasks have a test set.")
    folds, blocks = [], recipe.task.blocks
    job = partial(_fold, recipe, Path(data).absolute(), Path(folder).absolute(), device, compile)
    for fold in map(job, range(blocks)):
        folds.append(fold)
        if progress:
            progress("Folds", len(folds), blocks)
    return pool(folds)


def held_out(scorer: Scorer, detection: Detection) -> Fold:
    return scorer.scores(detection) | {"curve": np.array(scorer.curve(detection)).tolist()}


def pool(folds: Sequence[Fold]) -> dict[str, Any]:
    """Scores of the summed counts. `curve` keeps each fold's filters, and moves the threshold."""
    synapses, voxels = (
        Counts(*(np.sum([fold[unit][name] for fold in folds]) for name in Counts._fields))
        for unit in ("synapses", "voxels")
    )
    return scores(synapses, voxels) | {
        "curve": np.sum([fold["curve"] for fold in folds], axis=0).tolist(),
        "folds": [{key: value for key, value in fold.items() if key != "curve"} for fold in folds],
    }


def _fold(
    recipe: Recipe, data: Path | str, folder: Path, device: str | None, compile: bool, block: int
) -> Fold:
    recipe = recipe.changed(task={"test_block": block})
    task = SynapseTask(data, recipe.task)  # type: ignore[arg-type]
    network = train(recipe, task, folder, device=device, compile=compile)
    path = folder / f"fold-{block}-{task.digest[:8]}{digest(network.state_dict())[:8]}.json"
    if not path.exists():
        scorer = task.testing.scorer(predictor(network.to(pick_device(device))))
        fold = held_out(scorer, Detection(**network.provenance["detection"]))
        with atomic(path) as draft:
            draft.write_text(json.dumps(fold | {"seconds": network.provenance["log"][-1]["seconds"]}))
    return json.loads(path.read_text())

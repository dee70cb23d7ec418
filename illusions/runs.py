"""One run of a sweep: train by a recipe, then score. A finished run is reused."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from decoders.cache import content_key
from decoders.fingerprint import weights_hash
from illusions.curves import FORMAT
from illusions.performance import Performance
from networks.checkpoints import save_checkpoint
from networks.devices import pick_device
from networks.models.network import Network
from networks.progress import Progress
from networks.tasks.loading import load_task, load_tests
from networks.training.loop import DivergedError, train
from networks.training.recipe import Recipe

MEASURES = ("ods", "ois", "ap", "kept_step", "minutes", "parameters")


@dataclass
class Sweep:
    """What the runs share. Each keeps its state and its checkpoint in a folder of its own under `folder`."""

    data: Path
    folder: Path
    test_images: int | None = None
    device: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self.data, self.folder = Path(self.data).absolute(), Path(self.folder).absolute()

    def run(self, label: str, recipe: Recipe) -> tuple[Network | None, xr.Dataset]:
        """The network and its `MEASURES`. If its training diverges: None, and NaN."""
        task, tests = load_task(self.data, recipe.task), load_tests(self.data, recipe.task, self.test_images)
        identity = content_key(recipe.model_dump_json(), task.digest)[:8]
        folder = self.folder / f"{'-'.join(re.findall('[a-z0-9]+', label.lower()))}-{identity}"
        try:
            network = train(recipe, task, folder, device=self.device, progress=labelled(self.progress, label))
        except DivergedError:
            return None, xr.Dataset(dict.fromkeys(MEASURES, np.nan) | {"checkpoint": "", "weights_hash": ""})
        save_checkpoint(network, folder / "model.safetensors")
        score = Performance(network.to(pick_device(self.device)), tests).score(
            f"{label}: scoring", self.progress
        )
        minutes, parameters = (
            network.provenance["log"][-1]["seconds"] / 60,
            sum(map(torch.numel, network.parameters())),
        )
        values = (score.ods, score.ois, score.ap, network.provenance["step"], minutes, parameters)
        measures = {name: float(value) for name, value in zip(MEASURES, values, strict=True)}
        return network, xr.Dataset(
            measures
            | {"checkpoint": f"{folder.name}/model.safetensors", "weights_hash": weights_hash(network)}
        )

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        """For a result's attributes. Asking for them checks the data before any long work."""
        count = len(load_tests(self.data, recipe.task, self.test_images).names)
        return {"format": FORMAT, "version": version("askew"), "steps": recipe.steps, "test_images": count}


def equal_steps(recipe: Recipe, steps: int | None) -> Recipe:
    """Runs are compared at equal steps, never at equal time."""
    if not (steps or recipe.steps):
        raise ValueError(
            "Runs are compared at equal steps, but the recipe's budget is in minutes. Give steps."
        )
    return recipe.changed(steps=steps or recipe.steps, minutes=None)


def labelled(progress: Progress | None, label: str) -> Progress | None:
    return progress and (lambda what, done, total: progress(f"{label}: {what.lower()}", done, total))


def run_all[Key, Job](
    function: Callable[[tuple[Key, Job]], Any],
    jobs: Mapping[Key, Job],
    map: Callable,
    progress: Progress | None,
) -> dict[Key, Any]:
    results: dict[Key, Any] = {}
    for key, result in zip(jobs, map(function, list(jobs.items())), strict=True):
        results[key] = result
        if progress:
            progress("Runs", len(results), len(jobs))
    return results

"""Fine-tune in both arms, check the manipulation on new stimuli, and score contours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import xarray as xr
from torch import nn

from decoders.fingerprint import weights_hash
from decoders.probe import Probe
from decoders.readouts import Decoder
from illusions.correction.arms import ARMS, Arm, FineTuning, weight_change
from illusions.correction.edges import MEASURES, edge_preference
from illusions.curves import FORMAT, stack
from illusions.designs import Paired
from illusions.observer import Observer
from illusions.performance import Performance
from illusions.runs import labelled, run_all
from illusions.verdicts import has_effect
from networks.checkpoints import save_checkpoint
from networks.devices import pick_device
from networks.loading import load_model
from networks.models.network import Network
from networks.progress import Progress
from networks.tasks.contours.prediction import check_predictor
from networks.tasks.contours.task import ContourTests
from networks.tasks.protocol import spread
from networks.training.loop import train

WATCHED = 6  # Validation images, whose ODS is followed over training.
EXAMPLES, EXAMPLE_SIDE = 4, 320  # Test images, evenly spaced, whose maps are kept in the result.


def correction(
    model: str | Path | nn.Module,
    data: Path | str,
    folder: Path | str,
    *,
    seeds: int = 1,
    seed: int = 0,
    tuning: FineTuning | None = None,
    design: Paired | None = None,
    test_images: int | None = None,
    device: str | None = None,
    map: Callable = map,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Curves by arm, seed and decoder, contour scores by image, and the same as `before_…`.

    The frozen decoder is fitted once, on `design`. Every curve is measured on the stimuli of another seed.
    With no bias to begin with, nothing is trained. `conclude` sums the result up.
    """
    name = "The model" if isinstance(model, nn.Module) else str(model)
    network = check_predictor(model if isinstance(model, nn.Module) else load_model(model), name)
    tuning, design, data = tuning or FineTuning(), design or Paired(seed=seed), Path(data).absolute()
    tests, watched = ContourTests(data, count=test_images), ContourTests(data, count=WATCHED, validation=True)
    probe = Probe(network, name=name, device=pick_device(device))
    decoder, _ = Observer(probe, design, progress=progress).fit(network.default_layer)
    checks = replace(design, seed=design.seed + 1)
    study = _Study(
        network, decoder, checks, tuning, tests, watched, Path(folder).absolute(), device, progress
    )
    before, result = study.curves(network, "before"), xr.Dataset()
    if has_effect(before.sel(decoder="frozen")):
        before = before.merge(study.contours(network, "before"))
        before["watched_ods"] = Performance(network, watched).score().ods
        numbers = range(seed, seed + seeds)
        done = run_all(study.arm, dict.fromkeys((arm, n) for n in numbers for arm in ARMS), map, progress)
        result = stack({arm: stack({n: done[arm, n] for n in numbers}, "seed") for arm in ARMS}, "arm")
        result["map"] = result["map"].isel(seed=0, drop=True)
        result["photo"] = ("example", "row", "column", "colour"), study.examples(lambda photo: photo)
    settings = {
        "format": FORMAT,
        "version": version("askew"),
        "model": name,
        "weights": weights_hash(network),
    }
    settings |= {
        "seed": seed,
        **tuning.model_dump(),
        "centres": design.centres,
        "test_images": len(tests.names),
    }
    return result.merge(before.rename({each: f"before_{each}" for each in before.data_vars})).assign_attrs(
        settings
    )


@dataclass
class _Study:
    network: Network
    decoder: Decoder
    design: Paired
    tuning: FineTuning
    tests: ContourTests
    watched: ContourTests
    folder: Path
    device: str | None
    progress: Progress | None

    def arm(self, job: tuple[tuple[str, int], None]) -> xr.Dataset:
        (name, seed), _ = job
        label = f"{name}, seed {seed}"
        task = Arm(name, self.decoder, self.network.stimulus_size, self.tuning.pair_weight, self.watched)
        recipe, progress = self.tuning.recipe(self.network, seed), labelled(self.progress, label)
        tuned = train(recipe, task, self.folder, start=self.network, device=self.device, progress=progress)
        checkpoint = f"{name}-seed-{seed}-{weights_hash(tuned)[:8]}.safetensors"
        save_checkpoint(tuned, self.folder / checkpoint)
        rows = tuned.provenance["log"]
        log = xr.Dataset(
            {
                "loss": ("step", [row["training_loss"] for row in rows]),
                "watched_ods": ("step", [row["ods"] for row in rows]),
                "weight_change": weight_change(self.network, tuned),
                "checkpoint": checkpoint,
            },
            {"step": [row["step"] for row in rows]},
        )
        return xr.merge([log, self.curves(tuned, label), self.contours(tuned, label)])

    def curves(self, network: Network, label: str) -> xr.Dataset:
        probe = Probe(network, name=label, device=pick_device(self.device))
        observer, layer = Observer(probe, self.design, progress=self.progress), network.default_layer
        return stack(
            {"frozen": observer.frozen_curve(layer, self.decoder), "fresh": observer.curve(layer)}, "decoder"
        )

    def contours(self, network: Network, label: str) -> xr.Dataset:
        performance = Performance(network.to(pick_device(self.device)), self.tests)
        score = performance.score(f"{label}: contours", self.progress)
        examples = map(self.tests.example, range(len(self.tests.names)))
        preferences = np.transpose(
            [edge_preference(performance.strengths(x), x, truth) for x, truth in examples]
        )
        return xr.Dataset(
            {
                "ods": score.ods,
                "f": ("image", [point.f for point in score.at_shared_threshold]),
                "map": (("example", "row", "column"), self.examples(performance.strengths)),
                **{name: ("image", each) for name, each in zip(MEASURES, preferences, strict=True)},
            },
            {"image": list(score.names)},
        )

    def examples(self, picture: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The middle of `picture(photo)` for a few photos, in eight bits."""
        pictures = [picture(self.tests.example(n)[0]) for n in spread(range(len(self.tests.names)), EXAMPLES)]
        side = min(EXAMPLE_SIDE, *(min(each.shape[:2]) for each in pictures))
        middles = [
            each[(len(each) - side) // 2 :, (each.shape[1] - side) // 2 :][:side, :side] for each in pictures
        ]
        return np.rint(255 * np.stack(middles)).astype(np.uint8)

"""The product with everything slow made tiny, so that any command runs as typed in a second or two."""

import json
import shutil
from functools import partial

import h5py
import numpy as np
import tifffile
import timm
from PIL import Image

from illusions.designs import PROTOCOLS, Paired
from illusions.people.procedures import Design
from illusions.people.run import run_trials
from illusions.people.simulated import SimulatedObserver
from networks.architectures import build
from networks.catalogue import MODELS, recipe_names
from networks.checkpoints import save_checkpoint
from networks.tasks.contours.maps import read_truth
from networks.training.recipe import load_recipe
from tests.tissue import tissue, write_bsds, write_tissue

NARROW = {
    "widths": [8, 16, 2, 2, 2],
    "bottlenecks": [2, 2, 2],
    "timesteps": 2,
    "scale_width": 2,
    "stage_width": 2,
    "width": 2,
    "hidden": 4,
}


def tiny_recipe(name):
    recipe = load_recipe(name)
    synapses = recipe.task.kind == "synapses"
    return recipe.changed(
        architecture={key: value for key, value in NARROW.items() if hasattr(recipe.architecture, key)},
        preprocessing={"size": 72 if synapses else 40},
        task={"blocks": 3}
        if synapses
        else {"validation_images": 1}
        if recipe.task.kind == "contours"
        else {},
        optimiser={"backbone_rate": None},
        phases=[{"crop": 68 if synapses else 32}],
        imagenet=False,
        steps=2,
        validations=1,
    )


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k} = {as_toml(v)}" for k, v in value.items() if v is not None) + "}"
    return json.dumps(value)


def write_shipped(folder):
    """A tiny recipe and untrained weights under each shipped name."""
    for name in recipe_names():
        recipe = tiny_recipe(name)
        values = recipe.model_dump(mode="json")
        lines = [
            f"{key} = {as_toml(value)}"
            for key, value in values.items()
            if key != "phases" and value is not None
        ]
        (folder / f"{name}.toml").write_text(
            "\n".join([*lines, f"phases = [{as_toml(values['phases'][0])}]"])
        )
        if name in MODELS:
            network = build(recipe.architecture, recipe.preprocessing)
            network.provenance = {"recipe": values, "detection": {"threshold": 0.5}}
            save_checkpoint(network, folder / f"{name}.safetensors")


def shrink(monkeypatch, shipped):
    """`shipped` is a folder filled by `write_shipped`."""

    def small_resnet(_name, pretrained, create=timm.create_model):
        module = create("resnet18", channels=(4, 4, 4, 4))
        module.pretrained_cfg = module.pretrained_cfg | {"input_size": (3, 40, 40)}
        return module

    few = partial(Paired, centres=12, gratings=30)
    monkeypatch.setitem(PROTOCOLS, "paired", few)
    monkeypatch.setattr("illusions.correction.experiment.Paired", few)
    monkeypatch.setattr("decoders.readouts.STEPS", 60)
    monkeypatch.setattr("networks.loading.WEIGHTS", shipped)
    monkeypatch.setattr("networks.training.recipe.RECIPES", shipped)
    monkeypatch.setattr(timm, "create_model", small_resnet)


def write_users_files(folder):
    """What the manual's examples suppose that their reader has."""
    bsds = write_bsds(folder / "BSR" / "BSDS500")
    shutil.copytree(bsds, folder / "BSDS500")
    shutil.copytree(bsds / "data/images/test", folder / "more_photos")
    shutil.copy(bsds / "data/images/val/0.jpg", folder / "photo.jpg")
    (folder / "maps").mkdir()
    for truth in (bsds / "data/groundTruth/test").iterdir():
        Image.fromarray(read_truth(truth)[0]).save(folder / "maps" / f"{truth.stem}.png")

    write_tissue(folder / "my_tissue", depth=1, side=256)
    write_tissue(folder / "snemi3d", depth=6, side=40)
    (small, _, synapses), (deep, ids, _) = tissue(depth=2, side=40), tissue(depth=100, side=24)
    for name, volume in {
        "stack": small,
        "synapses": synapses,
        "train-input": deep,
        "train-labels": ids,
    }.items():
        tifffile.imwrite(folder / f"{name}.tif", volume, photometric="minisblack")
    with h5py.File(folder / "stack.h5", "w") as file:
        file["raw"] = small

    trials = run_trials(Design(deltas=(20, 70), trials=27), SimulatedObserver(2), "S01")
    (folder / "results/experiment/S01").mkdir(parents=True)
    trials.to_csv(folder / "results/experiment/S01/trials.csv", index=False)
    radians = np.radians(trials[["delta", "orientation"]]).set_axis(["adapter", "test"], axis=1)
    radians.assign(response=trials["response"]).to_csv(folder / "lab.csv", index=False)

"""A file of each format version. These are never written again: every later release must open them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import xarray as xr

from analyses.reports.tilt import save_tilt
from illusions.people.procedures import Design
from illusions.people.reading import read_trials
from illusions.people.run import run_trials
from networks.loading import load_model
from networks.training.recipe import load_recipe

HERE = Path(__file__).parent


def test_checkpoint_1():
    images = torch.linspace(0, 1, 3 * 20 * 24).sin().view(1, 3, 20, 24) ** 2
    logits = load_model(HERE / "checkpoint-1.safetensors")(images)[0, 0, [0, 10, 19], [0, 12, 23]]
    assert logits.tolist() == pytest.approx([1.5047, -0.5678, -0.0155], abs=5e-3)
    assert load_recipe(HERE / "checkpoint-1.safetensors").steps == 7000


def test_result_1(tmp_path):
    save_tilt(xr.load_dataset(HERE / "result-1.nc"), tmp_path)
    models = json.loads((tmp_path / "summary.json").read_text())["models"]
    assert models["circuit"]["verdict"] == "illusion"
    assert models["gammanet-mini"]["near"]["bias"] == pytest.approx(3.49, abs=0.01)


def test_trials_1(tmp_path):
    assert read_trials(HERE / "trials-1" / "trials.csv")["response"].eq("cw").sum() == 19
    finished = shutil.copytree(HERE / "trials-1", tmp_path / "run")
    assert (
        len(run_trials(Design("staircase", deltas=(20,), trials=20), pytest.fail, "simulated-1", finished))
        == 40
    )

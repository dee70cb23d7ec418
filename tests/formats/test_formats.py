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


@pytest.mark.parametrize(
    ("version", "stretch", "expected"),
    [(1, True, [1.5047, -0.5678, -0.0155]), (2, False, [1.5032, -0.5745, -0.02])],
)
def test_checkpoint(version, stretch, expected):
    path = HERE / f"checkpoint-{version}.safetensors"
    images = torch.linspace(0, 1, 3 * 20 * 24).sin().view(1, 3, 20, 24) ** 2
    logits = load_model(path)(images)[0, 0, [0, 10, 19], [0, 12, 23]]
    assert logits.tolist() == pytest.approx(expected, abs=1e-3)
    assert (load_recipe(path).steps, load_recipe(path).architecture.stretch) == (7000, stretch)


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

import json
import os
import signal
import time
from functools import partial

import numpy as np
import pytest
import tifffile
import torch
import xarray as xr
from distributed import LocalCluster

from analyses.cluster import job_map
from analyses.output import TILT_FILES, Output
from analyses.reports.sweeps import save_lesions
from illusions.lesions import lesion_changes, lesions
from illusions.sample_efficiency import sample_efficiency
from illusions.tilt import tilt_curve
from networks.architectures import build
from networks.models.network import Preprocessing
from networks.models.unet import UNetArchitecture
from networks.training import loop
from networks.training.recipe import load_recipe
from networks.volumes.prediction import predict_volume
from networks.volumes.reading import open_volume

RECIPE = """
steps = 4
validations = 2
architecture = { kind = "gammanet", widths = [4, 6, 2, 2, 2], bottlenecks = [2, 2, 2], timesteps = 2, nu = 1 }
preprocessing = { size = 40 }
optimiser = { kind = "muon", rate = 0.03 }
phases = [{ crop = 32 }]
"""
QUICK = {"centres": 12, "gratings": 30, "decoder": "ridge"}


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.toml").write_text(RECIPE)
    return tmp_path / "tiny.toml"


def test_every_lesion_is_another_network_whose_weights_all_learn(recipe):
    intact, outputs = load_recipe(recipe).changed(architecture={"kernel_sizes": [3, 3, 3, 1]}), []
    for changes in [{}, *lesion_changes(intact.architecture).values()]:
        network = build(intact.changed(architecture=changes).architecture, intact.preprocessing)
        output = network(torch.rand(1, 3, 20, 20, generator=torch.Generator().manual_seed(0))).square().sum()
        output.backward()
        assert all(each.grad is not None for each in network.parameters())
        outputs.append(output.item())
    assert len(set(outputs)) == 11


def test_lesions_are_reported_beside_the_intact_seeds(bsds, recipe, tmp_path):
    result = lesions(bsds, tmp_path / "runs", recipe, only=["local-norm-3"], seeds=1, **QUICK)
    assert result["model"].to_numpy().tolist() == ["intact-0", "local-norm-3"]
    assert np.isfinite(result["control_bias"].sel(delta=20)).squeeze().to_numpy().tolist() == [True, False]
    save_lesions(result, Output(tmp_path / "out", "test", {}, TILT_FILES))
    models = json.loads((tmp_path / "out" / "summary.json").read_text())["models"]
    assert [each["ods"] for each in models.values()] == result["ods"].to_numpy().tolist()
    assert (tmp_path / "runs" / result["checkpoint"][1].item()).exists()


def test_a_sweep_reuses_finished_runs(bsds, recipe, call, tmp_path, monkeypatch):
    steps, step = [], loop.Run.step
    monkeypatch.setattr(loop.Run, "step", lambda run: steps.append(len(run.task._training)) or step(run))
    arguments = ("sample_efficiency", "--data", bsds, "--model", recipe, "--percent", 25, "--percent", 100)
    call(*arguments, "--seeds", 1)
    assert steps == [1] * 4 + [4] * 4
    call(*arguments, "--seeds", 2)
    assert len(steps) == 16
    assert xr.load_dataset(tmp_path / "results/sample_efficiency/result.nc")["ods"].shape == (1, 2, 2)
    assert "--overwrite" in call(*arguments, "--seeds", 1, "--out", "results/sample_efficiency", status=2)


def _die_once(marker, function, item):
    """The second job to start kills its worker."""
    result = function(item)
    if marker.exists() and marker.read_text() == "started":
        marker.write_text("killed")
        os.kill(os.getpid(), signal.SIGKILL)
    if not marker.exists():
        marker.write_text("started")
        time.sleep(0.1)
    return result


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(bsds, recipe, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.random.default_rng(0).integers(0, 255, (6, 40, 40), np.uint8))
    volume, marker = open_volume(tmp_path / "a.tif"), tmp_path / "marker"
    network = build(UNetArchitecture(widths=(2,) * 5), Preprocessing(grey=True))
    sweep = partial(sample_efficiency, bsds, recipes=[recipe], shares=[0.5, 1], seeds=2)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        job_map(cluster.scheduler_address) as remote,
    ):
        swept = sweep(tmp_path / "there", map=lambda f, items: remote(partial(_die_once, marker, f), items))
        found = predict_volume(network, volume, tmp_path / "there", map=remote).load()
        curve = tilt_curve("energy", map=remote, **QUICK)
    assert marker.read_text() == "killed"
    os.environ["ASKEW_CACHE"] = str(tmp_path / "another")
    xr.testing.assert_identical(swept.drop_vars("minutes"), sweep(tmp_path / "here").drop_vars("minutes"))
    np.testing.assert_array_equal(found, predict_volume(network, volume, tmp_path / "here").load())
    xr.testing.assert_identical(curve, tilt_curve("energy", **QUICK))

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from illusions.people.fits import fit_trials
from illusions.people.procedures import Design
from illusions.people.reading import Columns, read_trials
from illusions.people.results import load_fits, own_curve, tilt_result
from illusions.people.run import run_trials
from illusions.people.simulated import SimulatedObserver

OBSERVERS = Path(__file__).parent.parent / "observers.py"


def simulated(name, bias, seed=0, deltas=(20, 70)):
    return run_trials(Design("staircase", deltas, seed=seed), SimulatedObserver(bias, seed=seed), name)


def test_a_network_and_simulated_observers_are_drawn_together_and_never_averaged(command, tmp_path):
    tables = [simulated(f"simulated-<b>{n}", lambda delta: 3 if delta < 45 else -2, n) for n in range(3)]
    pd.concat(tables).to_csv(tmp_path / "lab.csv")
    options = ("--method", "staircase", "--deltas", "20,40", "--trials", 50, "--noise", 1, "--out", "net")
    took = command("experiment", "--observer", "net", "--model", f"{OBSERVERS}:repelled", *options)
    assert "1° of internal noise" in took.stdout, took.stderr
    run = command("psychometric", "lab.csv", "net/trials.csv", "--samples", 200, "--out", "fits")
    assert run.returncode == 0, run.stderr
    models = json.loads((tmp_path / "fits" / "summary.json").read_text())["models"]
    assert models["all 3 simulated observers"]["verdict"] == "illusion"
    assert models["all 3 simulated observers"]["near"]["bias"] == pytest.approx(3, abs=0.4)
    assert models["model-net"]["verdict"] == "repulsion"
    assert "needs measurements at Δ from 60°" in models["model-net"]["note"]
    curve = pd.read_csv(tmp_path / "fits" / "curve.csv", index_col=["model", "delta"])
    assert curve.loc["model-net", "bias"].to_dict() == pytest.approx({20: 1.29, 40: 1.97}, abs=0.5)
    assert "<b>" not in (tmp_path / "fits" / "report.html").read_text()
    group = own_curve(load_fits(tmp_path / "fits" / "result.nc"))["bias"].to_numpy()
    assert group == pytest.approx(curve.loc["all 3 simulated observers", "bias"].to_numpy(), abs=1e-3)


def test_an_illusion_beyond_the_range_tested_is_flagged_and_not_estimated():
    result = tilt_result(fit_trials(simulated("simulated-1", 20, deltas=(20,)), 100)).squeeze()
    assert result["bias"].isnull()
    assert result["verdict"] == "inconclusive"
    assert "edge of the tilts" in result["note"].item()


def test_one_observers_runs_are_pooled_only_under_one_condition(tmp_path):
    for folder, gap in {"a": 0, "b": 0, "c": 5}.items():
        design = Design(trials=2, stimulus=replace(Design().stimulus, gap=gap), seed=ord(folder))
        run_trials(design, SimulatedObserver(), "S01", tmp_path / folder)
    a, b, c = (tmp_path / folder / "trials.csv" for folder in "abc")
    assert "The trials of S01 are pooled over 2 files." in read_trials([a, b]).attrs["notes"]
    with pytest.raises(ValueError, match="S01 was tested under different conditions"):
        read_trials([a, c])


def test_a_delta_measured_from_the_centre_is_refused(tmp_path):
    trials = simulated("simulated-1", 2)
    trials.assign(delta=trials["delta"] - trials["orientation"]).to_csv(tmp_path / "relative.csv")
    with pytest.raises(ValueError, match="Measure it from vertical"):
        read_trials(tmp_path / "relative.csv")


def test_a_model_never_stands_in_for_people():
    with pytest.raises(ValueError, match="no person's bias"):
        own_curve(fit_trials(simulated("model-1", 2, deltas=(20,)), 100))


def test_the_mathot_trials_get_the_verdict_repulsion(data):
    path = data / "human" / "trials" / "mathot2013_tilt_aftereffect_exp1.csv"
    fits = fit_trials(read_trials(path, Columns(delta="a_tilt", orientation="t_tilt", units="rad")), 200)
    assert tilt_result(fits)["verdict"].sel(model="all 8 people") == "repulsion"

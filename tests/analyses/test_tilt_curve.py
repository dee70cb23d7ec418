import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from analyses.output import SETTINGS, TILT_FILES, Output
from analyses.reports.tilt import save_tilt
from illusions.people.procedures import Design
from illusions.people.run import run_trials
from illusions.people.simulated import SimulatedObserver
from illusions.tilt import tilt_curve
from networks.catalogue import WEIGHTS
from tests.observers import Filters, normalised

OBSERVERS = Path(__file__).parent.parent / "observers.py"
QUICK = ("--centres", 12, "--gratings", 40, "--decoder", "ridge")


def test_a_users_model_beside_a_users_observers(call, tmp_path):
    model = f"{OBSERVERS}:repelled"
    run_trials(Design("staircase", (20, 70)), SimulatedObserver(3), "simulated-1").to_csv(tmp_path / "t.csv")
    printed = call("tilt_curve", "--model", model, *QUICK, "--human", "t.csv", "--sweep", "gap=0,2")
    assert re.search(r"repelled +repulsion", printed)
    folder = tmp_path / "results" / "tilt_curve"
    assert all((folder / name).stat().st_size for name in TILT_FILES)
    curve = pd.read_csv(folder / "curve.csv")
    assert list(curve) == ["model", "delta", "bias", "low", "high"]
    assert list(curve["delta"]) == list(range(0, 91, 10))
    np.testing.assert_allclose(curve["bias"], 2 * np.sin(np.radians(2 * curve["delta"])), atol=0.2)
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["models"][model]["verdict"] == "repulsion"
    assert summary["models"][model]["gain"] == pytest.approx(2 * np.sin(np.radians(40)) / 3, abs=0.1)
    result = xr.load_dataset(folder / "result.nc")
    assert result["gap_bias"].dims == ("model", "gap", "delta")
    assert result["human_bias"].to_numpy() == pytest.approx([3, 3], abs=0.6)
    assert "simulated" in result.attrs["human_source"]


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    models = {"<b>x</b> $\\oops$": normalised(), "=1+1": Filters()}
    result = tilt_curve(models, ["output", "conv"], controls=True, centres=12, gratings=30, decoder="ridge")
    save_tilt(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert not re.search(r"^=", (tmp_path / "curve.csv").read_text(), re.MULTILINE)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("tilt_curve", "--model", "circiut"), "Nearest: circuit"),
        (("tilt_curve", "--sweep", "gap"), "--sweep takes a parameter and numbers"),
        (("tilt_curve", "--model", "cut.safetensors"), "is damaged"),
        (("lesions", "--data", "nowhere", "--lesion", "untide"), "Nearest: untied"),
        (("correction", "--data", "nowhere"), "nowhere does not exist"),
        (("predict", "a.png", "--sections", "1:2"), "--sections does not apply"),
        (("tilt_curve", "--sed", "1"), "--seed"),
        (("train", "gammanet-mini", "--data", "nowhere"), "nowhere does not exist"),
    ],
)
def test_a_mistake_gets_one_line(call, arguments, cause, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes((WEIGHTS / "gammanet-mini.safetensors").read_bytes()[:-9])
    [line] = call(*arguments, status=2).splitlines()
    assert cause in line
    assert not (tmp_path / "results").exists()


def test_only_a_repeat_replaces_files(tmp_path, monkeypatch):
    def write(folder, seed, **options):
        output = Output(folder, "test", {"seed": seed}, ["a.txt"], **options)
        output.write_text("a.txt", str(seed))
        return output.folder

    monkeypatch.chdir(tmp_path)
    assert [write(None, seed).name for seed in (1, 2, 1)] == ["test", "test-2", "test"]
    folder = write(Path("mine"), 1)
    with pytest.raises(FileExistsError, match="--overwrite"):
        write(folder, 2)
    (folder / "a.txt").write_text("edited")
    with pytest.raises(FileExistsError):
        write(folder, 1)
    write(folder, 2, overwrite=True)
    assert (folder / "a.txt").read_text() == "2"


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def half_write():
        with output.writing("a.txt") as path:
            path.write_text("half")
            raise OSError("disk full")

    output = Output(tmp_path / "out", "test", {}, ["a.txt"])
    output.write_text("a.txt", "whole")
    with pytest.raises(OSError, match="disk full"):
        half_write()
    assert [path.read_text() for path in output.folder.glob("*.txt")] == ["whole"]


def test_long_work_keeps_its_folder_and_a_users_folder_is_never_replaced(tmp_path, monkeypatch):
    def claim(seed):
        return Output(None, "test", {"seed": seed}, [SETTINGS, "a.txt"])

    monkeypatch.chdir(tmp_path)
    first, rival = claim(1), claim(3)
    with first.reserved():
        assert [claim(seed).folder.name for seed in (2, 1)] == ["test-2", "test"]
        first.write_text("a.txt", "first")
        with pytest.raises(FileExistsError):
            rival.write_text("a.txt", "rival")
    with pytest.raises(FileExistsError, match="move that folder"):
        Output(Path("results"), "test", {}, ["test"], overwrite=True)

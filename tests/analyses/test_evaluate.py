import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from analyses.evaluate import contours

EVALUATE = ("evaluate", "contours", "--predictions", "maps", "--truth", "truth")


@pytest.fixture
def lines(tmp_path):
    """Two lines found a pixel off. The second is found faintly, and the first has a faint false twin."""
    line = np.zeros((40, 50), np.uint8)
    line[5:35, 20] = 1
    found, false = np.roll(line, 1, axis=1), np.roll(line, 15, axis=1)
    images = {"maps/a": 230 * found + 160 * false, "maps/b": 100 * found, "maps/extra": 255 * found}
    for name, values in (images | {"truth/a": line, "truth/b": line}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(values).save(tmp_path / f"{name}.png")


@pytest.mark.usefixtures("lines")
def test_scores_are_printed_and_written_without_torch(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command(*EVALUATE, "--no-nms", "--radius", 1, "--thresholds", 3)
    assert done.returncode == 0, done.stderr
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert "torch" not in imported
    assert "0.8000" in done.stdout
    assert "Left out: 1" in done.stdout

    out = tmp_path / "results/evaluate"
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["ods"], summary["ois"]) == pytest.approx((0.8, 1))
    table = pd.read_csv(out / "per_image.csv", index_col="image")
    assert table["shared_f"].to_dict() == pytest.approx({"a": 2 / 3, "b": 1}, abs=1e-6)
    assert table["own_f"].to_dict() == {"a": 1, "b": 1}
    counts = [[0.25, 30, 30, 30, 60], [0.5, 30, 30, 30, 60], [0.75, 30, 30, 30, 30]]
    assert np.loadtxt(out / "counts/a_ev1.txt").tolist() == counts
    with Image.open(out / "precision_recall.png") as figure:
        assert np.ptp(figure.convert("L")) > 0


def test_the_text_files_are_those_of_the_official_benchmark(tmp_path, data):
    example = data / "golden/bsds-example"
    contours(example / "png", example / "groundTruth", no_nms=True, thresholds=5, out=tmp_path)
    for name in ["eval_bdry.txt", "eval_bdry_thr.txt", "eval_bdry_img.txt"]:
        ours, official = np.loadtxt(tmp_path / name), np.loadtxt(example / "expected-png" / name)
        np.testing.assert_allclose(ours, official, atol=0.002)


@pytest.mark.usefixtures("lines")
def test_nms_is_the_default_and_thin_maps_get_a_hint(tmp_path, capsys):
    contours(tmp_path / "maps", tmp_path / "truth", radius=1, out=tmp_path)
    assert "Add --no-nms" in capsys.readouterr().out


@pytest.mark.usefixtures("lines")
def test_a_bad_map_gets_one_line_and_no_score(command, tmp_path):
    Image.new("L", (20, 25)).save(tmp_path / "maps/b.png")
    done = command(*EVALUATE)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "b.png is 25×20" in line
    assert not list(tmp_path.rglob("summary.json"))

import json

import numpy as np
import pandas as pd
import pytest
import tifffile

from benchmarks.seams import seam_errors
from networks.loading import load_model
from networks.tasks.membranes.score import BENCHMARK
from networks.tasks.membranes.truth import centre_lines
from networks.volumes.layouts import find_labelled
from networks.volumes.prediction import predict_section
from networks.volumes.reading import open_volume
from tests.tissue import tissue, write_tissue

GREY = "preprocessing = { grey = true, mean = [0.5, 0.5, 0.5], std = [0.2, 0.2, 0.2] }"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_synapses_from_training_to_score(call, tmp_path):
    (tmp_path / "tiny.toml").write_text(f"""{GREY}
        steps = 60
        validations = 1
        architecture = {{ kind = "vesicle", width = 6, hidden = 8 }}
        task = {{ kind = "synapses", blocks = 3, synapse_share = 0.5 }}
        optimiser = {{ rate = 0.01, decay = 0.5 }}
        phases = [{{ batch = 4, crop = 92 }}]""")
    write_tissue(tmp_path / "em", depth=3, side=256)
    call("train", "tiny.toml", "--data", "em", "--cross-validate", "--out", "run")
    pooled = json.loads((tmp_path / "run" / "cross_validation.json").read_text())["synapses"]
    assert pooled["hits"] + pooled["missed"] == 16
    assert pooled["f1"] > 0.7

    model = ("--model", "run/model.safetensors")
    call("predict", "em/raw.tif", *model, "--out", "found")
    table = pd.read_csv(tmp_path / "found" / "raw-synapses.csv")
    assert len(table) == 16
    np.testing.assert_allclose(table[["row", "column"]] % 64, 16, atol=3)
    assert (tmp_path / "found" / "raw-overlay.png").stat().st_size > 5000
    written = (tmp_path / "found" / "raw.tif").stat().st_mtime_ns
    call("predict", "em/raw.tif", *model, "--out", "found")
    assert (tmp_path / "found" / "raw.tif").stat().st_mtime_ns == written
    assert "would be replaced" in call(
        "predict", "em/raw.tif", *model, "--out", "em", "--overwrite", status=2
    )

    scored = ("evaluate", "synapses", "--predictions", "found/raw.tif", "--truth", "em/synapses.tif")
    call(*scored, *model, "--out", "score")
    assert summary(tmp_path / "score")["synapses"]["f1"] == 1
    assert "also scored" in call(*scored, "--validation", "found/raw.tif", "em/synapses.tif", status=2)
    for name in ("found/raw.tif", "em/synapses.tif"):
        tifffile.imwrite(tmp_path / f"other-{name[:2]}.tif", open_volume(name).load()[:2, :128])
    call(*scored, "--validation", "other-fo.tif", "other-em.tif", "--out", "swept")
    assert summary(tmp_path / "swept")["synapses"]["f1"] == 1


def test_membranes_from_training_to_score(call, tmp_path):
    (tmp_path / "tiny.toml").write_text(f"""{GREY}
        steps = 40
        validations = 1
        architecture = {{ kind = "unet", widths = [6, 4, 4, 4, 4] }}
        task = {{ kind = "membranes", validation_sections = 1 }}
        optimiser = {{ rate = 0.02 }}
        phases = [{{ crop = 64 }}]""")
    write_tissue(tmp_path / "em")
    call("train", "tiny.toml", "--data", "em", "--out", "run")
    call("predict", "em/raw.tif", "--model", "run/model.safetensors", "--sections", "4:", "--out", "found")
    assert open_volume("found/raw.tif").shape == (1, *tissue()[0].shape[1:])
    scored = ("evaluate", "membranes", "--predictions", "found/raw.tif", "--truth", "em/labels.tif")
    assert "holds sections 4:5" in call(*scored, "--sections", "3:4", status=2)
    call(*scored, "--sections", "4:5", "--out", "score")
    assert summary(tmp_path / "score")["ods"] > 0.85
    assert summary(tmp_path / "score")["adapted_rand_error"] < 0.1
    call(
        "sample_efficiency",
        "--data",
        "em",
        "--model",
        "tiny.toml",
        "--percent",
        100,
        "--seeds",
        1,
        "--out",
        "all",
    )
    assert summary(tmp_path / "all")["models"]["tiny.toml"]["100%"]["ods"] > 0.85


@pytest.mark.parametrize("name", ["unet-em", "gammanet-em"])
def test_shipped_weights_find_held_out_membranes(name, data):
    images, labels = (each[0][:192, :192] for each in find_labelled(data / "snemi3d", "membranes").test)
    assert BENCHMARK.score([predict_section(load_model(name), images)], [centre_lines(labels)]).ods > 0.7


def test_shipped_weights_find_synapses(data):
    images, labels = (
        each[4][200:456, :400] for each in find_labelled(data / "drosophila-vnc", "synapses").train
    )
    found = predict_section(load_model("vesicle"), images)
    assert found[labels > 0].mean() > 10 * found[labels == 0].mean()


def test_a_blank_volume_has_no_synapses(call, tmp_path):
    tifffile.imwrite("blank.tif", np.full((2, 50, 60), 7, np.uint16))
    call("predict", "--model", "vesicle", "blank.tif", "--out", "found")
    assert not tifffile.imread("found/blank.tif").any()
    assert pd.read_csv("found/blank-synapses.csv").empty


def test_a_seam_under_instance_norm_is_no_worse_than_the_rest_of_a_tile(data):
    section = find_labelled(data / "snemi3d", "membranes").test[0][0]
    on, off = seam_errors(load_model("unet-em"), section)
    assert 0 < on < min(0.02, 2 * off)

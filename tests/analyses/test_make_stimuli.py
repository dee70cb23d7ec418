import numpy as np
import pandas as pd
import pytest
from PIL import Image

from stimuli.gratings import Grating, render


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_the_table_describes_the_images(command, tmp_path):
    result = command("make_stimuli", "train", "--count", 2, "--seed", 4)
    assert "results/make_stimuli" in result.stdout
    folder = tmp_path / "results/make_stimuli"
    table = pd.read_csv(folder / "stimuli.csv")
    assert " ".join(table) == "file radius wavelength orientation phase delta surround_phase"
    assert len(table) == 2
    for row in table.itertuples():
        expected = 255 * render(Grating(row.radius, row.wavelength, row.orientation, row.phase))
        assert np.abs(np.asarray(Image.open(folder / row.file)) - expected).max() < 0.51


def test_its_own_table_gives_identical_files(command, tmp_path):
    options = ["--size", 96, "--gap", 7, "--edge", 9, "--surround-contrast", 0.3]
    command("make_stimuli", "test", "--count", 3, *options, "--out", "a")
    command("make_stimuli", "a/stimuli.csv", "--out", "b")
    assert len(files(tmp_path / "a")) == 4
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_a_users_table_in_visual_degrees(command, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "File;Radius;Wavelength;Orientation;Note;=1+1\nwide;2,5;100;0;=A1;-5\n"
    )
    monitor = ["--monitor-width", 40, "--distance", 57.296, "--monitor-pixels", 1600]
    command("make_stimuli", "mine.csv", "--units", "deg", *monitor, "--size", 300, "--out", "a")
    assert (np.asarray(Image.open(tmp_path / "a/wide.png"))[150] > 200).sum() == 200
    assert pd.read_csv(tmp_path / "a/stimuli.csv")[["note", "'=1+1"]].to_numpy().tolist() == [["'=A1", -5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tset", "not train, test or a file"),
        ("test --count 1000000000", "100,000"),
        ("test --count 100000 --size 4000", "fewer or smaller"),
        ("test --size 16", "alias"),
        ("train --delta 20", "needs a surround"),
        ("test --units deg --radius 2", "--monitor-width"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, tmp_path, arguments, message):
    result = command("make_stimuli", *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "results").exists()

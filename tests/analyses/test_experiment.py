"""The experiment in a real PsychoPy window on a virtual screen, answered with real key presses."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageGrab

from illusions.people.reading import read_trials
from stimuli.gratings import Grating, render

ROOT = Path(__file__).parents[2]
WIDTH, HEIGHT = 640, 481  # One odd side, on which a centred image would straddle pixels.
RUN = "-m analyses.experiment --observer S --out run --monitor-width 16 --distance 57.296 --fixation 0.05"


@pytest.fixture(scope="module")
def display():
    missing = [tool for tool in ("Xvfb", "xdotool") if not shutil.which(tool)]
    missing += [] if find_spec("psychopy") else ["the people extra"]
    if missing:
        (pytest.fail if os.environ.get("ASKEW_REQUIRE_WINDOW") else pytest.skip)(
            f"needs {' and '.join(missing)}"
        )
    arguments = f"Xvfb -displayfd 1 -screen 0 {WIDTH}x{HEIGHT}x24 -nolisten tcp -noreset".split()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


class Person:
    """Looks at the screen and presses keys."""

    def __init__(self, display, folder):
        self.display, self.folder = display, folder
        self.env = os.environ | {"DISPLAY": display, "PYTHONPATH": str(ROOT), "HOME": str(folder)}

    @contextmanager
    def running(self, *arguments):
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True
        ) as self.process:
            try:
                yield
            finally:
                self.process.kill()

    def press(self, *keys):
        subprocess.run(["xdotool", "mousemove", "5", "5", "key", *keys], env=self.env, check=True)

    def until(self, condition, key=None):
        deadline = time.monotonic() + 90
        while not condition():
            assert self.process.poll() is None or condition()
            assert time.monotonic() < deadline
            if key:
                self.press(key)
            time.sleep(0.05)

    def look(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display).convert("L"), float)

    def see(self, kind):
        """Wait for a steady screen of dark text, or of stripes, which also have bright parts."""
        self.until(lambda: self._kind(first := self.look()) == kind and (first == self.look()).all())
        return self.look()

    def _kind(self, screen):
        grey = screen[-1, -1]
        if grey > 0 and (screen > grey + 30).any():
            return "stripes"
        return "text" if grey > 0 and (screen < grey - 30).sum() > 100 else None

    def recorded(self):
        path = self.folder / "run/trials.csv"
        return path.read_text().count("\n") - 1 if path.exists() else 0

    def finish(self):
        output = self.process.communicate(timeout=60)[0]
        assert self.process.returncode == 0
        return output


@pytest.fixture
def person(display, tmp_path):
    return Person(display, tmp_path)


def test_the_screen_shows_the_recorded_trials_and_escape_keeps_them(person, tmp_path):
    options = "--gamma 2 --deltas 30 --trials 5 --duration 0 --timeout 90 --practice 0 --break-every 2"
    screens = []
    with person.running(*f"{RUN} {options} --gap 0.1 --edge 0.2".split()):
        for done, key in enumerate(["Left", "Right", "Right"]):
            if done % 2 == 0:  # The instructions, then a break.
                person.see("text")
                person.press("space")
            screens.append(person.see("stripes"))
            person.press(key)
            person.until(lambda done=done: person.recorded() > done)
        person.press("Escape")
        assert "3 of 10 trials" in person.finish()

    trials = pd.read_csv(tmp_path / "run/trials.csv")
    assert trials["response"].tolist() == ["ccw", "cw", "cw"]
    size = json.loads((tmp_path / "run/settings.json").read_text())["responder"]["presentation"]["size"]
    degree = 40 * 500 / size
    stimulus = Grating(3 * degree, 0.75 * degree, 0, gap=0.1 * degree, edge=0.2 * degree)
    top, left = (HEIGHT - size) // 2, (WIDTH - size) // 2
    for screen, trial in zip(screens, trials.itertuples(), strict=True):
        angles = {"orientation": trial.orientation, "delta": trial.delta - trial.orientation}
        grating = replace(stimulus, **angles, phase=trial.phase, surround_phase=trial.surround_phase)
        luminance = np.full((HEIGHT, WIDTH), 0.5)
        luminance[top : top + size, left : left + size] = render(grating, size)
        assert np.abs(screen - 255 * np.sqrt(luminance)).max() <= 1
        assert np.abs(screen[:, ::-1] - 255 * np.sqrt(luminance)).max() > 100


def test_brief_stimuli_with_practice_misses_a_kill_and_a_resume(person, tmp_path):
    options = "--method staircase --deltas 20 --trials 4 --duration 0.1 --timeout 0.6 --practice 1"
    with person.running(*f"{RUN} {options}".split()):
        person.until(lambda: person.recorded() >= 1, key="space")
    before = (tmp_path / "run/trials.csv").read_text()
    with person.running(*f"{RUN} {options}".split()):
        person.see("text")
        person.until(lambda: person.recorded() > before.count("\n") - 1, key="space")
        person.until(lambda: person.recorded() == 8, key="Right")
        assert "complete" in person.finish()

    assert (tmp_path / "run/trials.csv").read_text().startswith(before)
    trials = pd.read_csv(tmp_path / "run/trials.csv")
    assert trials["trial"].tolist() == list(range(1, 9))
    assert trials["response"][0] == "missed"
    assert set(trials["response"]) == {"missed", "cw"}
    assert 0.095 < trials["duration"].min() < 0.2


PSYCHOPY_SCRIPT = """
from psychopy import data, visual

window = visual.Window((256, 256), units="pix", checkTiming=False)
smooth = {"texRes": 1024, "interpolate": True}
visual.GratingStim(window, "sin", size=256, sf=1 / 32, ori=25, phase=0.2, **smooth).draw()
window.getMovieFrame(buffer="back").save("grating.png")

run = data.ExperimentHandler(extraInfo={"participant": "P1"}, dataFileName="own", savePickle=False)
run.addData("welcome.keys", "space")
run.nextEntry()
conditions = [{"ori": 2.5, "delta": 15}, {"ori": -1, "delta": -15}, {"ori": 0, "delta": 15}]
loop = data.TrialHandler(conditions, 1, method="sequential")
run.addLoop(loop)
for _, key in zip(loop, ["right", "left", None]):
    loop.addData("key_resp.keys", key)
    run.nextEntry()
run.close()
"""


def test_psychopys_own_grating_and_table_agree_with_ours(person, tmp_path):
    with person.running("-c", PSYCHOPY_SCRIPT):
        person.finish()
    theirs = np.asarray(Image.open(tmp_path / "grating.png").convert("L"), float)
    ours = 255 * render(Grating(250, 32 * 500 / 256, 25, phase=0.2 * 360), 256)
    assert np.abs(theirs - ours)[40:-40, 40:-40].max() <= 1
    assert read_trials(tmp_path / "own.csv").to_numpy().tolist() == [
        ["P1", 15, 2.5, "cw"],
        ["P1", -15, -1, "ccw"],
        ["P1", 15, 0, "missed"],
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_one_line_says_what_to_install(command, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    result = command("experiment", "--observer", "S")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert ("xvfb" if find_spec("psychopy") else "[people]") in result.stderr
    assert not (tmp_path / "results").exists()


def test_a_simulated_run_says_so_and_is_never_replaced(command, tmp_path):
    assert "complete" in command("experiment", "--observer", "S", "--simulate", 2, "--trials", 3).stdout
    path = tmp_path / "results/experiment/simulated-S/trials.csv"
    before = path.read_text()
    assert set(read_trials(path)["observer"]) == {"simulated-S"}
    result = command("experiment", "--observer", "S", "--simulate", 2, "--trials", 4)
    assert result.returncode == 2
    assert "trials was 3, not 4" in result.stderr
    assert path.read_text() == before

from dataclasses import replace

import pandas as pd
import pytest

from illusions.people.procedures import Design
from illusions.people.run import Stopped, run_trials
from illusions.people.simulated import SimulatedObserver

DESIGN = Design("staircase", deltas=(15, 75), trials=10)


def by_phase(grating):
    """Irregular answers that are the same whenever the stimulus is."""
    return None if grating.phase < 30 else "cw" if grating.orientation > grating.phase / 60 - 3 else "ccw"


def failing_at(trial, error):
    calls = iter(range(1, 1000))

    def respond(grating):
        if next(calls) == trial:
            raise error
        return by_phase(grating)

    return respond


def test_constant_stimuli_are_balanced_and_measured_from_vertical():
    shown = []
    table = run_trials(Design(deltas=(0, 20), trials=10, limit=4, levels=5), shown.append, "S")
    assert table.groupby(["delta", "orientation"]).size().to_dict() == {
        (delta, tilt): 2 for delta in (-20, 0, 20) for tilt in (-4, -2, 0, 2, 4)
    }
    assert [grating.orientation + grating.delta for grating in shown] == table["delta"].tolist()
    assert len({(grating.surround_phase - grating.phase) // 90 % 4 for grating in shown}) == 4
    assert set(table["response"]) == {"missed"}


def test_staircases_track_a_quarter_and_three_quarters():
    table = run_trials(Design("staircase", (20,), trials=1000), SimulatedObserver(2), "simulated")
    clockwise = (table["response"] == "cw").groupby([table["delta"], table["staircase"]]).mean()
    assert clockwise.tolist() == pytest.approx([0.25, 0.75] * 2, abs=0.02)


def test_a_crash_at_trial_28_keeps_27_and_resumes_to_the_same_file(tmp_path):
    whole = run_trials(DESIGN, by_phase, "=S, 1", tmp_path / "whole")
    with pytest.raises(RuntimeError):
        run_trials(DESIGN, failing_at(28, RuntimeError), "=S, 1", tmp_path)
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 27
    assert len(run_trials(DESIGN, failing_at(4, Stopped), "=S, 1", tmp_path)) == 30
    pd.testing.assert_frame_equal(run_trials(DESIGN, by_phase, "=S, 1", tmp_path), whole)
    assert (tmp_path / "trials.csv").read_bytes() == (tmp_path / "whole/trials.csv").read_bytes()


def test_each_trial_is_on_disk_before_the_next(tmp_path):
    seen = []
    run_trials(
        DESIGN, lambda _: seen.append((tmp_path / "trials.csv").read_text().count("\n")), "S", tmp_path
    )
    assert seen == list(range(1, 41))


@pytest.mark.parametrize("lost", [1, 9])
def test_a_row_cut_short_is_mended(tmp_path, lost):
    run_trials(DESIGN, by_phase, "S", tmp_path)
    whole = (tmp_path / "trials.csv").read_bytes()
    (tmp_path / "trials.csv").write_bytes(b"".join(whole.splitlines(keepends=True)[:20])[:-lost])
    run_trials(DESIGN, by_phase, "S", tmp_path)
    assert (tmp_path / "trials.csv").read_bytes() == whole


@pytest.mark.parametrize(
    ("changes", "edit", "message"),
    [
        ({"design": replace(DESIGN, limit=6)}, str, r"limit was 8\.0, not 6"),
        ({"observer": "T"}, str, "observer was S, not T"),
        ({"settings": {"gamma": 1}}, str, "gamma was None, not 1"),
        ({}, lambda text: text.replace(",", ";"), "saved by another program"),
        ({}, lambda text: text.replace("S,15.0", "S,16.0"), "not the trial that these settings give"),
    ],
)
def test_different_runs_never_mix(tmp_path, changes, edit, message):
    run_trials(DESIGN, failing_at(9, Stopped), "S", tmp_path)
    path = tmp_path / "trials.csv"
    path.write_text(before := edit(path.read_text()))
    with pytest.raises(ValueError, match=message):
        run_trials(**{"design": DESIGN, "observer": "S"} | changes, responder=by_phase, folder=tmp_path)
    assert path.read_text() == before


@pytest.mark.parametrize("name", ["trials.csv", "settings.json"])
def test_other_files_are_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="another folder"):
        run_trials(DESIGN, by_phase, "S", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_settings_can_change_until_the_first_trial(tmp_path):
    run_trials(DESIGN, failing_at(1, Stopped), "S", tmp_path)
    assert len(run_trials(replace(DESIGN, trials=1), by_phase, "S", tmp_path)) == 4


def test_two_runs_cannot_share_a_folder(tmp_path):
    with pytest.raises(ValueError, match="Another run"):
        run_trials(DESIGN, lambda _: run_trials(DESIGN, by_phase, "S", tmp_path), "S", tmp_path)


@pytest.mark.parametrize(
    "changes", [{"deltas": (20, 20)}, {"deltas": (-20,)}, {"trials": 10**9}, {"limit": float("nan")}]
)
def test_a_bad_design_is_named(changes):
    with pytest.raises(ValueError, match=f"{next(iter(changes))} must be"):
        Design(**changes)

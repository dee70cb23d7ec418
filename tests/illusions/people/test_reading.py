import numpy as np
import pandas as pd
import pytest

from illusions.people.curve import fold
from illusions.people.fits import fit_trials
from illusions.people.procedures import Design
from illusions.people.reading import Columns, read_trials
from illusions.people.run import run_trials
from illusions.people.simulated import SimulatedObserver

COLUMNS = ["observer", "delta", "orientation", "response"]


@pytest.fixture(scope="module")
def trials():
    design = Design("staircase", (20,), trials=80)
    return pd.concat(
        [run_trials(design, SimulatedObserver(2, missed=0.05, seed=n), f"0{n}")[COLUMNS] for n in (1, 2)],
        ignore_index=True,
    )


@pytest.fixture
def read(tmp_path):
    def save_and_read(table, csv=None, **layout):
        table.to_csv(tmp_path / "run.csv", index=False, **(csv or {}))
        return read_trials(tmp_path / "run.csv", Columns(**layout))

    return save_and_read


def keyed(trials, cw, ccw):
    return trials.assign(response=trials["response"].map({"cw": cw, "ccw": ccw}))


def test_our_own_table(tmp_path):
    written = run_trials(Design(trials=9), SimulatedObserver(missed=0.1), "-S", tmp_path)
    pd.testing.assert_frame_equal(read_trials(tmp_path / "trials.csv"), written[COLUMNS])


def test_saved_again_by_a_spreadsheet(read, trials):
    saved = read(trials.rename(columns=str.upper), {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"})
    pd.testing.assert_frame_equal(saved, trials)


@pytest.mark.parametrize(
    ("cw", "ccw", "layout"),
    [
        ("Right", "left", {}),
        ("left", "right", {}),
        ("Clockwise", "Counter-clockwise", {}),
        (47, 122, {}),
        (122, 47, {}),
        ("['m']", "['z']", {"cw": "m"}),
        (1, -1, {"ccw": "-1"}),
        ("m", "z", {"cw": "z", "ccw": "m"}),
    ],
)
def test_keys_either_way_round(read, trials, cw, ccw, layout):
    pd.testing.assert_frame_equal(read(keyed(trials, cw, ccw), **layout), trials)


def test_keys_counterbalanced_between_observers(read, trials):
    mixed = keyed(trials, "right", "left").where(trials["observer"] == "01", keyed(trials, "left", "right"))
    result = read(mixed)
    pd.testing.assert_frame_equal(result, trials)
    assert "02 had the keys the other way round" in result.attrs["notes"][0]


def test_named_columns_in_radians(read, trials):
    table = trials.assign(delta=np.radians(trials["delta"]), orientation=np.radians(trials["orientation"]))
    table.columns = names = ["who", "inducer", "probe", "key"]
    layout = dict(zip(COLUMNS, names, strict=True))
    pd.testing.assert_frame_equal(read(table, **layout, units="rad"), trials)
    with pytest.raises(ValueError, match="look like radians"):
        read(table, **layout)


def test_angles_from_0_to_360(read, trials):
    turned = trials.assign(delta=trials["delta"] % 360, orientation=trials["orientation"] % 360)
    pd.testing.assert_frame_equal(read(turned), trials)


def test_psychopys_layout_with_instructions_practice_and_misses(read, trials):
    real = keyed(trials, "right", "left").fillna("None").assign(**{"key_resp.started": 1.5})
    real = real.rename(columns={"observer": "participant", "orientation": "ori", "response": "key_resp.keys"})
    instructions = pd.DataFrame([{"participant": "01", "welcome.keys": "space"}])
    result = read(pd.concat([instructions, real, instructions]))
    pd.testing.assert_frame_equal(result, trials)
    assert f"Missed trials: {(trials['response'] == 'missed').sum()} of 320" in result.attrs["notes"][0]

    practised = pd.concat([pd.DataFrame([{"ori": 8, "delta": 20, "warm_up.keys": "right"}]), real])
    pd.testing.assert_frame_equal(read(practised, response="key_resp.keys"), trials)
    with pytest.raises(ValueError, match="Say which is the response"):
        read(practised)


def test_rows_can_be_left_out(read, trials):
    table = trials.assign(Practice=(trials.index < 10), block=trials.index // 100)
    pd.testing.assert_frame_equal(read(table, where={"block": "0"}), trials[10:100].reset_index(drop=True))


@pytest.mark.parametrize(
    ("change", "layout", "message"),
    [
        (lambda t: t.drop(columns="delta"), {}, "Say which column holds the delta"),
        (lambda t: t, {"observer": "observr"}, "Nearest: observer"),
        (lambda t: t.assign(response=""), {}, "no trial has an answer"),
        (lambda t: t.head(0), {}, "has no trials"),
        (lambda t: keyed(t, "m", "z").head(4), {}, "Set cw"),
        (lambda t: keyed(t, "m", "z"), {"cw": "n", "ccw": "z"}, "no response is 'n'"),
        (lambda t: t.replace("missed", "space"), {}, "'ccw', 'cw', 'space'"),
        (lambda t: t.assign(orientation=t["orientation"] + 90), {}, "from vertical"),
        (lambda t: t.assign(orientation=t["orientation"].where(t.index > 5)), {}, "must be a number"),
        (lambda t: t.assign(observer=t["observer"].where(t.index != 1)), {}, "line 3 has no observer"),
        (lambda t: t, {"units": "rad"}, "not radians"),
    ],
)
def test_what_is_ambiguous_is_named(read, trials, change, layout, message):
    with pytest.raises(ValueError, match=message):
        read(change(trials), **layout)


def test_mathot_trials_give_a_repulsive_aftereffect(data):
    path = data / "human/trials/mathot2013_tilt_aftereffect_exp1.csv"
    trials = read_trials(path, Columns(delta="a_tilt", orientation="t_tilt", units="rad"))
    assert "'122' is clockwise" in " ".join(trials.attrs["notes"])
    curve = fold(fit_trials(trials, samples=200))
    assert dict(curve["bias"].sizes) == {"observer": 8, "delta": 2}
    assert (curve["group_low"].sel(delta=[15, 30]) > 0).all()


def test_rokem_run_with_comment_lines_and_padded_names(data):
    path = data / "human/trials/rokem2013_surround_suppression_one_run.csv"
    trials = read_trials(path, Columns(delta=0, orientation="ask_contrast", response="answer"))
    expected = pd.read_csv(path, comment="#")
    assert trials["orientation"].tolist() == pytest.approx(expected["ask_contrast"].tolist())
    assert len(set(zip(trials["response"], expected["answer"], strict=True))) == expected["answer"].nunique()
    assert np.isfinite(fit_trials(trials, samples=200)["psv"].item())

"""Reading trials: this project's tables, PsychoPy's own, and any other with named columns."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from illusions.people.procedures import MISSED
from illusions.people.record import recorded_condition
from illusions.people.responses import as_code, interpret
from stimuli.angles import wrap
from stimuli.tables import Table, column_key, is_blank, read_table

USUAL_NAMES = {
    "observer": ("observer", "participant", "subject", "subject_nr"),
    "delta": ("delta", "surround_orientation", "surround_ori"),
    "orientation": ("orientation", "centre_orientation", "center_orientation", "ori"),
    "response": ("response",),
}


@dataclass(frozen=True)
class Columns:
    """Where a table keeps things. A column left as None is looked for under its `USUAL_NAMES`."""

    observer: str | None = None
    """Without such a column, the file's name stands for the observer."""
    delta: str | float | None = None
    """The surround's orientation from vertical: a column, or one value for the whole table."""
    orientation: str | None = None
    response: str | None = None
    """Also found in PsychoPy's `….keys`."""
    cw: str | None = None
    """The response that means clockwise."""
    ccw: str | None = None
    units: Literal["deg", "rad"] | None = None
    """Degrees unless stated, but angles that look like radians are refused."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Keep only the rows with these values in these columns."""

    def __post_init__(self) -> None:
        if self.units not in ("deg", "rad", None):
            raise ValueError(f"units must be deg or rad, not {self.units!r}.")

    def names(self, role: str) -> tuple[str, ...]:
        given = getattr(self, role)
        return (given,) if isinstance(given, str) else USUAL_NAMES[role]


def read_trials(paths: Path | str | Sequence[Path | str], columns: Columns | None = None) -> pd.DataFrame:
    """Return `observer`, `delta` and `orientation` in degrees, and `response`: cw, ccw or missed.

    `attrs["notes"]` lists, as sentences for the user, what was left out or inferred.
    """
    files = [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]
    if not files or len({file.resolve() for file in files}) < len(files):
        raise ValueError("Give one or more tables of trials, each only once.")
    stems = [file.stem for file in files]
    tables, notes = [], []
    for file in files:
        name = file.stem if stems.count(file.stem) == 1 else str(file)
        table, own_notes = _read(file, columns or Columns(), name)
        tables.append(table)
        notes += [f"{file}: {note}" for note in own_notes]
    trials = pd.concat(tables, ignore_index=True)
    trials.attrs["notes"] = notes + _pooling_notes(files, tables)
    return trials


def _pooling_notes(files: Sequence[Path], tables: Sequence[pd.DataFrame]) -> list[str]:
    """An observer's trials are pooled over files, unless our own records show different stimuli."""
    found: dict[str, list[Path]] = {}
    for file, table in zip(files, tables, strict=True):
        for observer in table["observer"].unique():
            found.setdefault(observer, []).append(file)
    notes = []
    for observer, own in found.items():
        shown = [each for file in own if (each := recorded_condition(file)) is not None]
        if any(each != shown[0] for each in shown):
            raise ValueError(
                f"{observer} was tested under different conditions in {', '.join(map(str, own))}. "
                "Fit each condition by itself."
            )
        if len(own) > 1:
            notes.append(f"The trials of {observer} are pooled over {len(own)} files.")
    spellings = Counter(observer.casefold() for observer in found)
    if alike := [observer for observer in found if spellings[observer.casefold()] > 1]:
        notes.append(
            f"These names differ only in letter case, and count as different observers: {', '.join(alike)}."
        )
    return notes


def _read(path: Path, columns: Columns, unnamed: str) -> tuple[pd.DataFrame, list[str]]:
    table = read_table(path, [name for role in USUAL_NAMES for name in columns.names(role)])
    for name, value in columns.where.items():
        table = table.select([as_code(cell) == as_code(str(value)) for cell in table.text(name)])
    table, response, notes = _trial_rows(table, columns)
    if not table.rows:
        raise ValueError(
            f"{path} has no trials{' that match ' + str(columns.where) if columns.where else ''}."
        )

    delta, orientation = _angles(table, columns)
    trials = pd.DataFrame(
        {
            "observer": _observers(table, columns) or unnamed,
            "delta": delta,
            "orientation": orientation,
            "response": [as_code(cell) for cell in table.text(response)],
        }
    )
    try:
        trials["response"], decisions = interpret(trials, columns.cw, columns.ccw)
    except ValueError as error:
        raise ValueError(f"In column '{response}' of {path}, {error}") from None
    if missed := int((trials["response"] == MISSED).sum()):
        decisions.append(f"Missed trials: {missed} of {len(trials)}.")
    return trials, notes + decisions


def _trial_rows(table: Table, columns: Columns) -> tuple[Table, str, list[str]]:
    """Drop instructions, practice and trials without a surround, and find the response column."""
    notes = []
    if "practice" in table and "practice" not in map(column_key, columns.where):
        real = [as_code(cell) not in ("1", "true", "yes") for cell in table.text("practice")]
        if not all(real):
            notes.append(f"Practice trials left out: {real.count(False)}.")
        table = table.select(real)

    tilted = _filled(table, _column(table, columns, "orientation"))
    response = _response_column(table.select(tilted.tolist()), columns)
    answered = _filled(table, response)
    surrounded = tilted if _is_number(columns.delta) else _filled(table, _column(table, columns, "delta"))
    # PsychoPy leaves a keyboard's start time blank in the rows of routines that do not have it.
    started = f"{response.removesuffix('.keys')}.started"
    asked = answered | _filled(table, started) if started in table else np.ones_like(answered)
    if alone := int((tilted & ~surrounded & asked).sum()):
        notes.append(f"Trials with no delta left out: {alone}.")
    return table.select((surrounded & asked & (tilted | answered)).tolist()), response, notes


def _column(table: Table, columns: Columns, role: str) -> str:
    names = columns.names(role)
    name = next((name for name in names if name in table), names[0])
    try:
        table.text(name)
    except ValueError as error:
        raise ValueError(f"{error} Say which column holds the {role}.") from None
    return name


def _response_column(table: Table, columns: Columns) -> str:
    if columns.response is None and "response" not in table:
        keyboards = [name for name in table.columns if name.endswith(".keys") and _filled(table, name).any()]
        if len(keyboards) > 1:
            raise ValueError(
                f"{table.path} has keys in {' and '.join(keyboards)}. Say which is the response."
            )
        if keyboards:
            return keyboards[0]
    return _column(table, columns, "response")


def _observers(table: Table, columns: Columns) -> list[str] | None:
    if columns.observer is None and not any(name in table for name in columns.names("observer")):
        return None
    names = table.text(_column(table, columns, "observer"))
    if any(names) and not all(names):
        raise ValueError(f"{table.where(names.index(''))} has no observer. Fill in that column on every row.")
    return names if any(names) else None


def _angles(table: Table, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    orientation = np.array(table.numbers(_column(table, columns, "orientation"), required=True), float)
    if _is_number(columns.delta):
        delta: np.ndarray = np.full(len(orientation), columns.delta, float)
    else:
        delta = np.array(table.numbers(_column(table, columns, "delta"), required=True), float)

    largest = np.abs(delta).max()
    if columns.units is None and largest < 2 * math.pi and (delta % 0.5).any():
        raise ValueError(f"The angles in {table.path} look like radians. Set units to rad, or else to deg.")
    if columns.units == "rad":
        if largest > 2 * math.pi + 0.01:
            raise ValueError(
                f"{table.path} has a delta of {largest:g}, which is not radians. Set units to deg."
            )
        delta, orientation = np.degrees(delta).round(2), np.degrees(orientation)
    orientation = wrap(orientation).round(6)
    if np.median(np.abs(orientation)) > 45:
        raise ValueError(f"The centres in {table.path} are far from 0°. Measure both angles from vertical.")
    if len(np.unique(wrap(delta + orientation).round(2))) < len(np.unique(delta.round(2))) / 2:
        raise ValueError(f"In {table.path}, delta moves with the centre's tilt. Measure it from vertical.")
    return np.where(np.abs(delta) <= 90, delta, wrap(delta)).round(6) + 0.0, orientation


def _filled(table: Table, name: str) -> np.ndarray:
    return np.array([not is_blank(cell) for cell in table.text(name)], bool)


def _is_number(delta: str | float | None) -> bool:
    return delta is not None and not isinstance(delta, str)

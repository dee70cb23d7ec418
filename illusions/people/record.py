"""A run's folder: its settings, and a table that only ever grows by whole trials."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from networks.atomic import atomic
from stimuli.tables import Table, as_text, read_table

SIMULATED, MODEL = "simulated-", "model-"  # These begin the names of observers who are not people.
TRIALS, SETTINGS = "trials.csv", "settings.json"
COLUMNS = (
    *("observer", "delta", "orientation", "response"),
    *("trial", "staircase", "phase", "surround_phase", "rt", "duration", "time"),
)
_FORMAT = {"format": "askew trials 1"}
_ELSEWHERE = "To start a new run, choose another folder with --out."


@contextmanager
def claim(folder: Path, settings: Mapping[str, Any]) -> Iterator[Table]:
    """Hold `folder` for a run with these settings, and yield the trials that it already has."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".running")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another run is writing to {folder}. {_ELSEWHERE}") from None
    try:
        yield _resume(folder, json.loads(json.dumps({**_FORMAT, **settings}, default=float)))
    finally:
        lock.release()


def recorded_condition(trials: Path) -> Any:
    """What the observer was shown, if `trials` is one of our runs with its settings beside it."""
    if trials.name != TRIALS or not (trials.parent / SETTINGS).is_file():
        return None
    match json.loads((trials.parent / SETTINGS).read_bytes()):
        case {"responder": {"degrees": degrees, "presentation": {"duration": duration}}}:
            return degrees, duration  # The same on any monitor.
        case {"design": {"stimulus": stimulus}, "responder": responder}:
            return stimulus, responder
    return None


def append(folder: Path, row: Mapping[str, Any]) -> None:
    """Return once the trial is on disk."""
    with (folder / TRIALS).open("ab") as file:
        file.write(_line(row[name] for name in COLUMNS))
        file.flush()
        os.fsync(file.fileno())


def _resume(folder: Path, settings: dict[str, Any]) -> Table:
    path, header = folder / TRIALS, _line(COLUMNS)
    saved = _saved_settings(folder / SETTINGS)
    content = path.read_bytes() if path.exists() else header
    if content == header:
        for name, text in ((SETTINGS, json.dumps(settings, indent=2).encode() + b"\n"), (TRIALS, header)):
            with atomic(folder / name) as draft:
                draft.write_bytes(text)
    elif saved is None:
        raise ValueError(f"{path} has no {SETTINGS} beside it, so it cannot be continued. {_ELSEWHERE}")
    elif changes := "; ".join(_differences(saved, settings)):
        raise ValueError(
            f"{path} was recorded with other settings: {changes}. Repeat those to continue it. {_ELSEWHERE}"
        )
    elif content.splitlines()[:1] != header.splitlines():
        raise ValueError(f"{path} has been saved by another program, so it cannot be continued. {_ELSEWHERE}")
    else:
        _mend_last_line(path, content)
    return read_table(path, COLUMNS)


def _saved_settings(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        saved = json.loads(path.read_bytes())
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != _FORMAT["format"]:
        raise ValueError(f"{path} is damaged, or is not the settings of an experiment. {_ELSEWHERE}")
    return saved


def _differences(saved: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
    for name in saved | given:
        old, new = saved.get(name), given.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new:
            yield f"{name} was {old}, not {new}"


def _mend_last_line(path: Path, content: bytes) -> None:
    """Drop a row that a power cut left unfinished, so that its trial is shown again."""
    last = content.rpartition(b"\n")[2]
    if not last:
        return
    cells = next(csv.reader([last.decode(errors="replace")]))
    with path.open("ab") as file:
        if len(cells) < len(COLUMNS):
            file.truncate(len(content) - len(last))
        else:
            file.write(b"\n")


def _line(cells: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(as_text, cells))
    return line.getvalue().encode()

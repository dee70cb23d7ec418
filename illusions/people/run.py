"""Taking a responder through a design. People, simulated observers and networks all come through here."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from illusions.people import record
from illusions.people.procedures import CCW, CW, MISSED, Design, Track, Trial, sequence
from stimuli.gratings import Grating
from stimuli.tables import Table, is_blank


@dataclass(frozen=True)
class Answer:
    """A response, with its timing if the responder has any."""

    response: str
    rt: float | None = None
    """Seconds from stimulus onset."""
    duration: float | None = None
    """Seconds for which the stimulus was on the screen, as measured."""
    time: str | None = None


type Responder = Callable[[Grating], Answer | str | None]


class Stopped(Exception):
    """Raised by a responder to end the run early."""


def run_trials(
    design: Design,
    responder: Responder,
    observer: str,
    folder: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    before_trial: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """Ask `responder` whether each centre is "cw" or "ccw" of vertical. None is a missed trial.

    With a `folder`, each trial is in its `trials.csv` before the next starts, and a later call continues
    the run, provided that the design, the observer and the responder's own `settings` are the same.
    Returns every trial of the run so far.
    """
    if is_blank(observer) or not observer.isprintable() or observer != observer.strip() or len(observer) > 64:
        raise ValueError(f"{observer!r} cannot name an observer in a table. Use a short code, such as S01.")
    identity = {"observer": observer, "design": asdict(design), "responder": dict(settings or {})}
    trials = sequence(design)
    with nullcontext() if folder is None else record.claim(Path(folder), identity) as earlier:
        rows = [] if earlier is None else list(_replay(earlier, trials, observer))
        with suppress(Stopped):
            for trial, track in trials:
                before_trial(len(rows), design.total)
                answer = _as_answer(responder(design.grating(trial)))
                rows.append(_row(observer, len(rows), trial, answer))
                if folder is not None:
                    record.append(Path(folder), rows[-1])
                track.update(answer.response)
    table = pd.DataFrame(rows, columns=record.COLUMNS)
    return table.astype(dict.fromkeys(("delta", "orientation", "staircase", "rt", "duration"), float))


def _replay(table: Table, trials: Iterator[tuple[Trial, Track]], observer: str) -> Iterator[dict[str, Any]]:
    """Feed the recorded answers to the sequence, which must then ask for the recorded trials."""
    shown = {name: table.numbers(name) for name in ("delta", "orientation", "phase", "surround_phase")}
    timing = zip(table.numbers("rt"), table.numbers("duration"), table.text("time"), strict=True)
    for row, (response, (rt, duration, time)) in enumerate(zip(table.text("response"), timing, strict=True)):
        trial, track = next(trials, (None, None))
        if (
            trial is None
            or track is None
            or response not in (CW, CCW, MISSED)
            or not all(math.isclose(shown[name][row] or 0, getattr(trial, name)) for name in shown)
        ):
            raise ValueError(
                f"{table.where(row)} is not the trial that these settings give, so the run cannot be "
                "continued. Restore the file if it was edited, or choose another folder with --out."
            )
        track.update(response)
        yield _row(observer, row, trial, Answer(response, rt, duration, time or None))


def _as_answer(reply: Answer | str | None) -> Answer:
    answer = reply if isinstance(reply, Answer) else Answer(MISSED if reply is None else reply)
    if answer.response not in (CW, CCW, MISSED):
        raise ValueError(f"A responder must return 'cw', 'ccw' or None, not {answer.response!r}.")
    return answer


def _row(observer: str, done: int, trial: Trial, answer: Answer) -> dict[str, Any]:
    return {"observer": observer, "trial": done + 1, **vars(trial), **vars(answer)}

"""Which trial comes next. The sequence depends only on the design and on the answers so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stimuli.gratings import Grating

CW, CCW, MISSED = "cw", "ccw", "missed"
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Trial:
    """`delta` is the surround's orientation and `orientation` the centre's, both from vertical."""

    delta: float
    orientation: float
    phase: float
    surround_phase: float
    staircase: float | None = None
    """The proportion of clockwise answers that this trial's staircase tracks."""


@dataclass(frozen=True)
class Design:
    """The trials of one run. Angles are in degrees."""

    method: Literal["constant", "staircase"] = "constant"
    deltas: tuple[float, ...] = (10, 20, 40, 70)
    """Each is shown as +Δ and as −Δ."""
    trials: int = 72
    """For each signed Δ."""
    limit: float = 8.0
    """The centre's largest tilt."""
    levels: int = 9
    """Constant stimuli: the number of tilts, evenly spaced within ±limit."""
    step: float = 0.5
    """Staircases: the smallest step."""
    stimulus: Grating = Grating(radius=160, wavelength=40, orientation=0, delta=0)  # noqa: RUF009 (frozen)
    """Its sizes and contrasts hold throughout. Each trial sets its orientations and phases."""
    seed: int = 0

    def __post_init__(self) -> None:
        distinct = len(set(self.deltas)) == len(self.deltas) > 0
        rules = {
            "method": (self.method in ("constant", "staircase"), "constant or staircase"),
            "deltas": (distinct and all(0 <= d <= 90 for d in self.deltas), "distinct and from 0 to 90"),
            "trials": (1 <= self.total <= MAX_TRIALS, f"at least 1, and at most {MAX_TRIALS:,} in all"),
            "limit": (0 < self.limit <= 45, "more than 0 and at most 45"),
            "levels": (2 <= self.levels <= 1000, "from 2 to 1,000"),
            "step": (0 < self.step < math.inf, "more than 0"),
            "seed": (self.seed >= 0, "0 or more"),
        }
        for name, (holds, allowed) in rules.items():
            if not holds:
                raise ValueError(f"{name} must be {allowed}, not {getattr(self, name)}.")
        self.grating(Trial(0, 0, 0, 0))

    @property
    def surrounds(self) -> list[float]:
        return sorted({sign * delta + 0.0 for delta in self.deltas for sign in (-1, 1)})

    @property
    def total(self) -> int:
        return self.trials * len(self.surrounds)

    def grating(self, trial: Trial) -> Grating:
        return replace(
            self.stimulus,
            orientation=trial.orientation,
            delta=trial.delta - trial.orientation,
            phase=trial.phase,
            surround_phase=trial.surround_phase,
        )


def sequence(design: Design) -> Iterator[tuple[Trial, "Track"]]:
    """Yield each trial with its track, which must be told the response before the next trial is drawn.

    Every round shows each surround once, in random order. Both phases are random on every trial.
    """
    rng = np.random.default_rng(design.seed)
    tracks = {delta: _shuffled(_tracks(design), rng) for delta in design.surrounds}
    surrounds = _shuffled(design.surrounds, rng)
    for _ in range(design.total):
        delta = next(surrounds)
        track = next(tracks[delta])
        phase, surround_phase = rng.integers(360, size=2).tolist()
        yield Trial(delta, round(track.orientation, 6) + 0.0, phase, surround_phase, track.target), track


def practice(design: Design, count: int) -> Iterator[Grating]:
    """Yield the centre alone, at the largest tilt either way, so that there is a right answer."""
    rng = np.random.default_rng([design.seed, 1])
    tilts = _shuffled([-design.limit, design.limit] * 2, rng)
    for _ in range(count):
        yield replace(design.grating(Trial(0, next(tilts), rng.uniform(0, 360), 0)), surround_contrast=0)


@dataclass
class Track:
    """A constant stimulus: one tilt, whatever the answers."""

    orientation: float
    target: float | None = None

    def update(self, response: str) -> None:
        """Take the answer to this track's latest trial."""


class Staircase(Track):
    """Weighted up–down staircase (Kaernbach 1991) for the tilt called clockwise 25% or 75% of the time.

    Steps one way are three times those the other way. They start four times their final size, and are halved
    at the first and second reversals. A missed trial changes nothing.
    """

    def __init__(self, target: float, step: float, limit: float) -> None:
        super().__init__(math.copysign(limit / 2, target - 0.5), target)
        unit = step / min(target, 1 - target)
        self._moves = {CW: -unit * (1 - target), CCW: unit * target}
        self._limit = limit
        self._gain = 4.0
        self._previous: str | None = None

    def update(self, response: str) -> None:
        if response == MISSED:
            return
        if self._previous not in (None, response):
            self._gain = max(self._gain / 2, 1)
        self._previous = response
        moved = self.orientation + self._gain * self._moves[response]
        self.orientation = min(max(moved, -self._limit), self._limit)


def _tracks(design: Design) -> list[Track]:
    if design.method == "staircase":
        return [Staircase(target, design.step, design.limit) for target in (0.25, 0.75)]
    return [Track(tilt) for tilt in np.linspace(-design.limit, design.limit, design.levels).tolist()]


def _shuffled[Item](items: Sequence[Item], rng: np.random.Generator) -> Iterator[Item]:
    """Yield all the items in random order, again and again."""
    while True:
        yield from (items[index] for index in rng.permutation(len(items)))

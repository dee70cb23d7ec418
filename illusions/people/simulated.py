"""A simulated observer, for planning a study and for checking the analysis against known answers."""

import math
from collections.abc import Callable

import numpy as np

from illusions.people.procedures import CCW, CW
from stimuli.angles import wrap
from stimuli.gratings import Grating


class SimulatedObserver:
    """A responder that reads a grating's parameters, not its pixels. Angles are in degrees.

    Args:
        bias: Repulsion from the surround: one number for every oblique Δ, or a function of |Δ|.
        threshold: Standard deviation of the noise in the tilt that is seen.
        lapse: Proportion of answers that are guesses.
        offset: The tilt that looks vertical when the surround has no effect.
        missed: Proportion of trials without an answer.
    """

    def __init__(
        self,
        bias: float | Callable[[float], float] = 0.0,
        threshold: float = 1.5,
        lapse: float = 0.0,
        offset: float = 0.0,
        missed: float = 0.0,
        seed: int = 0,
    ) -> None:
        if not (0 <= threshold < math.inf and 0 <= lapse <= 1 and 0 <= missed <= 1):
            raise ValueError(
                "threshold must be 0 or more, and lapse and missed from 0 to 1, "
                f"not {threshold}, {lapse} and {missed}."
            )
        if not callable(bias) and not math.isfinite(bias):
            raise ValueError(f"bias must be a number of degrees, not {bias}.")
        self.bias = bias if callable(bias) else lambda _: bias
        self.threshold, self.lapse, self.offset, self.missed = threshold, lapse, offset, missed
        self._rng = np.random.default_rng([seed, 2])

    def __call__(self, grating: Grating) -> str | None:
        surround = 0 if grating.delta is None else wrap(round(grating.orientation + grating.delta, 6))
        repulsion = np.sign(surround) * self.bias(abs(surround)) if surround % 90 else 0
        seen = self._rng.normal(grating.orientation - self.offset - repulsion, self.threshold)
        if self._rng.random() < self.lapse:
            seen = self._rng.normal()
        if self._rng.random() < self.missed:
            return None
        return CW if seen > 0 else CCW

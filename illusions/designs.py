"""Which gratings an observer sees, and how its answers become a bias by Δ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from illusions.estimates import Estimate, from_polynomial, over_centres
from illusions.verdicts import window_weights
from stimuli.angles import wrap
from stimuli.gratings import CANVAS, Grating, render
from stimuli.samplers import RADII, WAVELENGTHS, sample_test, sample_train

DELTAS = np.arange(0, 91, 10)
SUMMARIES = np.eye(len(DELTAS)), window_weights(DELTAS)  # The curve and the windows, as weights on `DELTAS`.
PARAMETERS = [each.name for each in fields(Grating) if each.name != "delta"]
OF_THE_CENTRE = ("radius", "wavelength", "contrast", "edge")  # Fixed for the decoder's gratings too.
MEASURED = DELTAS[1:-1]  # At 0° and 90°, +Δ and −Δ are one stimulus, so the bias is zero.
CENTRE_RANGE, GRATING_RANGE = (12, 2_000), (30, 200_000)


@dataclass(frozen=True)
class Paired:
    """Each Δ has its own centres. A centre has two surrounds: at +Δ, and at −Δ in the opposite phase."""

    centres: int = 20  # At each Δ.
    gratings: int = 120  # Single gratings, on which the decoder is fitted.
    seed: int = 0
    fixed: Mapping[str, float] = field(default_factory=dict)  # Stimulus parameters that are not sampled.

    name = "paired"
    draw = staticmethod(render)  # A stimulus and a size, to grey H×W or colour 3×H×W.
    patch_share = 0.5  # Units are read across this share of the smallest centre's diameter.

    def __post_init__(self) -> None:
        for name, (least, most) in {"centres": CENTRE_RANGE, "gratings": GRATING_RANGE}.items():
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from {least} to {most:,}, not {getattr(self, name):,}.")
        for name in self.fixed.keys() - PARAMETERS:
            raise ValueError(f"No stimulus parameter '{name}'. Choose from {', '.join(PARAMETERS)}.")
        if "surround_phase" in self.fixed and "phase" not in self.fixed:
            raise ValueError(
                "surround_phase means nothing while the centre's is random. Fix phase too, as phase=0."
            )

    @property
    def patch(self) -> float:
        """The side of the patch of units read, as a share of the canvas."""
        return self.patch_share * self.fixed.get("radius", RADII[0]) / CANVAS

    @cached_property
    def training(self) -> list[Grating]:
        fixed = {name: value for name, value in self.fixed.items() if name in OF_THE_CENTRE}
        return [replace(grating, **fixed) for grating in self._singles()]

    @cached_property
    def tests(self) -> list[Grating]:
        return [replace(grating, **self.fixed) for grating in self._surrounded()]

    @property
    def references(self) -> list[Grating]:
        """For each test, where its statistics are held. A pair shares them, so that their effect cancels."""
        return [each for each in aligned(self.tests[::2]) for _ in range(2)]

    def estimate(self, decoded: np.ndarray) -> tuple[Estimate, Estimate]:
        """The bias at `DELTAS` and in the windows, from refits × tests of decoded orientations."""
        errors = self._errors(decoded).reshape(len(decoded), len(MEASURED), self.centres, 2)
        radii = np.reshape([grating.radius for grating in self.tests[::2]], errors.shape[1:3])
        trend = None if "radius" in self.fixed else radii - np.mean(RADII)
        bias = (errors[..., 1] - errors[..., 0]) / 2
        curve, windows = (over_centres(bias, trend, weights[:, 1:-1]) for weights in SUMMARIES)
        return curve, windows

    def _errors(self, decoded: np.ndarray) -> np.ndarray:
        return wrap(decoded - np.array([grating.orientation for grating in self.tests]))

    def _singles(self) -> list[Grating]:
        return [centre for centre, _ in balanced(self.gratings, np.random.default_rng([self.seed, 2]))]

    def _surrounded(self) -> list[Grating]:
        """In the order Δ × centre × sign."""
        rng = np.random.default_rng([self.seed, 3])
        return [
            replace(centre, delta=float(sign * delta), surround_phase=(centre.phase + lag + phase) % 360)
            for delta in MEASURED
            for centre, lag in balanced(self.centres, rng)
            for sign, phase in ((1, 0), (-1, 180))
        ]


@dataclass(frozen=True)
class Paper(Paired):
    """Appendix C of Linsley et al. 2020: one random surround a centre, and a fourth-order fit."""

    centres: int = 1_000
    gratings: int = 100_000

    name = "paper"
    patch_share = 0.0

    @property
    def references(self) -> list[Grating]:
        return aligned(self.tests)

    def estimate(self, decoded: np.ndarray) -> tuple[Estimate, Estimate]:
        delta = np.array([grating.delta for grating in self.tests], dtype=float)
        bias = -np.sign(delta) * self._errors(decoded)
        curve, windows = (from_polynomial(np.abs(delta), bias, DELTAS, weights) for weights in SUMMARIES)
        return curve, windows

    def _singles(self) -> list[Grating]:
        return sample_train(self.gratings, self.seed)

    def _surrounded(self) -> list[Grating]:
        return sample_test(self.centres, self.seed)


PROTOCOLS = {design.name: design for design in (Paired, Paper)}


def aligned(gratings: Sequence[Grating]) -> list[Grating]:
    """The same stimuli with Δ = 0."""
    return [replace(grating, delta=0.0) for grating in gratings]


def balanced(count: int, rng: np.random.Generator) -> list[tuple[Grating, float]]:
    """A Latin hypercube over Appendix C's ranges: single gratings, each with a phase lag for a surround."""
    ranges = (RADII, WAVELENGTHS, (-90, 90), (0, 360), (0, 360))
    columns = [low + (high - low) * (rng.permutation(count) + rng.random()) / count for low, high in ranges]
    return [(Grating(*row[:4]), row[4]) for row in np.transpose(columns).tolist()]

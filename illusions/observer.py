"""A model as an observer: a probe and the decoders that turn its activity into orientation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr
from scipy.stats import binned_statistic

from decoders.probe import Probe
from decoders.readouts import Decoder, fit_decoder
from decoders.trial import Features
from illusions.curves import curve_dataset
from illusions.designs import DELTAS, Paired
from stimuli.angles import wrap
from stimuli.gratings import Grating, render

Progress = Callable[[str, int, int], None]

ORIENTATION_BINS = np.arange(-90, 91, 15)
REACH_CHECKS = 64  # The smallest stimuli, which are compared with their twins at Δ = 0.
UNCHANGED = 1e-3  # A relative change that rounding can explain.


def aligned(gratings: Sequence[Grating]) -> list[Grating]:
    """The same stimuli with Δ = 0."""
    return [replace(grating, delta=0.0) for grating in gratings]


def relative_change(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each stimulus's change, as a share of how much the reference differs among stimuli."""
    change, spread = (
        np.linalg.norm(each.reshape(len(each), -1), axis=1)
        for each in (features - reference, reference - reference.mean(0))
    )
    return change / max(spread.mean(), 1e-3 * np.abs(reference).max(), 1e-30)


@dataclass
class Observer:
    """Making one shows the model the design's single gratings."""

    probe: Probe
    design: Paired
    decoder: str = "two-layer"
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self._training = self.read(self.design.training, "single gratings")
        self._read_tests: dict[bool, tuple[Features, Features]] = {}

    def read(self, gratings: Sequence[Grating], label: str = "", held: bool = False) -> Features:
        """For each layer, gratings × calls × units × channels."""
        progress = self.progress and partial(self.progress, f"{self.probe.name}: {label}")
        partners = aligned(gratings) if held else None
        return self.probe.read(gratings, render, patch=self.design.patch, held_at=partners, progress=progress)

    def fit(self, layer: str, call: int = -1, shuffled: bool = False) -> tuple[Decoder, np.ndarray]:
        """A decoder for `layer`, and its error on each single grating when that was held out."""
        angles, seed = self._angles(), self.design.seed
        labels = np.random.default_rng([seed, 4]).permutation(angles) if shuffled else angles
        decode, held_out = fit_decoder(self._training[layer][:, call], labels, self.decoder, seed=seed)
        return decode, np.abs(wrap(held_out - angles))

    def calls(self, layer: str) -> int:
        return self._training[layer].shape[1]

    def curve(self, layer: str, call: int = -1, held: bool = False, shuffled: bool = False) -> xr.Dataset:
        """The tilt curve at one call of one layer, with its verdict."""
        return self._curve(*self.fit(layer, call, shuffled), layer, call, held)

    def frozen_curve(self, layer: str, decode: Decoder) -> xr.Dataset:
        """The tilt curve under a decoder that was fitted elsewhere, and never saw these single gratings."""
        errors = np.abs(wrap(decode(self._training[layer][:, -1]) - self._angles())).mean(0)
        return self._curve(decode, errors, layer, -1, held=False)

    def _curve(self, decode: Decoder, errors: np.ndarray, layer: str, call: int, held: bool) -> xr.Dataset:
        tests, twins = (features[layer][:, call] for features in self._tests(held))
        reached = relative_change(tests[self._smallest()], twins).max() > UNCHANGED
        bias, windows = self.design.estimate(decode(tests))
        curve = curve_dataset(DELTAS, bias.mean, bias.interval(), windows, errors.mean(), reached)
        binned = binned_statistic(self._angles(), errors, bins=ORIENTATION_BINS).statistic
        middles = {"orientation_bin": (ORIENTATION_BINS[1:] + ORIENTATION_BINS[:-1]) / 2}
        return curve.assign(decoding_error=errors.mean(), error_by_orientation=xr.DataArray(binned, middles))

    def _angles(self) -> np.ndarray:
        return np.array([grating.orientation for grating in self.design.training])

    def _smallest(self) -> np.ndarray:
        return np.argsort([grating.radius for grating in self.design.tests], kind="stable")[:REACH_CHECKS]

    def _tests(self, held: bool) -> tuple[Features, Features]:
        if held not in self._read_tests:
            tests, label = self.design.tests, "statistics held" if held else "with surrounds"
            twins = aligned([tests[index] for index in self._smallest()])
            self._read_tests[held] = self.read(tests, label, held=held), self.read(twins, label, held=held)
        return self._read_tests[held]

"""A model as an observer: a probe and the decoders that turn its activity into orientation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import getfile
from pathlib import Path

import numpy as np
import xarray as xr

from decoders.cache import content_key, open_cache
from decoders.fingerprint import function_hash
from decoders.probe import Probe
from decoders.readouts import Decoder, fit_decoder
from decoders.trial import Features
from illusions.curves import curve_dataset
from illusions.designs import DELTAS, Paired, aligned
from networks.progress import Progress
from stimuli.angles import wrap
from stimuli.gratings import Grating, render

ORIENTATION_BINS = np.arange(-90, 91, 15)
REACH_CHECKS = 8  # The smallest stimuli, which are compared with their twins at Δ = 0.
UNCHANGED = 1e-3  # A relative change that rounding can explain.


def relative_change(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each stimulus's change, as a share of how much the reference differs among stimuli."""
    change, spread = (
        np.linalg.norm(each.reshape(len(each), -1), axis=1)
        for each in (features - reference, reference - reference.mean(0))
    )
    return change / max(spread.mean(), 1e-3 * np.abs(reference).max(), 1e-30)


@dataclass
class Observer:
    probe: Probe
    design: Paired
    decoder: str = "two-layer"
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self._read_tests: dict[bool, Features] = {}

    def read(
        self, gratings: Sequence[Grating], label: str = "", held_at: Sequence[Grating] | None = None
    ) -> Features:
        """For each layer, gratings × calls × units × channels."""
        progress = self.progress and partial(self.progress, f"{self.probe.name}: {label}")
        draw, patch = self.design.draw, self.design.patch
        return self.probe.read(gratings, draw, patch=patch, held_at=held_at, progress=progress)

    def fit(self, layer: str, call: int = -1, shuffled: bool = False) -> tuple[Decoder, np.ndarray]:
        """A decoder for `layer`, and its error on each single grating when that was held out."""
        angles, seed = self._angles(), self.design.seed
        labels = np.random.default_rng([seed, 4]).permutation(angles) if shuffled else angles
        decode, held_out = fit_decoder(self._training[layer][:, call], labels, self.decoder, seed=seed)
        return decode, np.abs(wrap(held_out - angles))

    def calls(self, layer: str) -> int:
        return self.probe.trial.responses[layer].shape[1]

    def curve(self, layer: str, call: int = -1, held: bool = False, shuffled: bool = False) -> xr.Dataset:
        """The tilt curve at one call of one layer, with its verdict."""
        key = content_key(self._identity, self.probe.keys[layer], call, held, shuffled)
        with open_cache() as cache:
            if (answers := cache.get(key)) is None:
                answers = self._answers(*self.fit(layer, call, shuffled), layer, call, held)
                cache.put(key, answers)
        return self._curve(**answers)

    def frozen_curve(self, layer: str, decode: Decoder) -> xr.Dataset:
        """The tilt curve under a decoder that was fitted elsewhere, and never saw these single gratings."""
        errors = np.abs(wrap(decode(self._training[layer][:, -1]) - self._angles())).mean(0)
        return self._curve(**self._answers(decode, errors, layer, -1, held=False))

    def _answers(self, decode: Decoder, errors: np.ndarray, layer: str, call: int, held: bool) -> Features:
        tests, twins = np.split(self._tests(held)[layer][:, call], [len(self.design.tests)])
        return {
            "decoded": decode(tests),
            "errors": errors,
            "change": relative_change(tests[self._smallest()], twins),
        }

    def _curve(self, decoded: np.ndarray, errors: np.ndarray, change: np.ndarray) -> xr.Dataset:
        bias, windows = self.design.estimate(decoded)
        curve = curve_dataset(
            DELTAS, bias.mean, bias.interval(), windows, errors.mean(), change.max() > UNCHANGED
        )
        counts, sums = (
            np.histogram(self._angles(), ORIENTATION_BINS, weights=each)[0] for each in (None, errors)
        )
        middles = {"orientation_bin": (ORIENTATION_BINS[1:] + ORIENTATION_BINS[:-1]) / 2}
        binned = xr.DataArray(sums / np.where(counts, counts, np.nan), middles)
        return curve.assign(decoding_error=errors.mean(), error_by_orientation=binned)

    @cached_property
    def _identity(self) -> str:
        """What decides the answers, besides the layer: the stimuli, and the code that shows them."""
        design, sources = (
            self.design,
            (Path(each).read_bytes() for each in (__file__, getfile(render), getfile(wrap))),
        )
        settings = design.patch, design.seed, self.decoder, self.probe.size, self.probe.seed
        return content_key(
            design.training, design.tests, design.references, settings, function_hash(design.draw), *sources
        )

    @cached_property
    def _training(self) -> Features:
        return self.read(self.design.training, "single gratings")

    def _angles(self) -> np.ndarray:
        return np.array([grating.orientation for grating in self.design.training])

    def _smallest(self) -> np.ndarray:
        """Among equal ones, those whose surrounds are turned most."""
        deltas, radii = np.transpose([(each.delta, each.radius) for each in self.design.tests])
        return np.lexsort((-abs(deltas), radii))[:REACH_CHECKS]

    def _tests(self, held: bool) -> Features:
        """Of the design's tests, then of the twins of the smallest."""
        if held not in self._read_tests:
            tests, label = self.design.tests, "statistics held" if held else "with surrounds"
            twins = aligned([tests[index] for index in self._smallest()])
            references = self.design.references
            held_at = references + [references[index] for index in self._smallest()]
            self._read_tests[held] = self.read(tests + twins, label, held_at if held else None)
        return self._read_tests[held]

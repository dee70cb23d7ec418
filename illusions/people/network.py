"""A network as a participant in the forced-choice task."""

import zlib
from dataclasses import astuple

import numpy as np
from scipy.stats import circmean
from torch import nn

from decoders.probe import Probe
from illusions.designs import OF_THE_CENTRE, Paired
from illusions.observer import Observer
from illusions.people.procedures import CCW, CW
from illusions.verdicts import UNDECODABLE
from networks.devices import pick_device
from networks.loading import load_model
from stimuli.gratings import Grating


class NetworkParticipant:
    """A responder that decodes the centre's tilt from the pixels, adds noise, and reports its sign.

    `noise` is the internal noise's standard deviation in degrees. The decoder is the one `tilt_curve` fits
    when the centre's size, wavelength, contrast and edge are fixed to those of `stimulus`.
    """

    def __init__(
        self,
        model: str | nn.Module,
        stimulus: Grating,
        noise: float = 1.5,
        layer: str | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        if not 0 <= noise < np.inf:
            raise ValueError(f"noise must be 0° or more, not {noise}.")
        name, module = (model, load_model(model)) if isinstance(model, str) else ("the model", model)
        probe = Probe(module, [layer] if layer else [], name=name, device=pick_device(device), seed=seed)
        [self._layer], self._noise, self._seed = probe.layers, noise, seed
        design = Paired(seed=seed, fixed={key: getattr(stimulus, key) for key in OF_THE_CENTRE})
        self._observer = Observer(probe, design)
        self._decode, errors = self._observer.fit(self._layer)
        if errors.mean() > UNDECODABLE:
            raise ValueError(
                f"Orientation cannot be read from '{self._layer}' of {name} ({errors.mean():.0f}° of error). "
                "Choose another layer."
            )
        self.settings = {
            "weights": probe.weights_hash,
            "source": getattr(module, "source_hash", None),
            "model": name,
            "layer": self._layer,
            "noise": noise,
        }

    def __call__(self, grating: Grating) -> str:
        features = self._observer.read([grating])[self._layer][:, -1]
        decoded = circmean(self._decode(features), high=90, low=-90)
        # Noise follows from the trial, whose phases are random, so that a resumed run gives the same answers.
        rng = np.random.default_rng([self._seed, zlib.crc32(repr(astuple(grating)).encode())])
        return CW if rng.normal(decoded, self._noise) > 0 else CCW

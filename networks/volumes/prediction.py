"""From a volume to probabilities on disk, a section at a time."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from networks.atomic import atomic
from networks.devices import pick_device
from networks.models.network import Network
from networks.models.vesicle import Vesicle
from networks.tasks.synapses.prediction import predict_synapses
from networks.volumes.reading import Volume
from networks.volumes.sections import is_blank, standardise
from networks.volumes.tiles import blend


def predict_section(network: Network, section: np.ndarray, exact: bool = False) -> np.ndarray:
    """Probabilities for one section as it is stored. `exact` is that of `predict_synapses`."""
    if is_blank(section):
        return np.zeros(section.shape, np.float32)
    if isinstance(network, Vesicle):
        return predict_synapses(network, standardise(section), exact)
    return blend(network.probabilities, standardise(section)).clip(0, 1)


@dataclass(frozen=True)
class Prediction:
    """Sections' probabilities, each kept in `folder` under a hash of the section and of `identity`.

    Repeating `run` computes only what is missing. `identity` must tell this network from any other.
    """

    network: Network
    volume: Volume
    folder: Path
    identity: str
    exact: bool = False
    device: str | None = None

    def run(
        self, map: Callable = map, progress: Callable[[str, int, int], None] | None = None
    ) -> Callable[[], Iterator[np.ndarray]]:
        """Returns a function that goes through the sections in order."""
        paths = []
        for path in map(self._predict, range(len(self.volume))):
            paths.append(path)
            if progress:
                progress(f"Predicting {self.volume.path.name}", len(paths), len(self.volume))
        return lambda: (np.load(path) for path in paths)

    def _predict(self, z: int) -> Path:
        section = np.ascontiguousarray(self.volume[z])
        digest = hashlib.sha256(f"{self.identity}{self.exact}{section.dtype}{section.shape}".encode())
        digest.update(section.data)
        path = self.folder / f"{digest.hexdigest()[:32]}.npy"
        if not path.exists():
            probabilities = predict_section(self.network.to(pick_device(self.device)), section, self.exact)
            with atomic(path) as draft:
                np.save(draft, probabilities)
        return path

"""From a volume to probabilities on disk, a section at a time."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from networks.atomic import atomic
from networks.checkpoints import digest
from networks.devices import pick_device
from networks.models.network import Network
from networks.models.vesicle import Vesicle
from networks.progress import Progress
from networks.tasks.synapses.prediction import predict_synapses
from networks.volumes.reading import Volume
from networks.volumes.sections import padding, standardise
from networks.volumes.tiles import blend


def predict_section(network: Network, section: np.ndarray, exact: bool = False) -> np.ndarray:
    """Probabilities for one section as it is stored. `exact` is that of `predict_synapses`."""
    if not (tissue := ~padding(section)).any():
        return np.zeros(section.shape, np.float32)
    if isinstance(network, Vesicle):
        return predict_synapses(network, standardise(section), exact) * tissue
    return blend(network.probabilities, standardise(section)).clip(0, 1) * tissue


def predict_volume(
    network: Network,
    volume: Volume,
    folder: Path | str,
    *,
    exact: bool = False,
    device: str | None = None,
    map: Callable = map,
    progress: Progress | None = None,
) -> Volume:
    """Each section's probabilities are kept in `folder`, under a hash of the section and the network.

    The same call computes only those that are missing. The volume returned reads them from there.
    """
    identity = f"{version('askew')}{network.architecture}{network.preprocessing}{exact}"
    job = partial(
        _predict, network, identity + digest(network.state_dict()), Path(folder).absolute(), exact, device
    )
    sections = []
    for path in map(job, [volume.part(slice(z, z + 1)) for z in range(len(volume))]):
        sections.append(partial(np.load, path))
        if progress:
            progress(f"Predicting {volume.path.name}", len(sections), len(volume))
    return replace(volume, sections=tuple(sections))


def _predict(
    network: Network, identity: str, folder: Path, exact: bool, device: str | None, part: Volume
) -> Path:
    section = np.ascontiguousarray(part[0])
    key = hashlib.sha256(f"{identity}{section.dtype}{section.shape}".encode())
    key.update(section.data)
    path = folder / f"{key.hexdigest()[:32]}.npy"
    if not path.exists():
        probabilities = predict_section(network.to(pick_device(device)), section, exact)
        with atomic(path) as draft:
            np.save(draft, probabilities)
    return path

"""Membrane detection as a task for the training loop."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import ndimage
from torch import Tensor

from networks.models.network import Network
from networks.settings import Settings
from networks.tasks.examples import as_tensors, random_crop, transform
from networks.tasks.losses import balanced_loss
from networks.tasks.membranes.score import BENCHMARK
from networks.tasks.membranes.truth import centre_lines
from networks.tasks.protocol import Task, digest, spread
from networks.volumes.layouts import Labelled, find_labelled
from networks.volumes.prediction import predict_section
from networks.volumes.sections import standardise
from networks.volumes.tiles import TILE


class MembraneSettings(Settings):
    kind: Literal["membranes"] = "membranes"
    test_share: float = Field(default=0.2, ge=0, lt=1)  # The last sections, unless the data holds some out.
    validation_sections: PositiveInt = 2  # The last of the others.
    share: float | None = Field(default=None, gt=0, le=1)  # Train on only the first sections.
    flips: bool = True
    rotations: Literal[1, 2, 4] = 4
    reach: NonNegativeInt = 2  # Pixels each side of a membrane's centre line that are trained as membrane.


def _split(folder: Path | str, settings: MembraneSettings) -> tuple[Labelled, list[Labelled]]:
    """What is trained and validated on, and what is tested on: all that the data set itself holds out."""
    training, *others = find_labelled(folder, "membranes")
    held_out, count = [each for each in others if each], int(settings.test_share * len(training.images))
    if held_out or not count:
        return training, held_out
    first = len(training.images) - count
    return training.part(slice(first)), [training.part(slice(first, None))]


class MembraneTask(Task):
    """The target is a band of even width, so that its crest is the line that is scored."""

    def __init__(self, folder: Path | str, settings: MembraneSettings) -> None:
        self.settings = settings
        volume, _ = _split(folder, settings)
        count = len(volume.images) - settings.validation_sections
        if count < 1:
            raise ValueError(f"{volume.images.path} has too few sections to leave some for validation.")
        used = min(count, max(1, round((settings.share or 1) * len(volume.images))))
        self._training, self._validation = (
            self._read(volume.part(s)) for s in (slice(used), slice(count, None))
        )
        if not self._training[1].any():
            raise ValueError(
                f"{volume.labels.path} has no membranes. Give neurons' ids, or a mask of membrane."
            )
        self.digest = digest([*self._training, *self._validation])

    def batch(self, rng: np.random.Generator, size: int, crop: int | None) -> tuple[Tensor, Tensor]:
        images, targets = self._training
        examples = []
        for z in rng.integers(len(images), size=size):
            window = random_crop(images.shape[1:], crop or min(TILE, *images.shape[1:]), rng)
            angle = 360 * rng.integers(self.settings.rotations).item() / self.settings.rotations
            flip = self.settings.flips and rng.random() < 0.5
            examples.append(transform(np.dstack([images[z][window], targets[z][window]]), angle, 1, flip))
        return as_tensors(examples)

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        """One tile of each section, each further along the diagonal."""
        images, targets = self._validation
        for z, example in enumerate(map(np.dstack, zip(images, targets, strict=True))):
            top, left = (max(side - TILE, 0) * z // max(len(images) - 1, 1) for side in images.shape[1:])
            yield as_tensors([example[top : top + TILE, left : left + TILE]])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return balanced_loss(logits, targets)

    def _read(self, volume: Labelled) -> tuple[np.ndarray, np.ndarray]:
        reach = self.settings.reach
        disc = np.hypot(*np.indices((2 * reach + 1,) * 2) - reach) < reach + 0.5
        targets = volume.labels.load(lambda labels: ndimage.binary_dilation(centre_lines(labels), disc))
        return volume.images.load(standardise), targets


class MembraneTests:
    benchmark = BENCHMARK

    def __init__(self, folder: Path | str, settings: MembraneSettings, count: int | None = None) -> None:
        sections = [(each, z) for each in _split(folder, settings)[1] for z in range(len(each.images))]
        if not sections:
            raise ValueError(f"{folder} has too few sections to hold some out for testing.")
        self._sections = spread(sections, count)
        self.names = [str(each.images.first + z) for each, z in self._sections]

    def example(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        (images, labels), z = self._sections[index]
        return images[z], centre_lines(labels[z])[None]

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray:
        return predict_section(network, image)

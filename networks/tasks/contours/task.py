"""Contour detection as a task for the training loop."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from networks.images import read_rgb
from networks.models.network import Network
from networks.settings import Settings
from networks.tasks.contours.data import find_bsds, read_example, split_files
from networks.tasks.contours.maps import read_truth
from networks.tasks.contours.prediction import predict_contours
from networks.tasks.contours.score import Benchmark
from networks.tasks.examples import as_tensors, random_crop, transform
from networks.tasks.losses import balanced_loss, consensus_loss
from networks.tasks.protocol import Task, digest, spread


class ContourSettings(Settings):
    kind: Literal["contours"] = "contours"
    validation_images: PositiveInt | None = None  # Hold out this many of `val` and train on the rest of it.
    share: float | None = Field(
        default=None, gt=0, le=1
    )  # Train on this share of `train`, and none of `val`.
    subset: int = Field(default=0, ge=0)  # The seed that picks that share.
    flips: bool = True
    rotations: PositiveInt = 4  # Angles, spread evenly round the circle.
    scales: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    loss: Literal["balanced", "consensus"] = "balanced"
    threshold: float = Field(default=0.5, gt=0, le=1)  # Of the balanced loss.
    contour_weight: PositiveFloat = 10.0  # Of the consensus loss.


def _validation_files(root: Path) -> list[tuple[Path, Path]]:
    """In a fixed order. A recipe that trains on some of them holds out the first."""
    files = split_files(root, "val")
    return [files[index] for index in np.random.default_rng(0).permutation(len(files))]


class ContourTask(Task):
    """Training and validation examples from BSDS500. The test images are never opened."""

    def __init__(self, folder: Path | str, settings: ContourSettings) -> None:
        self.settings = settings
        root = find_bsds(folder)
        training, shuffled = split_files(root, "train"), _validation_files(root)
        held_out = settings.validation_images or len(shuffled)
        self.validation_files = shuffled[:held_out]
        if settings.share is None:
            training += shuffled[held_out:]
        else:
            order = np.random.default_rng(settings.subset).permutation(len(training))
            training = [training[index] for index in order[: max(1, round(settings.share * len(order)))]]
        self._training = [read_example(*files) for files in training]
        self._validation = [read_example(*files) for files in self.validation_files]
        self.digest = digest(self._training + self._validation)

    def batch(self, rng: np.random.Generator, size: int, crop: int | None) -> tuple[Tensor, Tensor]:
        if crop is None and size > 1:
            raise ValueError("Whole images differ in shape: set the recipe's batch to 1, and use accumulate.")
        examples = []
        for index in rng.integers(len(self._training), size=size):
            example = transform(
                self._training[index],
                angle=360 * rng.integers(self.settings.rotations).item() / self.settings.rotations,
                scale=rng.choice(self.settings.scales),
                flip=self.settings.flips and rng.random() < 0.5,
            )
            examples.append(example[random_crop(example.shape, crop, rng)] if crop else example)
        return as_tensors(examples)

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        return (as_tensors([example]) for example in self._validation)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.settings.loss == "balanced":
            return balanced_loss(logits, targets, self.settings.threshold)
        return consensus_loss(logits, targets, self.settings.contour_weight)


class ContourTests:
    benchmark = Benchmark()

    def __init__(
        self, folder: Path | str, _settings: object = None, count: int | None = None, validation: bool = False
    ) -> None:
        root = find_bsds(folder)
        self._files = (
            _validation_files(root)[:count] if validation else spread(split_files(root, "test"), count)
        )
        self.names: Sequence[str] = [photo.stem for photo, _ in self._files]

    def example(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        photo, truth = self._files[index]
        return read_rgb(photo), read_truth(truth)

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray:
        return predict_contours(network, image)

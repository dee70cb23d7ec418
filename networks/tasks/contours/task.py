"""Contour detection as a task for the training loop."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from networks.settings import Settings
from networks.tasks.contours.data import find_bsds, random_crop, read_example, split_files, transform
from networks.tasks.contours.loss import balanced_loss, consensus_loss


class ContourSettings(Settings):
    kind: Literal["contours"] = "contours"
    validation_images: PositiveInt | None = None  # Hold out this many of `val` and train on the rest of it.
    flips: bool = True
    rotations: PositiveInt = 4  # Angles, spread evenly round the circle.
    scales: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    loss: Literal["balanced", "consensus"] = "balanced"
    threshold: float = Field(default=0.5, gt=0, le=1)  # Of the balanced loss.
    contour_weight: PositiveFloat = 10.0  # Of the consensus loss.


class ContourTask:
    """Training and validation examples from BSDS500. The test images are never opened."""

    def __init__(self, folder: Path | str, settings: ContourSettings) -> None:
        self.settings = settings
        root = find_bsds(folder)
        training, validation = split_files(root, "train"), split_files(root, "val")
        held_out = settings.validation_images or len(validation)
        shuffled = [validation[index] for index in np.random.default_rng(0).permutation(len(validation))]
        self.validation_files = shuffled[:held_out]
        self._training = [read_example(*files) for files in training + shuffled[held_out:]]
        self._validation = [read_example(*files) for files in self.validation_files]
        digest = hashlib.sha256()
        for example in self._training + self._validation:
            digest.update(example.tobytes())
        self.digest = digest.hexdigest()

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
            examples.append(random_crop(example, crop, rng) if crop else example)
        return _tensors(examples)

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        return (_tensors([example]) for example in self._validation)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.settings.loss == "balanced":
            return balanced_loss(logits, targets, self.settings.threshold)
        return consensus_loss(logits, targets, self.settings.contour_weight)


def _tensors(examples: list[np.ndarray]) -> tuple[Tensor, Tensor]:
    batch = torch.from_numpy(np.stack(examples)).permute(0, 3, 1, 2)
    return batch[:, :3], batch[:, 3:]

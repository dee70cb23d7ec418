"""Synapse detection as a task for the training loop."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import ndimage
from torch import Tensor

from networks.models.network import Network
from networks.models.vesicle import AFTER, BEFORE, PATCH, PATCH_STRIDE
from networks.settings import Settings
from networks.tasks.examples import IGNORED
from networks.tasks.losses import consensus_loss
from networks.tasks.protocol import Task, digest
from networks.tasks.synapses.blocks import cut_blocks
from networks.tasks.synapses.prediction import predict_synapses
from networks.tasks.synapses.score import Box, Scorer, load_truth
from networks.volumes.layouts import Labelled, find_labelled
from networks.volumes.sections import padding, standardise

MARGIN = 96  # Pixels predicted round a block, so that a synapse centred in it is seen whole.


class SynapseSettings(Settings):
    kind: Literal["synapses"] = "synapses"
    blocks: int = Field(default=5, ge=3, le=20)  # One of them is for validation, unless the data has its own.
    test_block: NonNegativeInt | None = None  # Held out as well, for cross-validation.
    synapse_share: float = Field(default=0.1, ge=0, le=1)  # Of the crops, which are centred on a synapse.
    rotations: PositiveInt = 4  # Angles, spread evenly round the circle, each also flipped.
    jitter: float = Field(default=0.0, ge=0, le=1)  # The spread of random changes in contrast and brightness.


class Tissue(NamedTuple):
    """Standardised sections, their synapses, and the part of them that is meant."""

    images: np.ndarray
    truth: np.ndarray
    box: Box

    @classmethod
    def read(cls, volume: Labelled) -> "Tissue":
        images, truth = volume.images.load(standardise), load_truth(volume.labels)
        return cls(images, truth, (slice(0, truth.shape[1]), slice(0, truth.shape[2])))

    def scorer(self, predict: Callable[[np.ndarray], np.ndarray]) -> Scorer:
        """`predict` takes the sections, cropped to the box and a margin."""
        rows, columns = (slice(max(0, span.start - MARGIN), span.stop + MARGIN) for span in self.box)
        down, across = (
            slice(span.start - crop.start, span.stop - crop.start)
            for span, crop in zip(self.box, (rows, columns), strict=True)
        )
        return Scorer(predict(self.images[:, rows, columns]), self.truth[:, rows, columns], (down, across))


def predictor(network: Any) -> Callable[[np.ndarray], np.ndarray]:
    return lambda sections: np.stack([predict_synapses(network, each) * ~padding(each) for each in sections])


class SynapseTask(Task):
    """No patch that is trained on reaches into a held-out block, or into a synapse centred in one."""

    def __init__(self, folder: Path | str, settings: SynapseSettings) -> None:
        self.settings = settings
        training, held_out, _ = find_labelled(folder, "synapses")
        self.training = Tissue.read(training)
        barred, test = np.zeros(self.training.truth.shape[1:], bool), settings.test_block
        if held_out and test is None:
            self.validating = Tissue.read(held_out)
        else:
            blocks = cut_blocks(self.training.truth, settings.blocks)
            box, barred = blocks[0 if test is None else (test + 1) % settings.blocks]
            self.validating = self.training._replace(box=box)
            if test is not None:
                box, mask = blocks[test % settings.blocks]
                self.testing, barred = self.training._replace(box=box), barred | mask
        reach = AFTER if 4 % settings.rotations == 0 else math.ceil(AFTER * math.sqrt(2)) + 2
        self.allowed = ~ndimage.maximum_filter(barred, 2 * reach + 1)  # Where a patch may be centred.
        self._anywhere = np.argwhere(self.allowed)
        self._synaptic = np.argwhere(self.training.truth & self.allowed)
        if not len(self._synaptic):
            raise ValueError(
                "No synapse is left to train on, away from the held-out blocks. Label more tissue."
            )
        self.digest = digest([*self.training[:2], *self.validating[:2]])

    def batch(self, rng: np.random.Generator, size: int, crop: int | None) -> tuple[Tensor, Tensor]:
        """A crop of 68 is one patch. Each 8 more pixels add a row and a column of them, for little work."""
        side = PATCH if crop is None else crop
        if side < PATCH or (side - PATCH) % PATCH_STRIDE:
            raise ValueError(f"A crop for synapses must be {PATCH} plus a multiple of 8 pixels, not {side}.")
        synaptic = round(size * self.settings.synapse_share)
        images, labels = zip(
            *(self._example(rng, side, index < synaptic) for index in range(size)), strict=True
        )
        return torch.from_numpy(np.stack(images))[:, None], torch.from_numpy(np.stack(labels))[:, None]

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        images, truth, (rows, columns) = self.validating
        for section, mask in zip(images, truth, strict=True):
            padded = np.pad(section, (BEFORE, AFTER), mode="edge")
            window = padded[rows.start : rows.stop + PATCH - 1, columns.start : columns.stop + PATCH - 1]
            labels = mask[rows, columns][::PATCH_STRIDE, ::PATCH_STRIDE]
            yield torch.tensor(window)[None, None], torch.tensor(labels).float()[None, None]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return consensus_loss(logits, targets, 1.0)

    def calibrate(self, network: Network) -> dict[str, Any]:
        scorer = self.validating.scorer(predictor(network))
        return {"detection": scorer.choose(scorer.sweep()).model_dump()}

    def _example(self, rng: np.random.Generator, side: int, synaptic: bool) -> tuple[np.ndarray, np.ndarray]:
        images, truth, _ = self.training
        if synaptic:
            z, *centre = self._synaptic[rng.integers(len(self._synaptic))]
        else:
            z, centre = rng.integers(len(images)), list(self._anywhere[rng.integers(len(self._anywhere))])
        angle = 2 * math.pi * rng.integers(self.settings.rotations) / self.settings.rotations
        cos, sin = np.round([math.cos(angle), math.sin(angle)], 12)
        turn = np.array([[cos, sin], [-sin, cos]]) * [1, rng.choice([-1, 1])]
        labelled = slice(BEFORE, side - AFTER, PATCH_STRIDE)
        offsets = np.indices((side, side)) - np.arange(side)[labelled][(side - PATCH) // PATCH_STRIDE // 2]
        where = np.tensordot(turn, offsets, 1) + np.reshape(centre, (2, 1, 1))
        image = ndimage.map_coordinates(images[z], where, order=1, mode="nearest")
        allowed, label = (
            ndimage.map_coordinates(each, where[:, labelled, labelled], order=0)
            for each in (self.allowed, truth[z])
        )
        contrast, brightness = self.settings.jitter * rng.normal(size=2)
        image = (image - 0.5) * math.exp(contrast) + 0.5 + float(brightness) / 6
        return image, np.where(allowed, label, IGNORED).astype(np.float32)

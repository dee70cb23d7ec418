"""What a task gives the training loop, and the experiments that train networks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from torch import Tensor

from networks.models.network import Network
from networks.tasks.contours.score import Benchmark

Item = TypeVar("Item")


class Task(Protocol):
    digest: str  # Of the data, so that a run never resumes on other data.

    def batch(self, rng: np.random.Generator, size: int, crop: int | None) -> tuple[Tensor, Tensor]: ...
    def validation(self) -> Iterable[tuple[Tensor, Tensor]]: ...
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor: ...
    def calibrate(self, network: Network) -> dict[str, Any]:
        """What is chosen on validation data after training, to be kept with the weights."""


class TestSet(Protocol):
    """Held-out images whose score is ODS."""

    benchmark: Benchmark

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each one's name, image and truth."""

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray: ...


def digest(arrays: Iterable[np.ndarray]) -> str:
    result = hashlib.sha256()
    for array in arrays:
        result.update(np.ascontiguousarray(array).data)
    return result.hexdigest()


def spread(items: Sequence[Item], count: int | None) -> list[Item]:
    """All of `items`, or `count` of them evenly spaced."""
    count = min(count or len(items), len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]

"""What a task gives the training loop, and the experiments that train networks."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from networks.models.network import Network
from networks.tasks.contours.score import Benchmark


class Task(ABC):
    digest: str  # Of the data, so that a run never resumes on other data.

    @abstractmethod
    def batch(self, rng: np.random.Generator, size: int, crop: int | None) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def validation(self) -> Iterable[tuple[Tensor, Tensor]]: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def outputs(self, network: Network, inputs: Tensor) -> list[tuple[float, Tensor]]:
        """What the loss applies to, each with its weight."""
        return network.supervised(inputs)

    def measures(self, network: Network) -> dict[str, float]:
        """What to log at each validation, besides the loss."""
        return {}

    def calibrate(self, network: Network) -> dict[str, Any]:
        """What is chosen on validation data after training, to be kept with the weights."""
        return {}


class TestSet(Protocol):
    """Held-out images whose score is ODS."""

    benchmark: Benchmark
    names: Sequence[str]

    def example(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """An image, and its truth as annotators×H×W."""

    def predict(self, network: Network, image: np.ndarray) -> np.ndarray: ...


def digest(arrays: Iterable[np.ndarray]) -> str:
    result = hashlib.sha256()
    for array in arrays:
        result.update(np.ascontiguousarray(array).data)
    return result.hexdigest()


def spread[Item](items: Sequence[Item], count: int | None) -> list[Item]:
    """All of `items`, or `count` of them evenly spaced."""
    count = min(count or len(items), len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]

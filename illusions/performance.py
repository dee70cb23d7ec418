"""How well a network finds boundaries in held-out images. Its maps are cached, so the work resumes."""

from dataclasses import replace

import numpy as np
import torch

from decoders.cache import content_key, open_cache
from decoders.fingerprint import code_hash, weights_hash
from decoders.threads import MAX_WORKERS, torch_threads
from networks.models.network import Network
from networks.progress import Progress
from networks.tasks.contours.summary import Score
from networks.tasks.protocol import TestSet


class Performance:
    def __init__(self, network: Network, tests: TestSet) -> None:
        self.network, self.tests = network, tests
        self._identity = weights_hash(network), code_hash(network), type(tests).__name__

    def strengths(self, image: np.ndarray) -> np.ndarray:
        """The map of an image, rounded to eight bits as `predict` saves it."""
        key = content_key(self._identity, image)
        with open_cache() as cache:
            if (entry := cache.get(key)) is None:
                entry = {"map": np.rint(255 * self.tests.predict(self.network, image)).astype(np.uint8)}
                cache.put(key, entry)
        return entry["map"] / 255

    def score(self, label: str = "Scoring", progress: Progress | None = None) -> Score:
        def load(index: int) -> tuple[np.ndarray, np.ndarray]:
            image, truth = self.tests.example(index)
            return self.strengths(image), truth

        cores = torch.get_num_threads()
        benchmark = replace(self.tests.benchmark, workers=min(cores, MAX_WORKERS))
        with torch_threads(max(1, cores // MAX_WORKERS)):
            return benchmark.score_each(
                self.tests.names, load, progress and (lambda _, *done: progress(label, *done))
            )

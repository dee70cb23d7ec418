"""Reading the features at the centre of an image from any module, once for each image."""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from decoders.cache import content_key, open_cache
from decoders.fingerprint import code_hash, weights_hash
from decoders.normalisation import WholeImageNorms
from decoders.taps import Taps, output_name
from decoders.threads import MAX_WORKERS, threaded_map
from decoders.trial import Features, Trial, image_size

GPU_BATCH = 32
MAX_BYTES = 4 * 2**30  # Of the features that one call returns.


def default_layer(module: nn.Module) -> str:
    return getattr(module, "default_layer", output_name(module))


class Probe:
    """Electrodes in `layers` of a module that takes RGB in [0, 1]. Making one is the module's trial run."""

    def __init__(
        self,
        module: nn.Module,
        layers: Sequence[str] = (),
        *,
        name: str = "the model",
        size: int | None = None,
        every_call: bool = False,
        device: torch.device | str = "cpu",
        batch_size: int | None = None,
        seed: int = 0,
    ) -> None:
        self.name, self.every_call, self.seed = name, every_call, seed
        self.size = image_size(module, size)
        self.layers = list(dict.fromkeys(layers)) or [default_layer(module)]
        self._taps = Taps(module, self.layers, name, torch.device(device))
        on_cpu = self._taps.device.type == "cpu"
        self._threaded = self._taps.stateless and on_cpu
        self.weights_hash, code = weights_hash(module), code_hash(module)
        wanted = batch_size or (getattr(module, "cpu_batch", 1) if on_cpu else GPU_BATCH)
        with self._taps.attached():
            self.trial = Trial(self._taps, self.size, every_call, seed)
            self.batch_size = wanted if wanted == 1 or self.trial.takes_batches() else 1
        # Responses tell apart what code and weights do not show. What does not repeat is never reused.
        identity = self.weights_hash, code, every_call, self.trial.repeatable or uuid.uuid4()
        self.keys = {
            layer: content_key(identity, layer, self.trial.responses[layer]) for layer in self.layers
        }

    def read[Stimulus](
        self,
        stimuli: Sequence[Stimulus],
        draw: Callable[[Stimulus, int], np.ndarray],
        *,
        patch: float = 0.0,
        held_at: Sequence[Stimulus] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Features:
        """For each layer, stimuli × calls × units × channels.

        `draw(stimulus, size)` gives grey H×W or colour 3×H×W. Units are spread over `patch`, a share of the
        image's side. With `held_at`, each stimulus is normalised by the statistics of its partner there.
        """
        self._check_room(len(stimuli), patch)

        @lru_cache(4096)  # Stimuli share partners.
        def pixels(stimulus: Stimulus) -> str:
            return content_key(draw(stimulus, self.size))

        pairs = list(zip(stimuli, [None] * len(stimuli) if held_at is None else held_at, strict=True))
        keys = [
            content_key(pixels(each), patch, partner is None or pixels(partner)) for each, partner in pairs
        ]
        jobs = dict(zip(keys, pairs, strict=True))
        with open_cache() as cache:
            found: dict[str, Features] = {}
            for key in jobs:
                entries = {layer: cache.get(self.keys[layer] + key) for layer in self.layers}
                if all(entries.values()):
                    found[key] = {layer: entry["features"] for layer, entry in entries.items() if entry}
            missing = {key: job for key, job in jobs.items() if key not in found}
            with self._taps.attached(), threaded_map() if self._threaded else nullcontext(map) as run_all:
                for key, features in self._compute(missing, draw, patch, run_all):
                    found[key] = features
                    for layer, each in features.items():
                        cache.put(self.keys[layer] + key, {"features": each})
                    if progress:
                        progress(len(found), len(jobs))
        return {layer: np.stack([found[key][layer] for key in keys]) for layer in self.layers}

    def _compute(
        self, jobs: Mapping[str, tuple[Any, Any]], draw: Callable, patch: float, run_all: Callable
    ) -> Iterator[tuple[str, Features]]:
        """Each job is a stimulus and its partner, or None."""

        def images(stimuli: Sequence[Any]) -> Tensor:
            drawn = torch.from_numpy(np.stack([draw(stimulus, self.size) for stimulus in stimuli]))
            return drawn.view(len(drawn), -1, self.size, self.size).expand(-1, 3, -1, -1).contiguous()

        def compute(groups: list[list[str]]) -> dict[str, Features]:
            """The partners make one batch, then the first stimulus of each, then the second, and so on."""
            partners, found = [jobs[group[0]][1] for group in groups], {}
            with WholeImageNorms() as recorded:
                if held := partners[0] is not None:
                    self.trial.features(images(partners), patch, self.seed)
            for batch in zip(*groups, strict=True):
                seed = int(content_key(batch[0], self.seed)[:8], 16)  # Noise depends on the image alone.
                drawn = images([jobs[key][0] for key in batch])
                with WholeImageNorms(recorded.statistics) if held else nullcontext():
                    features = self.trial.features(drawn, patch, seed)
                for index, key in enumerate(batch):
                    found[key] = {layer: each[index] for layer, each in features.items()}
            return found

        groups: dict[Any, list[str]] = defaultdict(list)
        for key, (_, partner) in jobs.items():
            groups[key if partner is None else partner].append(key)
        for found in run_all(compute, _batches(groups.values(), self.batch_size)):
            yield from found.items()

    def _check_room(self, count: int, patch: float) -> None:
        size = count * sum(
            (each[0] if patch else each[0, :, 0]).nbytes for each in self.trial.responses.values()
        )
        if size > MAX_BYTES:
            raise ValueError(
                f"{count:,} stimuli at these layers of {self.name} need up to {size / 2**30:.0f} GB, over "
                f"the limit of {MAX_BYTES // 2**30}. Take fewer layers or stimuli at a time."
            )


def _batches(groups: Iterable[list[str]], most: int) -> Iterator[list[list[str]]]:
    """Of groups of one length. Each worker gets as many, and of the same size, so all finish together."""
    for _, alike in groupby(sorted(groups, key=len), len):
        keys = np.array(list(alike))
        count = MAX_WORKERS * math.ceil(len(keys) / most / MAX_WORKERS)
        yield from (each.tolist() for each in np.array_split(keys, count) if len(each))

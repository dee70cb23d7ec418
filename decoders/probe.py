"""Reading the features at the centre of an image from any module, once for each image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from itertools import groupby
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from decoders.cache import content_key, open_cache
from decoders.fingerprint import code_hash, weights_hash
from decoders.layout import Layout, infer_layout
from decoders.normalisation import Statistics, WholeImageNorms
from decoders.taps import OUTPUT, Taps, find_layer, named_layers
from decoders.threads import MAX_WORKERS, threaded_map

DEFAULT_SIZE = 224
GPU_BATCH = 32
MAX_BYTES = 4 * 2**30  # Of the features that one call returns.

Stimulus = TypeVar("Stimulus")
Features = dict[str, np.ndarray]


class Probe:
    """Electrodes in `layers` of a module that takes RGB in [0, 1].

    Making one is a trial run: it finds each layer's layout, and reports a model or layer that cannot be read.
    """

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
        self.size = size or _input_size(module)
        self.layers = list(dict.fromkeys(layers)) or [getattr(module, "default_layer", OUTPUT)]
        tapped = {layer: find_layer(module, layer, name) for layer in self.layers}
        self._taps = Taps(module, tapped, torch.device(device))
        self._stateless = getattr(module, "stateless", False) is True
        on_cpu = self._taps.device.type == "cpu"
        self._threaded = self._stateless and on_cpu
        self.batch_size = batch_size or (getattr(module, "cpu_batch", 1) if on_cpu else GPU_BATCH)
        self.weights_hash = weights_hash(module)
        code = code_hash(module)
        with self._session():
            responses = self._trial_run()
        # Responses tell apart what code and weights do not show, such as preprocessing in another file.
        self._keys = {
            layer: content_key(self.weights_hash, code, layer, every_call, responses[layer])
            for layer in self.layers
        }

    def read(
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
        pixels = lru_cache(4096)(lambda stimulus: content_key(draw(stimulus, self.size)))
        partners = [None] * len(stimuli) if held_at is None else held_at
        jobs = list(zip(stimuli, partners, strict=True))
        keys = [content_key(pixels(each), patch, partner and pixels(partner)) for each, partner in jobs]
        distinct = dict(zip(keys, jobs, strict=True))
        self._check_room(len(stimuli), patch)

        def images(batch: Sequence[Stimulus]) -> Tensor:
            drawn = torch.from_numpy(np.stack([draw(stimulus, self.size) for stimulus in batch]))
            return drawn.view(len(batch), -1, self.size, self.size).expand(-1, 3, -1, -1).contiguous()

        @lru_cache(2 * MAX_WORKERS)
        def statistics(partner: Stimulus) -> Statistics:
            with WholeImageNorms() as norms:
                self._run(images([partner]), patch, self.seed)
            return norms.statistics

        def compute(batch: list[str]) -> Features:
            partner = distinct[batch[0]][1]
            drawn = images([distinct[key][0] for key in batch])
            with nullcontext() if partner is None else WholeImageNorms(statistics(partner)):
                return self._run(drawn, patch, seed=int(content_key(batch[0], self.seed)[:8], 16))

        with open_cache() as cache:
            found = {}
            for key in distinct:
                entries = [cache.get(self._keys[layer] + key) for layer in self.layers]
                if all(entries):
                    found[key] = [entry["features"] for entry in entries if entry]
            batches = []
            for _, group in groupby(
                (key for key in distinct if key not in found), lambda key: distinct[key][1]
            ):
                same = list(group)
                batches += [same[at : at + self.batch_size] for at in range(0, len(same), self.batch_size)]
            with self._session(), threaded_map() if self._threaded else nullcontext(map) as run_all:
                for batch, features in zip(batches, run_all(compute, batches), strict=True):
                    for index, key in enumerate(batch):
                        found[key] = [features[layer][index] for layer in self.layers]
                        for layer in self.layers:
                            cache.put(self._keys[layer] + key, {"features": features[layer][index]})
                    if progress:
                        progress(len(found), len(distinct))
        return {layer: np.stack([found[key][at] for key in keys]) for at, layer in enumerate(self.layers)}

    def _run(self, images: Tensor, patch: float, seed: int) -> Features:
        if not self._stateless:
            torch.manual_seed(seed)  # A noisy model's noise then depends on the image and the seed alone.
        try:
            kept = self._taps.run(
                images,
                lambda layer, output: self._layouts[layer].centre(output, patch),
                calls=self._calls if self._stateless else None,
            )
        except Exception as error:
            raise self._failure(images, error) from error
        features = {}
        for layer, calls in kept.items():
            alike = (
                [call for call in calls if call.shape == calls[-1].shape] if self.every_call else calls[-1:]
            )
            features[layer] = torch.stack(alike, dim=1).cpu().numpy()
            if not np.isfinite(features[layer]).all():
                raise ValueError(f"The layer '{layer}' of {self.name} gives NaN or infinity.")
        return features

    def _trial_run(self) -> Features:
        noise = _noise(2, self.size)
        try:
            with WholeImageNorms() as norms:
                shapes = self._taps.run(noise[:1], _shape)
        except Exception as error:
            raise self._failure(noise[:1], error) from error
        self.normalises = bool(norms.statistics)  # Whether the model has whole-image normalisation.
        self._calls = sum(map(len, shapes.values()))
        pair, larger = self._shapes(noise), lru_cache(lambda: self._shapes(_noise(1, 2 * self.size)))
        self._layouts: dict[str, Layout] = {}
        self.depths = {layer: depth for depth, layer in enumerate(shapes)}
        for layer in self.layers:
            try:
                if layer not in shapes:
                    raise ValueError("it never runs, or returns no tensor")
                resized = partial(lambda layer: larger().get(layer), layer)
                self._layouts[layer] = infer_layout(shapes[layer][-1], pair.get(layer), resized)
            except ValueError as error:
                raise ValueError(
                    f"Cannot read '{layer}' in {self.name}: {error}. Name another layer."
                ) from None
        alone = self._run(noise[1:], 0.5, self.seed)
        self._floats = {layer: each.shape for layer, each in alone.items()}
        if self.batch_size > 1:
            together = self._run(noise, 0.5, self.seed) if pair else None
            if not together or not all(
                np.allclose(together[layer][1:], each, rtol=0, atol=1e-3 * np.abs(each).max())
                for layer, each in alone.items()
            ):
                self.batch_size = 1  # It mixes the images of a batch, or draws noise.
        return alone

    def _shapes(self, images: Tensor) -> dict[str, torch.Size]:
        """Each layer's last shape, or nothing if the model refuses these images."""
        with suppress(Exception):
            return {layer: calls[-1] for layer, calls in self._taps.run(images, _shape).items()}
        return {}

    def _check_room(self, count: int, patch: float) -> None:
        floats = sum(calls * (units if patch else 1) * c for _, calls, units, c in self._floats.values())
        if 4 * floats * count > MAX_BYTES:
            raise ValueError(
                f"{count} stimuli at these layers of {self.name} need {4 * floats * count / 2**30:.0f} GB, "
                f"over the limit of {MAX_BYTES // 2**30}. Take fewer layers or stimuli at a time."
            )

    def _failure(self, images: Tensor, error: Exception) -> ValueError:
        shape = "×".join(map(str, images.shape))
        return ValueError(f"{self.name} failed on RGB images of {shape}: {type(error).__name__}: {error}")

    @contextmanager
    def _session(self) -> Iterator[None]:
        gpus = [self._taps.device] if self._taps.device.type == "cuda" else []
        with self._taps.attached(), torch.random.fork_rng(devices=gpus):
            yield


def list_layers(module: nn.Module, size: int | None = None) -> dict[str, list[tuple[int, ...]]]:
    """The layers that run, in the order they finish, each with its output's shape at each call."""
    taps = Taps(module, named_layers(module), torch.device("cpu"))
    shapes: dict[str, list[tuple[int, ...]]] = {}
    with taps.attached():
        images = _noise(1, size or _input_size(module))
        taps.run(images, lambda layer, output: shapes.setdefault(layer, []).append(tuple(output.shape)))
    return shapes


def _input_size(module: nn.Module) -> int:
    size = getattr(module, "input_size", DEFAULT_SIZE)
    return size[-1] if isinstance(size, Sequence) else size


def _noise(count: int, size: int) -> Tensor:
    """Images that differ in brightness and contrast, as well as pixel by pixel."""
    noise = torch.rand(count, 3, size, size, generator=torch.Generator().manual_seed(0))
    return noise * torch.linspace(1, 0.5, count).view(-1, 1, 1, 1)


def _shape(_layer: str, output: Tensor) -> torch.Size:
    return output.shape

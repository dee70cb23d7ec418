"""A trial run on noise, which finds out how a module behaves before any long work."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from decoders.layout import Layout, infer_layout
from decoders.normalisation import WholeImageNorms
from decoders.taps import Taps, named_layers

DEFAULT_SIZE, SIZE_RANGE = 224, (8, 2048)

type Features = dict[str, np.ndarray]


class NotFiniteError(ValueError):
    pass


class Trial:
    """Made while `taps` are attached. It raises ValueError for a model or layer that cannot be read."""

    def __init__(self, taps: Taps, size: int, every_call: bool, seed: int) -> None:
        self._taps, self._size, self._every_call, self._seed = taps, size, every_call, seed
        self._images = noise(2, size)
        with WholeImageNorms() as norms:
            shapes = taps.run(self._images[:1], _shape)
        self.normalises = bool(norms.statistics)  # Whether it has whole-image normalisation.
        self.depths = {layer: depth for depth, layer in enumerate(shapes)}
        self._calls = sum(map(len, shapes.values()))
        self._pair = self._last_shapes(self._images)
        self._layouts = {layer: self._layout(layer, shapes.get(layer)) for layer in taps.layers}
        self.read_as = {layer: each.describe(shapes[layer][-1]) for layer, each in self._layouts.items()}

        first, second, again = (self.features(self._images[[index]], 0.5, seed) for index in (0, 1, 0))
        self.responses = {layer: np.concatenate([first[layer], second[layer]]) for layer in first}
        self.repeatable = _alike(first, again)  # False if it keeps state, or has a noise source of its own.
        self.responsive = not _alike(first, second)

    def features(self, images: Tensor, patch: float, seed: int) -> Features:
        """For each layer, images × calls × units × channels."""
        kept = self._taps.run(
            images, lambda layer, out: self._layouts[layer].centre(out, patch), seed, self._calls
        )
        features = {}
        for layer, calls in kept.items():
            alike = (
                [call for call in calls if call.shape == calls[-1].shape] if self._every_call else calls[-1:]
            )
            features[layer] = torch.stack(alike, dim=1).cpu().numpy()
            if not np.isfinite(features[layer]).all():
                raise NotFiniteError(f"The layer '{layer}' of {self._taps.name} gives NaN or infinity.")
        return features

    def takes_batches(self) -> bool:
        """False if the module refuses two images, mixes them, or draws noise."""
        return bool(self._pair) and _alike(self.responses, self.features(self._images, 0.5, self._seed + 1))

    def _layout(self, layer: str, calls: list[torch.Size] | None) -> Layout:
        try:
            if not calls:
                raise ValueError("it never runs, or returns no tensor")
            return infer_layout(calls[-1], self._pair.get(layer), lambda: self._larger.get(layer))
        except ValueError as error:
            advice = "Name another layer, or return N×C×H×W."
            raise ValueError(f"Cannot read '{layer}' in {self._taps.name}: {error}. {advice}") from None

    @cached_property
    def _larger(self) -> dict[str, torch.Size]:
        return self._last_shapes(noise(1, 2 * self._size))

    def _last_shapes(self, images: Tensor) -> dict[str, torch.Size]:
        """Empty if the model refuses these images."""
        with suppress(ValueError):
            return {layer: calls[-1] for layer, calls in self._taps.run(images, _shape).items()}
        return {}


def list_layers(
    module: nn.Module, size: int | None = None, name: str = "the model"
) -> dict[str, list[torch.Size]]:
    """The layers that run, in the order they finish, each with its output's shape at each call."""
    taps = Taps(module, list(named_layers(module)), name, torch.device("cpu"))
    with taps.attached():
        return taps.run(noise(1, image_size(module, size)), _shape)


def image_size(module: nn.Module, asked: int | None) -> int:
    size = getattr(module, "stimulus_size", DEFAULT_SIZE) if asked is None else asked
    if not (isinstance(size, int) and SIZE_RANGE[0] <= size <= SIZE_RANGE[1]):
        raise ValueError(
            f"The image size must be from {SIZE_RANGE[0]} to {SIZE_RANGE[1]} pixels, not {size}."
        )
    return size


def noise(count: int, size: int) -> Tensor:
    """Images that differ in brightness and contrast, as well as pixel by pixel. The first spans [0, 1]."""
    pixels = torch.rand(count, 3, size, size, generator=torch.Generator().manual_seed(0))
    return pixels * torch.linspace(1, 0.5, count).view(-1, 1, 1, 1)


def _alike(one: Features, other: Features) -> bool:
    return all(
        np.allclose(other[name], each, rtol=0, atol=1e-4 * np.abs(each).max()) for name, each in one.items()
    )


def _shape(_layer: str, output: Tensor) -> torch.Size:
    return output.shape

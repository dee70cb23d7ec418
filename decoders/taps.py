"""Recording from the layers of a module, and leaving it as it was given."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def output_name(module: nn.Module) -> str:
    """The name of the module's own output, among its layers."""
    return "model output" if "output" in dict(module.named_children()) else "output"


def named_layers(module: nn.Module) -> dict[str, nn.Module]:
    layers = module.named_modules(remove_duplicate=False)
    return {name: each for name, each in layers if name} | {output_name(module): module}


def find_layer(module: nn.Module, layer: str, model: str) -> nn.Module:
    """The submodule with this name, or the only one whose name ends so."""
    layers = named_layers(module)
    matches = [layer] if layer in layers else [name for name in layers if name.endswith(f".{layer}")]
    if len(matches) == 1:
        return layers[matches[0]]
    nearest = matches[:4] or get_close_matches(layer, layers, n=4, cutoff=0)
    raise ValueError(f"No layer '{layer}' in {model}. Nearest: {', '.join(nearest)}.")


def first_tensor(output: object) -> Tensor | None:
    """A layer's output, or the first tensor in it."""
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        return next((found for found in map(first_tensor, output) if found is not None), None)
    if isinstance(output, np.ndarray):
        return torch.tensor(np.ascontiguousarray(output))
    return output if isinstance(output, Tensor) else None


class _Enough(BaseException):
    """Ends a forward pass once every layer wanted has been read."""


class Taps:
    """Hooks on `layers` of a module in evaluation mode on `device`, for as long as `attached` lasts."""

    def __init__(self, module: nn.Module, layers: Sequence[str], name: str, device: torch.device) -> None:
        self.module, self.name, self.device = module, name, device
        self.layers = {layer: find_layer(module, layer, name) for layer in layers}
        self.stateless = getattr(module, "stateless", False) is True
        self._dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), None)
        self._pass = threading.local()

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as undo:
            for each in self.module.modules():
                undo.callback(setattr, each, "training", each.training)
            if (tensor := next(chain(self.module.parameters(), self.module.buffers()), None)) is not None:
                undo.callback(self.module.to, tensor.device)
            with suppress(NotImplementedError):  # An exported program is fixed in the mode it was saved in.
                self.module.eval()
            self.module.to(self.device)
            for name, layer in self.layers.items():
                if layer is not self.module:
                    undo.enter_context(layer.register_forward_hook(partial(self._record, name)))
            undo.enter_context(torch.random.fork_rng([self.device] if self.device.type == "cuda" else []))
            undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            undo.callback(random.setstate, random.getstate())
            # Otherwise a GPU rounds to ten bits, in a way that depends on the batch.
            undo.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield

    def run(
        self, images: Tensor, keep: Callable[[str, Tensor], Any], seed: int = 0, calls: int = -1
    ) -> dict[str, list[Any]]:
        """What `keep` makes of each layer's output each time it runs, in the order the layers first ran.

        `keep` is called at once, since the next layer may overwrite the output in place. A stateless module
        is stopped after `calls` outputs. Any other has `seed` for the noise it may draw.
        """
        self._pass.keep, self._pass.kept, self._pass.left = keep, {}, calls if self.stateless else -1
        if not self.stateless:
            for set_seed in (torch.manual_seed, np.random.seed, random.seed):
                set_seed(seed)
        try:
            with torch.no_grad(), suppress(_Enough):
                output = self.module(images.to(self.device, self._dtype, copy=True))
                if (name := output_name(self.module)) in self.layers:
                    self._record(name, self.module, (), output)
        except Exception as error:
            shape = "×".join(map(str, images.shape))
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"{self.name} failed on RGB images of {shape}: {cause}") from error
        return self._pass.kept

    def _record(self, name: str, _layer: nn.Module, _inputs: Sequence[Any], output: object) -> None:
        if (tensor := first_tensor(output)) is not None:
            self._pass.kept.setdefault(name, []).append(self._pass.keep(name, tensor))
            self._pass.left -= 1
            if self._pass.left == 0:
                raise _Enough

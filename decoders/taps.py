"""Recording from the layers of a module, and leaving it as it was given."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from decoders.layout import first_tensor

OUTPUT = "output"  # The name of the module's own output.


def named_layers(module: nn.Module) -> dict[str, nn.Module]:
    return {
        **{name: each for name, each in module.named_modules(remove_duplicate=False) if name},
        OUTPUT: module,
    }


def find_layer(module: nn.Module, layer: str, model: str) -> nn.Module:
    """The submodule with this name, or the only one whose name ends so."""
    layers = named_layers(module)
    matches = [layer] if layer in layers else [name for name in layers if name.endswith(f".{layer}")]
    if len(matches) == 1:
        return layers[matches[0]]
    nearest = matches[:4] or get_close_matches(layer, layers, n=4, cutoff=0)
    raise ValueError(f"No layer '{layer}' in {model}. Nearest: {', '.join(nearest)}.")


class _Enough(BaseException):
    """Ends a forward pass once every layer wanted has been read."""


class Taps:
    """Hooks on `layers` of a module in evaluation mode on `device`, for as long as `attached` lasts."""

    def __init__(self, module: nn.Module, layers: Mapping[str, nn.Module], device: torch.device) -> None:
        self.module, self.layers, self.device = module, layers, device
        self._dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), None)
        self._pass = threading.local()

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as undo:
            for each in self.module.modules():
                undo.callback(setattr, each, "training", each.training)
            for tensor in chain(self.module.parameters(), self.module.buffers()):
                undo.callback(self.module.to, tensor.device)
                break
            self.module.eval().to(self.device)
            for name, layer in self.layers.items():
                undo.enter_context(layer.register_forward_hook(partial(self._record, name)))
            # Otherwise a GPU rounds to ten bits, in a way that depends on the batch.
            undo.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield

    def run(
        self, images: Tensor, keep: Callable[[str, Tensor], Any], calls: int | None = None
    ) -> dict[str, list[Any]]:
        """What `keep` makes of each layer's output, each time it runs. The pass ends after `calls` of them.

        Layers come in the order they first ran. `keep` is called before the next layer runs, which may
        overwrite the output in place.
        """
        self._pass.keep, self._pass.left = keep, calls or -1
        self._pass.kept = {}
        with torch.no_grad(), suppress(_Enough):
            self.module(images.to(self.device, self._dtype, copy=True))
        return self._pass.kept

    def _record(self, name: str, _layer: nn.Module, _inputs: Sequence[Any], output: object) -> None:
        if (tensor := first_tensor(output)) is not None:
            self._pass.kept.setdefault(name, []).append(self._pass.keep(name, tensor))
            self._pass.left -= 1
            if self._pass.left == 0:
                raise _Enough

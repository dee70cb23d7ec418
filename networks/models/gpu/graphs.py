"""Replaying a network's passes as CUDA graphs. A GPU does most of its operations faster than Python asks."""

import copy
import gc
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from networks.models.fused import first_order
from networks.models.gpu.conditions import conditions

PLAIN_PASSES = 2  # Under the same conditions, before one is recorded. Recording costs about three.
MOST_RECORDINGS = 16
MEMORY_SHARE = 1 / 3  # Recordings keep their memory, so none is made once more of the GPU's has been in use.

type Forward = Callable[[Any, Tensor], Tensor]

_libraries: "WeakKeyDictionary[nn.Module, _Library]" = WeakKeyDictionary()
_lock = threading.Lock()


def replayed(forward: Forward) -> Any:
    """For a `forward` that depends only on its images and on its layers' parameters and attributes."""

    @wraps(forward)
    def run(network: nn.Module, images: Tensor) -> Tensor:
        if not (found := conditions(network, images)):
            return forward(network, images)
        key, weights = found
        places = [(each.data_ptr(), each.dtype, each.shape, each.stride()) for each in weights]
        with _lock:
            if network not in _libraries or _libraries[network].places != places:
                _libraries[network] = _Library(places)
            recording = _libraries[network].find(key, forward, network, images)
        return _Replay.apply(recording, images, *weights) if recording else forward(network, images)

    return run


def forget(network: nn.Module) -> None:
    """Free the network's recordings."""
    _libraries.pop(network, None)


class _Memory:
    """A network's recordings share it, so each replay overwrites what the last one left."""

    def __init__(self) -> None:
        # Memory is used again only on the stream that freed it.
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self.lock = threading.Lock()
        self.holder: object = None  # Stands for the pass whose activity is there.


class _Library:
    """The recordings that read a network's weights at `places`."""

    def __init__(self, places: list) -> None:
        self.places, self._memory, self._most = places, _Memory(), MOST_RECORDINGS
        self._passes: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}

    def find(
        self, key: Hashable, forward: Forward, network: nn.Module, images: Tensor
    ) -> "_Recording | None":
        if key not in self._recordings and len(self._recordings) < self._most:
            self._passes[hash(key)] += 1
            if self._passes[hash(key)] > PLAIN_PASSES and _has_room(images.device):
                gradients = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
                try:
                    with torch.inference_mode(False), torch.set_grad_enabled(gradients):
                        self._recordings[key] = _Recording(forward, network, images, self._memory)
                except torch.OutOfMemoryError:  # Other programs have the rest.
                    self._most = 0
        return self._recordings.get(key)


def _has_room(device: torch.device) -> bool:
    total = torch.cuda.get_device_properties(device).total_memory
    return torch.cuda.max_memory_reserved(device) < MEMORY_SHARE * total


class _Recording:
    """A forward pass and, if anything needs gradients, its backward pass."""

    def __init__(self, forward: Forward, network: nn.Module, images: Tensor, memory: _Memory) -> None:
        # A twin has the same weights, and none of the autograd history that would tie it to another stream.
        shared = {id(each): nn.Parameter(each.detach(), each.requires_grad) for each in network.parameters()}
        self._twin, self._memory = copy.deepcopy(network, shared), memory
        self._images = images.detach().clone().requires_grad_(images.requires_grad)
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        record = partial(
            torch.cuda.graph, pool=memory.pool, stream=memory.stream, capture_error_mode="thread_local"
        )
        rehearsal = forward(self._twin, self._images)  # Libraries cannot set themselves up while recorded.
        self._above = torch.zeros_like(rehearsal)
        if trains := rehearsal.requires_grad:
            self._differentiate(rehearsal)
        del rehearsal
        torch.clear_autocast_cache()
        gc.collect()  # An old graph must not be destroyed meanwhile.
        with record(self._forward):
            output = forward(self._twin, self._images)
        if trains:
            with record(self._backward):
                self._gradients = self._differentiate(output)
        torch.clear_autocast_cache()
        self._output = output.detach()

    def _differentiate(self, output: Tensor) -> list[Tensor | None]:
        inputs = [self._images, *self._twin.parameters()]
        trained = [each for each in inputs if each.requires_grad]
        with torch.autocast("cuda", enabled=False):
            found = iter(torch.autograd.grad(output, trained, self._above, allow_unused=True))
        return [next(found) if each.requires_grad else None for each in inputs]

    def forward(self, images: Tensor, holder: object) -> Tensor:
        with self._memory.lock:
            self._run(images, holder)
            return self._output.clone()

    def backward(self, images: Tensor, holder: object, above: Tensor) -> list[Tensor | None]:
        with self._memory.lock:
            if self._memory.holder is not holder:
                self._run(images, holder)
            self._above.copy_(above)
            self._memory.holder = None
            self._backward.replay()
            return [None if each is None else each.clone() for each in self._gradients]

    def _run(self, images: Tensor, holder: object) -> None:
        self._images.copy_(images)
        self._memory.holder = holder
        self._forward.replay()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, images: Tensor, *weights: Tensor) -> Tensor:
        context.save_for_backward(*weights)
        context.recording, context.images, context.holder = recording, images.clone(), object()
        return recording.forward(images, context.holder)

    @staticmethod
    @first_order
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors  # Autograd objects here if a weight has changed since.
        return None, *context.recording.backward(context.images, context.holder, above)

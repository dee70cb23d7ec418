"""When the compiled loops apply, and how they see a tensor."""

from functools import partial

import numpy as np
import torch
from numba import njit
from torch import Tensor

MAX_THREADS = 4  # The loops use one core. With more threads than this, torch's own are faster.

constants = partial(np.array, dtype=np.float32)
loop = njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")


def applies(*tensors: Tensor) -> bool:
    """Whether these are plain float32 on a CPU, with nothing recording what is done to them."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"))
        and torch.get_num_threads() <= MAX_THREADS
        and all(each.is_cpu and each.dtype == torch.float32 for each in tensors)
    )


def channels_last(activity: Tensor) -> np.ndarray:
    """N×C×H×W as a contiguous N×H×W×C array, which shares its memory if it can."""
    return np.ascontiguousarray(activity.detach().numpy().transpose(0, 2, 3, 1))


def empty_maps(count: int, channels: int, height: int, width: int) -> Tensor:
    """A tensor whose memory `channels_last` shares."""
    shape = (count, channels, height, width)
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)

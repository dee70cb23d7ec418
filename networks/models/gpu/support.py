"""Whether the kernels can run. Where they cannot, torch's own operations do the work."""

from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from networks.models.fused import PLAIN, traced

FLOATS = torch.float32, torch.bfloat16, torch.float16
MOST_VALUES = 2**30  # The kernels count in 32 bits.


def gpu_equations(*tensors: Tensor) -> ModuleType | None:
    """The module of equations, if its kernels take these tensors."""
    if not tensors[0].is_cuda or traced() or not 0 < tensors[0].numel() <= MOST_VALUES:
        return None
    device = tensors[0].device
    suited = all(type(each) in PLAIN and each.device == device and each.dtype in FLOATS for each in tensors)
    return _loaded(device) if suited else None


@cache
def _loaded(device: torch.device) -> ModuleType | None:
    """Torch brings Triton only on Linux, and Triton needs a C compiler and Python's headers."""
    if not torch.version.cuda or torch.cuda.get_device_capability(device) < (8, 0):
        return None
    try:
        equations = import_module("networks.models.gpu.equations")
        equations.add_up(torch.ones(1, 1, 1, 2, device=device))
    except Exception:  # Each of those is missed in its own way.
        return None
    return equations

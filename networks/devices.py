"""Choosing where models run."""

import torch


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device named, checked to work; by default a CUDA GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device '{name}' cannot be used here; 'cpu' can. ({cause})") from error


def trains_in_bfloat16(device: torch.device) -> bool:
    """By default, only a GPU that has it in hardware. A CPU's fastest algorithms need float32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

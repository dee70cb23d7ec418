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


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is done in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

"""A layer's call may be skipped only while nothing watches it."""

from torch import nn
from torch.nn.modules.module import _has_any_global_hook


def watched(layer: nn.Module) -> bool:
    hooks = layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks
    return any(hooks) or _has_any_global_hook()

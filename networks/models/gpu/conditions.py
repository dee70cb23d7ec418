"""What decides which operations a pass runs. A recording stands for a pass only while all of it holds."""

from collections.abc import Hashable

import torch
from torch import Tensor, nn
from torch.backends import cudnn

from networks.models.fused import traced
from networks.models.hooks import watched
from networks.settings import Settings

VALUES = int, float, str, tuple, type(None), Settings  # They cannot change in place.
CONTAINERS = nn.Module, nn.ModuleList, nn.ConvTranspose2d
_BOOKKEEPING = {*vars(nn.Module()), "provenance"}


def conditions(network: nn.Module, images: Tensor) -> tuple[Hashable, list[Tensor]] | None:
    """Those and the network's weights, or None if the pass has to go through Python."""
    if type(images) is not Tensor or not images.is_cuda or not images.numel() or _intercepted(images):
        return None
    layers: list[Hashable] = []
    weights: dict[Tensor, None] = {}
    for name, layer in network.named_modules():
        attributes = tuple([item for item in vars(layer).items() if item[0] not in _BOOKKEEPING])
        if not _known(layer) or not all(isinstance(value, VALUES) for _, value in attributes):
            return None
        own = {key: each for key, each in layer._parameters.items() if each is not None}
        weights |= dict.fromkeys(own.values())
        layers.append((name, id(layer), attributes, *[(k, id(w), w.requires_grad) for k, w in own.items()]))
    if any(type(each) is not nn.Parameter or each.dtype is torch.float64 for each in weights):
        return None
    return (images.shape, images.dtype, images.requires_grad, _modes(), *layers), list(weights)


def _known(layer: nn.Module) -> bool:
    """Any other layer, and any hook, may do what a recording would miss."""
    ours = type(layer) in CONTAINERS or type(layer).__module__.startswith("networks.models.")
    return ours and not watched(layer)


def _intercepted(images: Tensor) -> bool:
    if traced() or torch.overrides.has_torch_function((images,)) or torch.is_anomaly_enabled():
        return True
    if torch._C._autograd._top_saved_tensors_default_hooks(False):
        return True
    return torch.cuda.current_stream() != torch.cuda.default_stream(images.device)


def _modes() -> Hashable:
    gradients = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    rounding = cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    precision = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda"), rounding
    choice = cudnn.enabled, cudnn.benchmark, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()
    return gradients, precision, choice

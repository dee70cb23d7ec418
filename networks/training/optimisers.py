"""Adam, SGD or Muon, with a rate for each kind of parameter."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from networks.models.fgru import pack, unpack
from networks.models.network import Network
from networks.training.recipe import Optimiser


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by the Newton–Schulz iteration of Jordan et al. 2024."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    # It runs on the small Gram matrix. That matrix's eigenvalues would do, but dead units make eigh fail.
    gram = x @ x.T
    identity = gain = torch.eye(len(x), device=x.device)
    for _ in range(5):
        step = 3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram
        gain, gram = step @ gain, step @ gram @ step
    x = gain @ x
    return x.T if tall else x


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum. Torch's own takes no convolution kernels, and works in bfloat16."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                state = self.state[weight]
                momentum = state.setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
                direction = weight.grad.lerp(momentum, 0.9)
                symmetric = weight.ndim == 3
                kernel = unpack(direction) if symmetric else direction
                update = orthogonalise(kernel.flatten(1)).reshape(kernel.shape)
                if symmetric:
                    update = pack(update + update.transpose(0, 1)) / 2
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def make_optimisers(network: Network, settings: Optimiser) -> list[torch.optim.Optimizer]:
    """Optimisers whose groups keep their full rate as `peak`. Parameters with a rate of 0 are frozen."""
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        is_kernel = (parameter.ndim == 4 and len(parameter) > 2) or name.endswith(("w_s", "w_f"))
        is_kernel &= parameter.numel() <= (settings.largest_kernel or math.inf)
        rate = settings.rate if is_kernel else settings.vector_rate or settings.rate
        if name.startswith("features.") and settings.backbone_rate is not None:
            rate = settings.backbone_rate
        parameter.requires_grad_(rate > 0)
        if rate > 0:
            groups[is_kernel, rate].append(parameter)
    kernels, vectors = (
        [
            {"params": parameters, "lr": rate, "peak": rate, "weight_decay": settings.weight_decay * kind}
            for (is_kernel, rate), parameters in groups.items()
            if is_kernel == kind
        ]
        for kind in (True, False)
    )
    if settings.kind == "sgd":
        return [torch.optim.SGD(kernels + vectors, momentum=0.9)]
    if settings.kind == "muon":
        return [Muon(kernels), torch.optim.AdamW(vectors, fused=True)]
    return [torch.optim.AdamW(kernels + vectors, fused=True)]

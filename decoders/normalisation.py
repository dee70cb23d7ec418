"""Holding a model's whole-image statistics at the values they had for another image."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

type Statistics = list[tuple[Tensor, Tensor]]


class WholeImageNorms(TorchFunctionMode):
    """Within this context, instance norms, group norms and layer norms over space are intercepted.

    With nothing `held`, each call's mean and variance are added to `statistics`. Given those of an earlier
    pass over as many images, each call uses them in place of its own.
    """

    def __init__(self, held: Statistics | None = None) -> None:
        super().__init__()
        self.statistics: Statistics = []
        self._held = None if held is None else iter(held)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.group_norm:
            return self._normalise(args[0], args[1], kwargs)
        # A batch norm without running statistics is an instance norm, given one image at a time.
        own_statistics = {functional.instance_norm: "use_input_stats", functional.batch_norm: "training"}
        if func in own_statistics and kwargs[own_statistics[func]]:
            return self._normalise(args[0], args[0].shape[1], kwargs)
        if func is functional.layer_norm and len(args[1]) > 1:
            mean, scale = self._moments(args[0], tuple(range(-len(args[1]), 0)), kwargs["eps"])
            return _affine(args[0], mean, scale, kwargs["weight"], kwargs["bias"])
        return func(*args, **kwargs)

    def _normalise(self, activity: Tensor, groups: int, kwargs: dict[str, Any]) -> Tensor:
        # Groups get an axis of their own only if they hold several channels, since it slows every step.
        each_alone = groups == activity.shape[1]
        grouped = activity if each_alone else activity.unflatten(1, (groups, -1))
        mean, scale = self._moments(grouped, tuple(range(2, grouped.ndim)), kwargs["eps"])
        shape = (*grouped.shape[1 : 2 if each_alone else 3], *[1] * (activity.ndim - 2))
        weight, bias = (
            None if kwargs[key] is None else kwargs[key].view(shape) for key in ("weight", "bias")
        )
        normalised = _affine(grouped, mean, scale, weight, bias)
        return normalised if each_alone else normalised.flatten(1, 2)

    def _moments(self, activity: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor]:
        """The mean, and the reciprocal of the deviation."""
        if self._held is not None:
            return next(self._held)
        mean = activity.mean(axes, keepdim=True)
        self.statistics.append((mean, ((activity - mean).square().mean(axes, keepdim=True) + eps).rsqrt()))
        return self.statistics[-1]


def _affine(
    activity: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    scale = scale if weight is None else scale * weight
    return (activity * scale).add_(-mean * scale if bias is None else torch.addcmul(bias, -mean, scale))

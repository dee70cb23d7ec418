"""Running an equation in one pass over memory, where torch would make one for each operation."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
import torch
from numba import vectorize
from numba.extending import overload
from torch import Tensor

from networks.models.cpu.arrays import applies, channels_last, constants, empty_maps

# tanh(x) as x·P(x²)/Q(x²), to 3e-7 within ±TANH_RANGE, with the coefficients of the Eigen library.
TANH_RANGE = np.float32(7.90531)
P = constants(
    [-2.7607685e-16, 2.0001879e-13, -8.6046715e-11, 5.1222971e-8, 1.4857224e-5, 6.3726193e-4, 4.8935246e-3]
)
Q = constants([1.1982584e-6, 1.1853471e-4, 2.2684346e-3, 4.8935252e-3])
HALF = np.float32(0.5)
INLINED: Any = {"error_model": "numpy", "forceinline": True, "fastmath": {"contract"}}


def elementwise(equation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an equation of N×C×H×W maps, C×1×1 gains and numbers. Its first argument is a map.

    It may use arithmetic, `torch.sigmoid` and `torch.threshold_`.
    """

    @cache
    def compiled(arity: int) -> np.ufunc:
        signature = f"float32({'float32, ' * arity})"
        return vectorize([signature], cache=True, fastmath={"contract"})(equation)

    @wraps(equation)
    def run(*arguments: Any) -> Tensor:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if needs_gradient or not applies(*tensors):
            return equation(*arguments)
        result = empty_maps(*arguments[0].shape)
        # Whole rows of pixels make loops long enough for vector instructions.
        out, *rows = (_rows(each, result.shape) for each in (result, *arguments))
        with np.errstate(all="ignore"):
            compiled(len(rows))(*rows, out=out)
        return result

    return run


def _rows(value: Tensor | float, shape: torch.Size) -> np.ndarray:
    _, channels, _, width = shape
    if not isinstance(value, Tensor):
        return np.full(width * channels, value, np.float32)
    if value.ndim == 3:
        return value.detach().numpy().reshape(1, -1).repeat(width, 0).ravel()
    return channels_last(value).reshape(-1, width * channels)


@overload(torch.threshold_, jit_options=INLINED)
def _threshold(x, threshold, value):  # type: ignore[no-untyped-def]
    return lambda x, threshold, value: value if x <= threshold else x


@overload(torch.sigmoid, jit_options=INLINED)
def _sigmoid(x: Any) -> Any:
    """By a ratio of polynomials, since exp has no vector instruction."""

    def sigmoid(x: Any) -> Any:
        x = HALF * x
        x = -TANH_RANGE if x < -TANH_RANGE else TANH_RANGE if x > TANH_RANGE else x
        s = x * x
        p = (((((P[0] * s + P[1]) * s + P[2]) * s + P[3]) * s + P[4]) * s + P[5]) * s + P[6]
        return HALF + HALF * x * p / (((Q[0] * s + Q[1]) * s + Q[2]) * s + Q[3])

    return sigmoid

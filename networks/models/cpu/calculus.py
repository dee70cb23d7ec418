"""Torch's functions on single numbers in a compiled loop, and an equation's slopes by the complex step.

The slope of f at x is the imaginary part of f(x + ih), over h (Squire & Trapp 1998). The compiler drops all
that is zero and shares what is common, which leaves the derivative as one would write it.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import overload, register_jitable

from networks.models.cpu.loops import INLINED, by_types

# 2^x within ±½, to 1e-7, by least squares.
POWER = np.array([0.0013267069, 0.0096755546, 0.055507432, 0.2402212, 0.69314695, 1.0000001], np.float32)
ONE, LOG2_E, BOUND = np.array([1, 1 / np.log(2), 60], np.float32)
STEP = np.complex64(2**-20 * 1j)


def for_slopes(equation: Callable) -> Callable:
    """A copy that is compiled as if nothing were NaN, since only then is zero times a number dropped."""
    options = INLINED | {"fastmath": INLINED["fastmath"] | {"nnan"}}
    return register_jitable(**options)(FunctionType(equation.__code__, equation.__globals__))


@by_types
def slopes(equation: Callable, before: Any, after: Any) -> Any:
    """By each argument in `after`."""

    def by_the_next(equation: Callable, before: Any, after: Any) -> Any:
        stepped = (*before, after[0] + STEP, *after[1:])
        return equation(*stepped).imag / STEP.imag, *slopes(equation, before + after[:1], after[1:])

    return by_the_next if len(after) else lambda equation, before, after: ()


@overload(torch.threshold_, jit_options=INLINED, strict=False)
def _threshold(x: Any, threshold: Any, value: Any) -> Any:
    return lambda x, threshold, value: value if x.real <= threshold.real else x


@overload(torch.sigmoid, jit_options=INLINED, strict=False)
def _sigmoid(x: Any) -> Any:
    """exp has no vector instruction, so it is a polynomial times a float whose exponent is set directly."""

    def sigmoid(x: Any) -> Any:
        x = -LOG2_E * x
        x = BOUND if x > BOUND else x
        x = -BOUND if x < -BOUND else x
        whole = np.rint(x)
        f = x - whole
        power = ((((POWER[0] * f + POWER[1]) * f + POWER[2]) * f + POWER[3]) * f + POWER[4]) * f + POWER[5]
        return ONE / (ONE + power * np.int32((np.int32(whole) + 127) << 23).view(np.float32))

    def with_slope(x: Any) -> Any:
        y = torch.sigmoid(x.real)
        return y + np.complex64(1j) * (y * (ONE - y) * x.imag)

    return with_slope if isinstance(x, types.Complex) else sigmoid

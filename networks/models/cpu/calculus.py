"""Torch's functions on single numbers in a compiled loop, and an equation's slopes by dual numbers.

The compiler shares what the slopes have in common, which leaves the derivative as one would write it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba.extending import overload

from networks.models.cpu.duals import DUAL, as_dual, dual
from networks.models.cpu.loops import INLINED, by_types

# 2^x within ±½, to 1e-7, by least squares.
POWER = np.array([0.0013267069, 0.0096755546, 0.055507432, 0.2402212, 0.69314695, 1.0000001], np.float32)
ONE, LOG2_E, BOUND = np.array([1, 1 / np.log(2), 60], np.float32)


@by_types
def slopes(equation: Callable, before: Any, after: Any) -> Any:
    """By each argument in `after`."""

    def by_the_next(equation: Callable, before: Any, after: Any) -> Any:
        stepped = (*before, dual(after[0], ONE), *after[1:])
        return as_dual(equation(*stepped)).slope, *slopes(equation, before + after[:1], after[1:])

    return by_the_next if len(after) else lambda equation, before, after: ()


@overload(torch.threshold_, jit_options=INLINED, strict=False)
def _threshold(x: Any, threshold: Any, value: Any) -> Any:
    if DUAL in (x, threshold, value):
        return lambda x, threshold, value: (
            as_dual(value) if as_dual(x).value <= as_dual(threshold).value else as_dual(x)
        )
    return lambda x, threshold, value: value if x <= threshold else x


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
        y = torch.sigmoid(x.value)
        return dual(y, y * (ONE - y) * x.slope)

    return with_slope if x == DUAL else sigmoid

"""Dual numbers for compiled loops: a value with its slope, under sums and products.

Complex numbers could stand in for them, but from Python 3.14 their product has branches that stop a loop
from using vector instructions.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import make_attribute_wrapper, models, overload, register_model

from networks.models.cpu.loops import INLINED, by_types
from networks.models.cpu.vectors import instruction

PARTS = "value", "slope"


class Dual(types.Type):
    pass


DUAL = Dual("dual")
register_model(Dual)(
    lambda manager, kind: models.StructModel(manager, kind, [(p, types.float32) for p in PARTS])
)
for part in PARTS:
    make_attribute_wrapper(Dual, part, part)


@instruction
def dual(_: Any, value: Any, slope: Any) -> tuple:
    def build(context: Any, builder: Any, signature: Any, parts: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, parts)

    return DUAL(types.float32, types.float32), build


@by_types
def as_dual(x: Any) -> Any:
    return (lambda x: x) if x == DUAL else lambda x: dual(x, 0)


@overload(operator.neg, jit_options=INLINED, strict=False)
def _negative(x: Any) -> Any:
    return (lambda x: dual(-x.value, -x.slope)) if x == DUAL else None


@overload(operator.sub, jit_options=INLINED, strict=False)
def _difference(x: Any, y: Any) -> Any:
    return (lambda x, y: x + -y) if DUAL in (x, y) else None


@overload(operator.add, jit_options=INLINED, strict=False)
def _sum(x: Any, y: Any) -> Any:
    return {
        (True, True): lambda x, y: dual(x.value + y.value, x.slope + y.slope),
        (True, False): lambda x, y: dual(x.value + np.float32(y), x.slope),
        (False, True): lambda x, y: y + x,
    }.get((x == DUAL, y == DUAL))


@overload(operator.mul, jit_options=INLINED, strict=False)
def _product(x: Any, y: Any) -> Any:
    return {
        (True, True): lambda x, y: dual(x.value * y.value, x.slope * y.value + x.value * y.slope),
        (True, False): lambda x, y: dual(x.value * np.float32(y), x.slope * np.float32(y)),
        (False, True): lambda x, y: y * x,
    }.get((x == DUAL, y == DUAL))

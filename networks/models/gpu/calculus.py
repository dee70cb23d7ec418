"""An equation that is written in torch, and its slopes, as Triton functions. SymPy differentiates it."""

import inspect
import linecache
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import sympy
import triton
import triton.language as tl


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    return tl.sigmoid(x)


@triton.jit
def threshold(x: tl.tensor, level: tl.tensor, value: tl.tensor) -> tl.tensor:
    return tl.where(x <= level, value, x)


@triton.jit
def passes(x: tl.tensor, level: tl.tensor) -> tl.tensor:
    return tl.where(x <= level, 0.0, 1.0)


def _symbolic(name: str, slope: Callable) -> Any:
    """It is printed as a call of the Triton function of that name, and has a slope by its first argument."""
    return type(name, (sympy.Function,), {"fdiff": lambda y, by=1: slope(y) if by == 1 else sympy.S.Zero})


_SIGMOID = _symbolic("sigmoid", lambda y: y * (1 - y))
_THRESHOLD = _symbolic("threshold", lambda y: sympy.Function("passes")(*y.args[:2]))


class _Printer(sympy.StrPrinter):
    def _print_Pow(self, power: Any) -> str:
        """Triton has no such operator."""
        product = "*".join([f"({self._print(power.base)})"] * abs(int(power.exp)))
        return f"({product})" if power.exp > 0 else f"(1/({product}))"


def translate(equation: Callable) -> tuple[Any, Any]:
    """Functions of a tuple of the arguments: for the value, and for the slope by each argument."""
    x = [sympy.Symbol(f"x[{i}]") for i in range(len(inspect.signature(equation).parameters))]
    functions = {"sigmoid": _SIGMOID, "threshold_": _THRESHOLD}
    value = FunctionType(equation.__code__, functions | {"torch": SimpleNamespace(**functions)})(*x)
    slopes = sympy.Tuple(*(value.diff(each) for each in x))
    return _jitted(f"value{equation.__name__}", value), _jitted(f"slopes{equation.__name__}", slopes)


def _jitted(name: str, expression: Any) -> Any:
    source, path = f"def {name}(x):\n    return {_Printer().doprint(expression)}\n", f"<{name}>"
    linecache.cache[path] = len(source), None, source.splitlines(True), path  # Triton reads the source.
    scope = dict(globals())
    exec(compile(source, path, "exec"), scope)
    return triton.jit(scope[name])

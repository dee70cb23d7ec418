"""Compiling a loop with numba, and running it on torch's own threads.

Numba's threads would compete with torch's, which spin between operations. So a loop is compiled as a C
function, and handed to `torch_parallel_for` of torch's stable interface.
"""

import ctypes
import struct
import sys
import zlib
from array import array
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from numba import cfunc, typeof, types
from numba.extending import overload, register_jitable
from torch import Tensor
from torch.autograd import forward_ad

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # Values in a vector.
SHARED = 12_000  # Values, under which another thread costs more than it saves.
OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
INLINED = OPTIONS | {"forceinline": True}

_CPU = torch.device("cpu")
_PLAIN = Tensor, torch.nn.Parameter
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}.get(sys.platform, "libtorch_cpu.so")
_parallel_for = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / _LIBRARY)).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p, ctypes.c_char_p]


def applies(*tensors: Tensor) -> bool:
    """Whether these are plain float32 on a CPU, with nothing tracing what is done to them."""
    if torch.compiler.is_compiling() or torch._C._is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    if torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack():
        return False
    if forward_ad._current_level >= 0:
        return False
    for each in tensors:  # noqa: SIM110, since all() takes twice as long.
        if not (type(each) in _PLAIN and each.is_cpu and each.dtype is torch.float32):
            return False
    return True


def first_order(backward: Callable) -> Callable:
    """For a backward pass made of loops, which autograd cannot follow."""

    @wraps(backward)
    def run(context: Any, above: Tensor | None, *rest: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("On a CPU, create_graph needs the network in float64. torch.func does not.")
        if above is not None and above._is_zerotensor():  # It has no memory to read.
            above = torch.zeros_like(above)
        return backward(context, above, *rest)

    return run


def channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)


def new_maps(shape: tuple[int, ...]) -> Tensor:
    """With channels last. Naming the strides takes half as long as naming the format."""
    count, channels, height, width = shape
    strides = height * width * channels, 1, width * channels, channels
    return torch.empty_strided((count, channels, height, width), strides, dtype=torch.float32, device=_CPU)


def parts_of(maps: Tensor) -> int:
    """How many threads share a loop over these."""
    return min(torch.get_num_threads(), 1 + maps.numel() // SHARED)


@register_jitable(**INLINED)
def share(first: int, last: int, parts: int, count: int) -> range:
    """Which of `count` items fall to the parts from `first` to before `last`."""
    return range(count * first // parts, count * last // parts)


def by_types(choose: Callable) -> Callable:
    """`choose` takes the arguments' types, and gives the function to compile for them."""
    return overload(choose, jit_options=INLINED, strict=False, prefer_literal=True)(choose)


class Loop:
    """`loop(parts, *arguments)` has each thread call `function(first, last, job)` for its own parts.

    `job[0]` is `(parts, *arguments)`: numbers, float32 tensors, arrays of doubles, and tuples of them.
    An array arrives as a pointer and its length. A tensor is a bare pointer, so its type, layout and length
    are the caller's to ensure. Closures of one function each need a `name`, under which they are kept.
    """

    def __init__(self, function: Callable[[int, int, Any], None], name: str = "") -> None:
        # Numba notices changes to the function's own file, but not to those of its helpers.
        function.__qualname__ = f"{function.__name__}{name}_{LANES}_{_SOURCES:08x}"
        self._function = function
        self._compiled: dict[str, Any] = {}

    def __call__(self, *arguments: Any) -> None:
        fields: list[float] = []
        form = _flatten(arguments, fields)
        address, pack, _ = self._compiled.get(form) or self._compile(form, arguments)
        _parallel_for(0, arguments[0], 1, address, pack(*fields))

    def _compile(self, form: str, arguments: tuple) -> tuple:
        signature = types.void(types.int64, types.int64, types.CPointer(_numba_type(arguments)))
        compiled = cfunc(signature, cache=True, **OPTIONS)(self._function)
        return self._compiled.setdefault(form, (compiled.address, struct.Struct(form).pack, compiled))


class Constant(tuple):
    """Arguments that many calls share, and that are flattened only once."""

    def __init__(self, values: tuple) -> None:
        self.fields: list[float] = []
        self.form = _flatten(values, self.fields)


def _flatten(values: tuple, fields: list[float]) -> str:
    """Add to `fields`, and give their format for `struct`, with spaces around each tuple."""
    form = " "
    for value in values:
        if (kind := type(value)) in _PLAIN:
            fields.append(value.data_ptr())
            form += "P"
        elif kind is int or kind is float:
            fields.append(value)
            form += "q" if kind is int else "d"
        elif kind is Constant:
            fields += value.fields
            form += value.form
        elif kind is array:
            fields += value.buffer_info()
            form += " Qq "
        elif kind is torch.Size:
            fields += value
            form += f" {len(value)}q "
        else:
            form += _flatten(value, fields)
    return form + " "


def _numba_type(value: Any) -> Any:
    if isinstance(value, Tensor):
        return types.CPointer(types.float32)
    if isinstance(value, array):
        return types.Tuple([types.CPointer(types.float64), types.int64])
    return types.Tuple([_numba_type(each) for each in value]) if isinstance(value, tuple) else typeof(value)

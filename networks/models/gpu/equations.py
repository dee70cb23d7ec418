"""An `elementwise` equation and its gradients, as Triton kernels. They compute in float32."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from networks.models.fused import Normed
from networks.models.gpu import kernels
from networks.models.gpu.calculus import translate

PROGRAMS = 512  # Enough to fill a large GPU. Each adds a part to every sum.
WIDEST = 64  # Channels a program.
WARPS = 8
KINDS = {Normed: "n", tuple: "g", float: "f"}


class Equation:
    def __init__(self, equation: Callable) -> None:
        self._value, self._slopes = translate(equation)

    def evaluate(self, operands: tuple, shape: torch.Size) -> Tensor:
        """The result has the maps' precision, so that under autocast states stay in bfloat16."""
        kinds, packed = _packed(operands)
        maps = [each[0] for kind, each in zip(kinds, packed, strict=True) if kind in "mn"]
        result = torch.empty_like(maps[0], dtype=reduce(torch.promote_types, [each.dtype for each in maps]))
        _launch(kernels.evaluate, result, self._value, kinds, packed, result)
        return result

    def gradients(self, operands: tuple, above: Tensor) -> Iterator[Tensor]:
        kinds, packed = _packed(operands)
        job = self._slopes, kinds, packed, above
        sums = _summed(kernels.add_up_gradients, above, 2 * len(kinds), torch.float32, *job)
        targets = [torch.empty_like(a[0]) if k in "mn" else above for k, a in zip(kinds, packed, strict=True)]
        _launch(kernels.differentiate, above, *job, sums, tuple(targets))
        rows = (sums.sum(0) if len(sums) > 1 else sums[0]).unbind()
        for kind, target, level, along in zip(kinds, targets, rows[::2], rows[1::2], strict=True):
            yield from {"m": [target], "n": [target, along, level], "g": [level.view(-1, 1, 1)], "f": []}[
                kind
            ]


def add_up(maps: Tensor) -> Tensor:
    """Images × the sums of the maps and their squares × channels."""
    return _summed(kernels.add_up, maps, 2, torch.float64, maps)


def _packed(operands: tuple) -> tuple[str, tuple]:
    kinds = "".join([KINDS.get(type(each), "m") for each in operands])
    return kinds, tuple([tuple(each) if isinstance(each, tuple) else (each,) for each in operands])


def _layout(maps: Tensor) -> tuple[tuple[int, int, int], int]:
    """The programs, as images × parts of the pixels × groups of channels, and a group's width."""
    count, channels, height, width = maps.shape
    group = min(WIDEST, 1 << (channels - 1).bit_length())
    groups, tiles = -(-channels // group), -(-height * width * group // kernels.TILE.value)
    return (count, min(tiles, -(-PROGRAMS // (count * groups))), groups), group


def _launch(kernel: Any, maps: Tensor, *arguments: Any) -> None:
    (programs, group), (_, channels, height, width) = _layout(maps), maps.shape
    with torch.cuda.device_of(maps):
        kernel[programs](*arguments, height * width, channels, group, num_warps=WARPS)


def _summed(kernel: Any, maps: Tensor, rows: int, dtype: torch.dtype, *arguments: Any) -> Tensor:
    (count, parts, _), _ = _layout(maps)
    sums = maps.new_empty((count, parts, rows, maps.shape[1]), dtype=dtype)
    _launch(kernel, maps, *arguments, sums)
    return sums.sum(1)

"""Telling one module from another by content, whatever it is called."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from decoders.cache import content_key


def weights_hash(module: nn.Module) -> str:
    """Of every parameter and buffer."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return content_key(*((name, _content(tensor)) for name, tensor in tensors))


def code_hash(module: nn.Module) -> str:
    """Of each submodule's plain attributes, and of the files that define its classes and this package."""
    classes = {base for each in module.modules() for base in type(each).__mro__}
    sources = {getattr(sys.modules.get(each.__module__), "__file__", None) for each in classes}
    paths = {Path(source) for source in sources if source} | set(Path(__file__).parent.glob("*.py"))
    attributes = [
        (name, type(each).__qualname__, key, _content(value))
        for name, each in module.named_modules()
        for key, value in [*vars(each).items(), ("forward", inspect.getattr_static(each, "forward"))]
        if key not in ("_parameters", "_buffers", "training")
    ]
    files = sorted(content_key(path.read_bytes()) for path in paths if path.is_file())
    return content_key(torch.__version__, attributes, files)


def function_hash(function: Callable) -> str:
    """Of its code, and of the values that it refers to."""
    return content_key(_content(function))


def _content(value: object, depth: int = 4) -> object:
    """What is the same about `value` in every process, followed a few references deep."""
    if isinstance(value, Tensor):
        dense = value.detach().cpu().to_dense().contiguous()
        return value.dtype, value.shape, content_key(dense.flatten().view(torch.uint8).numpy())
    if isinstance(value, np.ndarray):
        return content_key(value)
    if isinstance(value, str | bytes | int | float | np.number | None):
        return value
    if depth == 0 or isinstance(value, nn.Module | type):
        return None
    if isinstance(code := getattr(value, "__code__", value), CodeType):
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        used = [getattr(value, "__globals__", {}).get(name) for name in code.co_names]
        value = [code.co_code, *code.co_names, *code.co_consts, *cells, *used]
    elif hasattr(value, "__dict__") and not isinstance(value, dict | ModuleType):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return [_content(each, depth - 1) for each in value] if isinstance(value, list | tuple) else None

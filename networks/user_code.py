"""Running a user's `FILE.py:FUNCTION`, with the files beside it importable as they would be in a script."""

import hashlib
import pkgutil
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from networks.catalogue import nearest


def load_user_model(path: Path, function: str) -> nn.Module:
    """The module that `function` returns, given a `source_hash` of the file and those it imported nearby."""
    if not path.is_file():
        raise FileNotFoundError(f"The model file {path} does not exist.")
    path = path.resolve()
    source = ModuleType(f"{path.stem}_{uuid.uuid4().hex}")
    source.__file__, sys.modules[source.__name__] = str(path), source
    try:
        with _importing_from(path.parent) as imported, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # Weights left random are the same in every run.
            # Compiled afresh: Python's bytecode cache misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(source))
            module = getattr(source, function)() if hasattr(source, function) else None
    except (Exception, SystemExit) as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{path.name}:{function} failed{where}: {type(error).__name__}: {error}") from error
    if not hasattr(source, function):
        names = (name for name, value in vars(source).items() if callable(value))
        raise ValueError(f"No function '{function}' in {path.name}. Nearest: {nearest(function, names)}.")
    if not isinstance(module, nn.Module):
        raise ValueError(f"{path.name}:{function} must return an nn.Module, not {type(module).__name__}.")
    content = b"\0".join(each.read_bytes() for each in [path, *sorted(imported)])
    vars(module)["source_hash"] = hashlib.sha256(content).hexdigest()
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[list[Path]]:
    """Let the modules in `folder` win over others of their names, ours included, and forget them after.

    Otherwise two models that each have a `model.py` would both get the first. Yields a list that ends up
    with the files imported.
    """
    names = (
        {each.name for each in pkgutil.iter_modules([str(folder)])} - sys.stdlib_module_names - {"__main__"}
    )
    if folder == Path(__file__).resolve().parent.parent:
        names -= sys.modules.keys()  # The file sits beside askew's own packages.
    hidden = _forget(names)
    sys.path.insert(0, str(folder))
    imported: list[Path] = []
    try:
        yield imported
    finally:
        imported += [Path(file) for each in _forget(names).values() if (file := vars(each).get("__file__"))]
        sys.modules.update(hidden)
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # For imports that the model makes as it runs.


def _forget(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}

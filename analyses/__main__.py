"""List the commands and the shipped models."""

import ast
from pathlib import Path

from analyses.cli import print_table
from networks.catalogue import MODELS


def commands() -> dict[str, str]:
    """Each module here with a `main`, and the first line of its docstring. None is imported."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        module = ast.parse(path.read_bytes())
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in module.body):
            found[path.stem] = (ast.get_docstring(module) or "").splitlines()[0]
    return found


if __name__ == "__main__":
    print_table(["python -m analyses.…", "Each has --help"], commands().items())
    print_table(["Shipped model", ""], MODELS.items())

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from analyses.__main__ import commands

ROOT = Path(__file__).parent.parent
FORBIDDEN = {
    "stimuli": {"networks", "decoders", "illusions", "analyses", "torch"},
    "networks": {"stimuli", "decoders", "illusions", "analyses"},
    "decoders": {"stimuli", "networks", "illusions", "analyses"},
    "illusions": {"analyses"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way_and_only_commands_print_or_plot(package):
    nodes = [
        node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert modules
    assert not {name.split(".")[0] for name in modules} & (
        FORBIDDEN[package] | {"matplotlib", "rich", "typer"}
    )
    assert not any(isinstance(node, ast.Name) and node.id == "print" for node in nodes)


@pytest.mark.parametrize("name", commands())
def test_help_has_an_example_and_imports_nothing_heavy(name):
    arguments = [sys.executable, "-X", "importtime", "-m", f"analyses.{name}", "--help"]
    run = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True)
    assert f"python -m analyses.{name} " in run.stdout.partition("Example")[2]
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "matplotlib"}

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
os.environ["OMP_NUM_THREADS"] = "1"  # The tests run in one process a core.


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKEW_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("ASKEW_DATA"):
        pytest.skip("needs real data: set ASKEW_DATA to the folder that holds BSDS500/ and the rest")
    return Path(os.environ["ASKEW_DATA"]).resolve()


@pytest.fixture
def command(tmp_path):
    """Run one of the commands as a user would, in `tmp_path`."""

    def run(name, *arguments):
        return subprocess.run(
            [sys.executable, "-m", f"analyses.{name}", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command in this process, which saves importing torch again. Returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(ROOT / "analyses" / f"{name}.py"), run_name="__main__")
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def bsds(tmp_path):
    from tests.tissue import write_bsds  # NumPy must not load before the number of threads is set.

    return write_bsds(tmp_path / "BSDS500")


@pytest.fixture(scope="session")
def tiny_shipped(tmp_path_factory):
    from tests.miniature import write_shipped

    write_shipped(folder := tmp_path_factory.mktemp("shipped"))
    return folder


@pytest.fixture
def miniature(tiny_shipped, tmp_path, monkeypatch):
    """Tiny models and recipes under the shipped names, and a user's files in the working directory."""
    from tests.miniature import shrink, write_users_files

    shrink(monkeypatch, tiny_shipped)
    write_users_files(tmp_path)
    monkeypatch.chdir(tmp_path)

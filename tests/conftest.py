import os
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

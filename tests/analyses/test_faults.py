"""A full disk, a kill, a shared cache and no network."""

import os
import resource
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import timm
import xarray as xr

from networks.catalogue import MODELS

ROOT = Path(__file__).parents[2]


@contextmanager
def files_limited_to(size):
    """Writing past it fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files(folder):
    return {path.relative_to(folder): path.stat().st_size for path in Path(folder).rglob("[!.]*.*")}


@pytest.mark.parametrize(
    ("typed", "room"),
    [
        ("make_stimuli test --count 2", 3000),
        ("train bdcn-mini --data BSDS500", 3000),
        ("predict photo.jpg", 300),
        ("predict --model unet-em stack.tif", 8000),
        ("predict --model unet-em stack.h5", 8000),
        ("psychometric lab.csv --delta adapter --orientation test --units rad --samples 100", 9000),
        ("tilt_curve --model bdcn-mini", 50_000),
    ],
)
def test_a_full_disk_gets_one_line_and_leaves_only_whole_files(typed, room, miniature, call, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ASKEW_CACHE", "another")
        call(*typed.split(), "--out", "whole")
    with files_limited_to(room):
        [line] = call(*typed.split(), "--out", "out", status=2).splitlines()
    assert "Free some space" in line
    assert not list(Path("out").rglob(".partial*"))
    assert {name: size for name, size in files("out").items() if name.suffix != ".npy"}.items() <= files(
        "whole"
    ).items()
    call(*typed.split(), "--out", "out")
    assert files("out").keys() == files("whole").keys()


def test_commands_share_a_cache_through_a_kill_and_through_damage(call, tmp_path):
    # With so many channels, each image's features are a file of their own in the cache.
    (tmp_path / "wide.py").write_text(
        "import torch\ndef build():\n    torch.manual_seed(0)\n    return torch.nn.Conv2d(3, 200, 5)\n"
    )
    typed = "--model wide.py:build --size 100 --centres 12 --gratings 30 --decoder ridge".split()  # noqa: SIM905
    command = [sys.executable, "-m", "analyses.tilt_curve", *typed, "--out", "killed"]

    def entries():
        return len(list(tmp_path.glob("cache/**/*.val")))

    def started():
        """The command, once it has added to the cache."""
        before, process = entries(), subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)})
        while process.poll() is None and entries() == before:
            time.sleep(0.005)
        return process

    with started() as other:
        other.kill()
    assert other.returncode < 0
    with started() as other:
        call("tilt_curve", *typed, "--out", "beside")
    assert other.returncode == 0
    for entry in (tmp_path / "cache").rglob("*.val"):
        entry.write_bytes(entry.read_bytes()[:-9])
    call("tilt_curve", *typed, "--out", "after")
    first, *others = (xr.load_dataset(f"{name}/result.nc") for name in ("killed", "beside", "after"))
    assert first["error_by_orientation"].std() > 0
    assert all(first.identical(each) for each in others)


def test_with_no_network_small_models_load_and_the_rest_say_what_is_missing(monkeypatch, call, bsds):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(socket.socket, "connect", offline)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr(timm, "create_model", offline)
    for name in MODELS:
        if name in ("gammanet", "bdcn"):
            assert "Could not fetch VGG16" in call("tilt_curve", "--model", name, status=2)
        else:
            assert "Layer of" in call("tilt_curve", "--model", name, "--list-layers")
    assert "Could not fetch VGG16" in call("train", "bdcn-paper", "--data", bsds, status=2)
    assert "fetch the weights of timm:resnet18" in call("tilt_curve", "--model", "timm:resnet18", status=2)

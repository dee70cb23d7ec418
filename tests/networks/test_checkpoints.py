import json
import os
import sys
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from networks.architectures import build
from networks.catalogue import MODELS, WEIGHTS
from networks.checkpoints import load_checkpoint, save_checkpoint
from networks.loading import load_model
from networks.models.gammanet import GammaNetArchitecture
from networks.models.network import Preprocessing

IMAGES = torch.linspace(0, 1, 2 * 3 * 40 * 40).view(2, 3, 40, 40).mul(97).sin().abs()


@pytest.fixture
def network():
    architecture = GammaNetArchitecture(widths=(2, 2, 2, 2, 2), bottlenecks=(1, 1, 1), timesteps=2, nu=1)
    return build(architecture, Preprocessing(mean=(0.1, 0.2, 0.3), bgr=True, size=64), seed=3)


@pytest.fixture
def saved(network, tmp_path):
    save_checkpoint(network, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_checkpoint_carries_its_architecture_and_preprocessing(network, saved):
    loaded = load_model(saved)
    assert (loaded.architecture, loaded.stimulus_size) == (network.architecture, 64)
    assert torch.equal(loaded(IMAGES), network(IMAGES))


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b"hello" * 9]
)
def test_damage_is_named(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.safetensors is damaged"):
        load_checkpoint(saved)


def test_a_later_format_and_a_foreign_file_are_told_apart(saved):
    with safe_open(saved, "pt") as file:
        header = json.loads(file.metadata()["askew"])
    tensors = {name: each.clone() for name, each in load_file(saved).items()}
    save_file(tensors, saved, {"askew": json.dumps(header | {"format": 99})})
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        load_checkpoint(saved)
    save_file(tensors, saved)
    with pytest.raises(ValueError, match="does not say which network"):
        load_checkpoint(saved)


def test_a_pickle_runs_no_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"param": Marker()}, tmp_path / "stranger.pth")
    with pytest.raises(ValueError, match="more than tensors"):
        load_model(tmp_path / "stranger.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"gammanet", "bdcn"}))  # Those fetch VGG16.
def test_every_shipped_model_takes_rgb_and_ignores_its_batch_mates(name):
    model = load_model(name)
    with torch.no_grad():
        together = model(IMAGES)
        assert together.std() > 0
        torch.testing.assert_close(model(IMAGES[1:]), together[1:], rtol=1e-3, atol=1e-3)


def test_the_shipped_gammanet_is_small_and_was_trained_for_an_hour_by_its_recipe():
    from networks.training.recipe import Recipe, load_recipe

    provenance = load_model("gammanet-mini").provenance
    assert (WEIGHTS / "gammanet-mini.safetensors").stat().st_size < 3e6
    assert Recipe(**provenance["recipe"]) == load_recipe("gammanet-mini")
    assert provenance["log"][-1]["seconds"] > 3600


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gamanet-mini", "Nearest: gammanet-mini"),
        ("timm:resnet81", "Nearest: resnet"),
        ("absent.py:build", "does not exist"),
        ("mine.py", "mine.py:FUNCTION"),
        ("mine.py:biuld", "Nearest: build"),
        ("mine.py:build", "must return an nn.Module, not int"),
        ("mine.py:broken", "line 2: ZeroDivisionError"),
    ],
)
def test_a_wrong_name_gets_its_cause(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("def build(): return 3\ndef broken(): return 1 / 0\n")
    with pytest.raises((ValueError, OSError), match=message):
        load_model(name)


def test_each_model_file_gets_the_neighbours_beside_it(tmp_path):
    def load(folder, width):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "networks.py").write_text(f"WIDTH = {width}")
        (tmp_path / folder / "a.py").write_text(
            "import torch, networks\nf = lambda: torch.nn.Linear(1, networks.WIDTH)"
        )
        return load_model(f"{tmp_path / folder / 'a.py'}:f")

    models = [load("one", 2), load("two", 3), load("one", 40)]
    assert [each.out_features for each in models] == [2, 3, 40]
    assert len({each.source_hash for each in models}) == 3
    assert sys.modules["networks.loading"].load_model is load_model

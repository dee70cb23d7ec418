import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from networks.catalogue import recipe_names
from networks.checkpoints import load_checkpoint, save_checkpoint
from networks.loading import load_model
from networks.models.vgg import VGG, WIDTHS
from networks.tasks.contours.task import ContourTask
from networks.tasks.examples import transform
from networks.tasks.loading import load_task
from networks.tasks.losses import balanced_loss, consensus_loss
from networks.training import loop
from networks.training.loop import train
from networks.training.optimisers import orthogonalise
from networks.training.recipe import load_recipe
from tests.tissue import write_tissue

RECIPE = """
steps = 12
validations = 3
architecture = { kind = "gammanet", widths = [4, 4, 4, 4, 4], bottlenecks = [2, 2, 2], timesteps = 2, nu = 1 }
task = { loss = "consensus" }
optimiser = { kind = "muon", rate = 0.03, decay = 0.5 }
phases = [{ until = 0.5, batch = 2, crop = 32, timesteps = [1, 2] }, { accumulate = 2 }]
"""


@pytest.fixture
def fit(bsds, tmp_path):
    (tmp_path / "tiny.toml").write_text(RECIPE)

    def fit(folder="run", name=tmp_path / "tiny.toml", progress=None, device="cpu", **changes):
        recipe = load_recipe(name, **changes)
        side = 192 if recipe.task.kind == "synapses" else 48
        data = bsds if recipe.task.kind == "contours" else write_tissue(tmp_path / "em", depth=3, side=side)
        task = load_task(data, recipe.task)
        task.calibrate = lambda _: {}
        return train(recipe, task, tmp_path / folder, device=device, progress=progress)

    return fit


def losses(network):
    return [row["validation_loss"] for row in network.provenance["log"]]


@pytest.mark.parametrize("mixed", [False, True])
def test_it_learns(fit, mixed):
    first, *_, last = losses(fit(steps=24, validations=6, mixed_precision=mixed))
    assert last < 0.8 * first


@pytest.mark.parametrize("kind", ["muon", "adam", "sgd"])
def test_an_interrupted_run_ends_with_the_same_weights(fit, kind, monkeypatch):
    def interrupt(_label, done, total):
        if done > 0.4 * total:
            raise KeyboardInterrupt

    optimiser, seen = {"kind": kind, "rate": 0.02, "decay": 0.5}, []
    whole = fit("whole", optimiser=optimiser)
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(optimiser=optimiser, progress=interrupt)
    resumed = fit(optimiser=optimiser, progress=lambda *call: seen.append(call))
    assert len(seen) == 7
    assert losses(resumed) == losses(whole)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_other_settings_never_resume_a_run(fit):
    fit(steps=3)
    assert losses(fit(steps=3, seed=1)) == losses(fit("fresh", steps=3, seed=1))


def test_it_stops_early_and_keeps_the_best_weights(fit, bsds, monkeypatch):
    scripted, states = iter([3.0, 1.0, 2.0, 1.5]), []

    def validation_loss(run):
        states.append({name: each.clone() for name, each in run.network.state_dict().items()})
        return next(scripted)

    monkeypatch.setattr(loop.Run, "validation_loss", validation_loss)
    network = fit(steps=8, validations=8, patience=2)
    assert (losses(network), network.provenance["step"]) == ([3.0, 1.0, 2.0, 1.5], 2)
    torch.testing.assert_close(network.state_dict(), states[1], rtol=0, atol=0)


def test_a_time_budget_ends_the_run(fit):
    assert fit(steps=10**9, minutes=0.005).provenance["log"][-1]["seconds"] >= 0.3


def test_divergence_is_an_error(fit):
    with pytest.raises(ValueError, match="diverged"):
        fit(optimiser={"kind": "sgd", "rate": 1e30})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_as_the_cpu_does(fit):
    on_gpu = fit("gpu", device="cuda", steps=3, mixed_precision=False)
    assert losses(on_gpu) == pytest.approx(losses(fit(steps=3, mixed_precision=False)), rel=0.02)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for Hugging Face: a file of random weights under torchvision's names for VGG16."""
    numbers = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
    layers = torch.nn.ModuleDict(dict(zip(map(str, numbers), VGG(WIDTHS).values(), strict=True)))
    save_file(layers.state_dict(prefix="features."), tmp_path / "vgg.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: tmp_path / "vgg.safetensors")
    return layers


def test_a_frozen_backbone_stays_out_of_a_compact_checkpoint_and_must_come_back(
    fit, hub, tmp_path, monkeypatch
):
    def offline(*_):
        raise OSError("no route")

    optimiser, path = {"rate": 1e-3, "backbone_rate": 0}, tmp_path / "heads.safetensors"
    network = fit(steps=1, architecture={"kind": "bdcn"}, imagenet=True, optimiser=optimiser)
    save_checkpoint(network, path, compact=True)
    assert path.stat().st_size < 4e6
    assert torch.equal(load_checkpoint(path).features["conv4_1"].weight, hub["17"].weight)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(OSError, match="Could not fetch VGG16"):
        load_checkpoint(path)


@pytest.mark.parametrize("name", recipe_names())
def test_every_shipped_recipe_runs(fit, hub, name):
    recipe = load_recipe(name)
    crop, task, architecture = 40, recipe.task.model_dump(), recipe.architecture.model_dump()
    if recipe.task.kind == "contours":
        task |= {"validation_images": 1, "scales": [1.0, 1.5]}
    elif recipe.task.kind == "synapses":
        crop, task = 68, task | {"synapse_share": 1}
    elif "timesteps" in architecture:
        architecture["timesteps"] = 1
    phases = [each.model_dump() | {"crop": crop, "batch": 1, "accumulate": 1} for each in recipe.phases]
    optimiser = recipe.optimiser.model_dump() | {"drops": []}  # Or the second step is lost in rounding.
    changes = {"phases": phases, "task": task, "architecture": architecture, "optimiser": optimiser}
    network = fit(name=name, steps=2, validations=2, **changes)
    first, second = losses(network)
    assert np.isfinite(second)
    assert first != second


def test_the_command_trains_and_a_repeat_does_not(fit, bsds, call, tmp_path):
    arguments = ("train", "tiny.toml", "--data", bsds, "--steps", 3, "--out", "out", "--device", "cpu")
    assert "Trained for 3 steps" in call(*arguments)
    log = (tmp_path / "out" / "log.csv").read_text()
    assert load_checkpoint(tmp_path / "out" / "model.safetensors").provenance["recipe"]["steps"] == 3
    assert (tmp_path / "out" / "learning_curve.png").stat().st_size > 5000
    call(*arguments)
    assert (tmp_path / "out" / "log.csv").read_text() == log  # It holds times, which a new run would change.


def test_training_can_start_from_a_model_of_the_same_shape(miniature, call):
    arguments = ("train", "bdcn-mini", "--data", "BSDS500", "--seed", 1, "--steps", 1, "--start")
    call(*arguments, "bdcn-mini", "--out", "further")
    first, further = load_model("bdcn-mini"), load_model("further/model.safetensors")
    torch.testing.assert_close(further.state_dict(), first.state_dict(), atol=1e-3, rtol=0)
    assert further.provenance["start"] == first.provenance
    assert "another architecture" in call(*arguments, "gammanet-mini", status=2)


def test_mistakes_in_a_recipe_or_the_data_are_named(fit, bsds, tmp_path):
    with pytest.raises(ValueError, match=r"optimiser\.rat: Extra"):
        fit(optimiser={"rate": 1, "rat": 1})
    with pytest.raises(ValueError, match="Nearest: gammanet-mini"):
        load_recipe("gamanet-mini")
    with pytest.raises(FileNotFoundError, match="is not BSDS500"):
        ContourTask(bsds / "data" / "images", load_recipe("gammanet-mini").task)


def test_the_losses_match_their_definitions():
    logits, consensus = torch.tensor([[0.3, -1.0, 2.0, 0.5, 9.0], [1.0, 0.0, 0.0, 0.2, -1.0]]).view(
        2, 1, 1, 1, 5
    )
    on, off = -logits.sigmoid().log().flatten(), -(1 - logits.double().sigmoid()).log().flatten()
    assert balanced_loss(logits, consensus) == pytest.approx(
        (2 / 3 * on[0] + 1.1 / 3 * (off[1] + off[2])) / 5
    )
    expected = 4 * (on[0] + 0.2 * on[3]) + off[1] + off[2] + 0.8 * off[3]
    assert consensus_loss(logits, consensus, 4) == pytest.approx(expected / 5)


@pytest.mark.parametrize(("angle", "scale"), [(90, 1), (22.5, 1), (202.5, 1.5), (0, 0.5)])
def test_labels_move_with_the_picture(angle, scale):
    example = np.zeros((60, 80, 4), np.float32)
    example[20:28, 44:56] = 1
    moved = transform(example, angle, scale, flip=True)
    image, label = np.argwhere(moved[..., 0] > 0.51), np.argwhere(moved[..., 3] == 1)
    assert image.mean(0) == pytest.approx(label.mean(0), abs=0.6)
    assert len(label) == pytest.approx(96 * scale**2, rel=0.1)
    assert (moved[0, 0, 3] == -1) == bool(angle % 90)


def test_orthogonalising_keeps_directions_and_evens_their_lengths():
    matrix = torch.randn(8, 30, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 8)[:, None]
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(u.T @ orthogonalise(matrix) @ vt.T, torch.eye(8), rtol=0.35, atol=1e-3)


def test_orthogonalising_ignores_dead_units():
    for seed in range(50):
        matrix = torch.randn(8, 72, generator=torch.Generator().manual_seed(seed))
        matrix[4:] *= 1e-22
        expected = torch.cat([orthogonalise(matrix[:4]), torch.zeros(4, 72)])
        torch.testing.assert_close(orthogonalise(matrix), expected)

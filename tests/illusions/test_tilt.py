import numpy as np
import pytest
import timm
import torch
from torch import nn

from illusions.curves import family
from illusions.designs import DELTAS
from illusions.people.curve import fold
from illusions.people.fits import fit_trials
from illusions.people.network import NetworkParticipant
from illusions.people.procedures import Design
from illusions.people.run import run_trials
from illusions.tilt import tilt_curve
from networks.architectures import build
from networks.loading import load_model
from networks.models.gammanet import GammaNetArchitecture
from networks.models.network import Preprocessing
from tests.observers import Filters, Planted, normalised

QUICK = {"centres": 12, "gratings": 40, "decoder": "ridge"}
RADIANS = np.radians(DELTAS)


@pytest.mark.parametrize(
    ("first", "second", "verdict", "decoder"),
    [(1, 2, "illusion", "two-layer"), (-1, -2, "reversed", "ridge"), (-3, 0, "attraction", "two-layer")],
)
def test_a_planted_bias_is_recovered(first, second, verdict, decoder):
    result = tilt_curve(Planted(first, second), decoder=decoder).squeeze()
    np.testing.assert_allclose(
        result["bias"], first * np.sin(2 * RADIANS) + second * np.sin(4 * RADIANS), atol=0.2
    )
    assert result["verdict"] == verdict
    assert result["decoding_error"] < 1


def test_the_papers_protocol_recovers_it_too():
    result = tilt_curve(Planted(2), protocol="paper", gratings=200, centres=300).squeeze()
    np.testing.assert_allclose(result["bias"], 2 * np.sin(2 * RADIANS), atol=0.2)


def test_the_circuit_has_the_illusion_and_its_front_end_does_not():
    result = tilt_curve("circuit", by_layer=True, centres=12)
    assert result["verdict"].item() == "illusion"
    assert result["layer_verdict"].sel(layer="hypercolumns").item() == "out of reach"
    assert "control" not in result.dims  # It has no whole-image statistics to hold.


@pytest.mark.parametrize("seed", [0, 1])
def test_energy_shows_no_repulsion(seed):
    result = tilt_curve("energy", seed=seed, centres=12, gratings=60)
    assert "positive" not in result["window_sign"]
    assert result["decoding_error"] < 1


def test_one_instance_norm_makes_repulsion_that_vanishes_when_held():
    result = tilt_curve({"plain": Filters(), "normalised": normalised()}, **QUICK)
    assert result["verdict"].to_numpy().tolist() == ["out of reach", "repulsion"]
    assert result["bias"].sel(model="normalised", delta=20) > 1
    held = result.sel(model="normalised", control="statistics held")
    np.testing.assert_allclose(held["control_bias"], 0, atol=0.01)
    assert abs(held["share_remaining"]) < 0.01


def test_a_model_that_overflows_with_statistics_held_keeps_its_main_curve():
    class Unstable(nn.InstanceNorm2d):
        def forward(self, activity):
            normalised = super().forward(activity)
            return normalised / (normalised.mean((2, 3), keepdim=True).abs() < 1e-2)

    result = tilt_curve(Filters(Unstable(16)), **QUICK)
    assert result["verdict"].item() == "repulsion"
    assert "no curve with whole-image statistics held" in result["note"].item()


def test_the_controls():
    result = tilt_curve(Filters(), controls=True, **QUICK)
    controls = family(result, "control", "Filters")
    assert controls["verdict"].sel(control="shuffled labels") == "undecodable"
    assert controls["decoding_error"].sel(control="untrained") != result["decoding_error"].item()
    reach = result["reach"].squeeze()
    assert reach.sel(distance=20) > 0.05
    assert reach.sel(distance=slice(50, None)).max() < 1e-3


@pytest.mark.parametrize(
    "model", [Filters(nn.GroupNorm(16, 16)), Planted(1, noise=1)], ids=["smooth", "noisy"]
)
def test_the_same_seed_gives_the_same_numbers_whatever_the_batch_size(model, monkeypatch, tmp_path):
    def bias(seed, batch_size):
        monkeypatch.setenv("ASKEW_CACHE", str(tmp_path / str(batch_size)))
        return tilt_curve(model, centres=12, gratings=40, seed=seed, batch_size=batch_size)["bias"]

    first = bias(1, 1)
    np.testing.assert_allclose(bias(1, 7), first, atol=1e-3)
    assert np.abs(bias(2, 16) - first).max() > 1e-2


def test_a_swept_parameter_becomes_a_dimension():
    result = tilt_curve(normalised(), sweep={"surround_contrast": [1, 0, 0.4]}, **QUICK).squeeze("model")
    swept = result["surround_contrast_bias"].sel(delta=20)
    assert swept["surround_contrast"].to_numpy().tolist() == [0, 0.4, 1]
    assert pytest.approx(swept[0].item(), abs=1e-6) == 0
    assert 0.1 < swept[1] < swept[2] == result["bias"].sel(delta=20)


def test_layers_and_timesteps_come_from_one_pass():
    architecture = GammaNetArchitecture(widths=(4, 8, 2, 2, 2), bottlenecks=(1, 1, 1), timesteps=2, nu=1)
    network, passes = build(architecture, Preprocessing(size=40)), []
    network.features.conv1_1.register_forward_hook(lambda _, inputs, __: passes.append(len(inputs[0])))
    result = tilt_curve(network, ["readout_norm", "conv2_2"], by_timestep=True, batch_size=20, **QUICK)
    assert family(result, "layer", "GammaNet")["layer"].to_numpy().tolist() == ["conv2_2", "readout_norm"]
    np.testing.assert_array_equal(result["timestep_bias"].sel(timestep=2), result["bias"])
    assert not np.allclose(result["timestep_bias"].sel(timestep=1), result["bias"])
    stimuli, partners = 12 * 16 + 8, 12 * 8  # With the twins of the smallest, for the check of reach.
    # The singles; the stimuli measured and held; their partners; and the trial run.
    assert sum(passes) <= 40 + 2 * stimuli + partners + 8


def test_a_bad_layer_or_stimulus_stops_the_run_before_any_work():
    calls = []
    models, settings = {"good": Filters(), "bad": Planted()}, {"progress": lambda *call: calls.append(call)}
    with pytest.raises(ValueError, match="No layer 'pool' in bad"):
        tilt_curve(models, "pool", **settings)
    with pytest.raises(ValueError, match="alias"):
        tilt_curve(models, sweep={"wavelength": [40, 8]}, **settings)
    with pytest.raises(ValueError, match="No stimulus parameter 'gaps'"):
        tilt_curve(models, sweep={"gaps": [1]}, **settings)
    with pytest.raises(ValueError, match="centres must be from 12"):
        tilt_curve(models, centres=10**9, **settings)
    assert not calls


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_timm_models_get_their_own_preprocessing(name, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create(name))  # No download.
    model, bare = load_model(f"timm:{name}"), create(name).eval()
    bare.load_state_dict(model.state_dict())
    images = torch.rand(1, 3, 160, 160)
    mean, std = (torch.tensor(bare.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(model(images), bare((images - mean) / std))
    result = tilt_curve(model, by_layer=True, **QUICK)
    assert result["image_size"] == 160
    assert set(result["layer"].to_numpy()) == {stage["module"] for stage in bare.feature_info}


def test_a_networks_forced_choices_agree_with_its_decoded_curve():
    model, design = normalised(), Design("staircase", deltas=(40,), trials=100, limit=30)
    chosen = fold(
        fit_trials(run_trials(design, NetworkParticipant(model, design.stimulus), "model-1"))
    ).squeeze()
    centre = {"radius": 160, "wavelength": 40, "orientation": 0}
    decoded = tilt_curve(model, stimulus=centre, centres=12).sel(delta=40).squeeze()
    assert chosen["low"] > 1
    assert max(chosen["low"], decoded["low"]) < min(chosen["high"], decoded["high"])

"""Whole networks on a GPU, and the replaying of their passes."""

import copy
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from networks.architectures import build
from networks.loading import load_model
from networks.models.gammanet import GammaNetArchitecture
from networks.models.gpu.graphs import PLAIN_PASSES
from networks.models.network import Preprocessing
from tests.agreement import assert_agree, shaken
from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def full_precision():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def replays(monkeypatch):
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: graphs.append(id(graph)) or replay(graph)
    )
    return graphs


def gammanet(**changes):
    plan = {"widths": (16,) * 5, "bottlenecks": (3, 2, 2), "timesteps": 2, "first_state": "drive", "nu": 1}
    return shaken(build(GammaNetArchitecture(**plan | changes), Preprocessing())).cuda()


def photos(width=68):
    return torch.rand(2, 3, 51, width, device="cuda")


def recorded(network, width=68):
    for _ in range(PLAIN_PASSES + 1):
        network(photos(width))
    return network


def unrecorded(network, images):
    return network.timecourse(images)[-1]


def kernels(network):
    return [each for each in network.parameters() if each.ndim > 1 and each.requires_grad]


@pytest.mark.parametrize("name", ["gammanet-mini", "bdcn-mini", "gammanet-em", "unet-em", "vesicle"])
@torch.no_grad()
def test_a_shipped_model_gives_what_it_gives_on_a_cpu(name):
    network, images = load_model(name), torch.rand(1, 3, 96, 112)
    expected = network(images)
    network.cuda()
    for _ in range(PLAIN_PASSES + 2):
        torch.testing.assert_close(network(images.cuda()).cpu(), expected, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("changes", [{}, {"pathway": "gated"}, {"tied": False, "norm": "pixel"}])
@pytest.mark.parametrize("recompute", [0, 10**9])
def test_a_replay_follows_new_images_and_new_weights(changes, recompute, replays, monkeypatch):
    monkeypatch.setattr("networks.models.gammanet.RECOMPUTE", recompute)
    network, images = shaken(recorded(gammanet(**changes))), photos()
    exact = copy.deepcopy(network).double()
    assert_agree(network(images), exact(images.double()), kernels(network), kernels(exact), tolerance=1e-2)
    assert len(replays) == 3


def test_passes_may_be_differentiated_in_any_order_and_twice(replays):
    network, batches = recorded(recorded(gammanet()), 80), [photos(), photos(80), photos()]
    found = [network(each) for each in batches]
    torch.autograd.grad(found[2].sum(), kernels(network), retain_graph=True)
    for i in (2, 0, 1):
        assert_agree(found[i], unrecorded(network, batches[i]), kernels(network), tolerance=1e-3)
    assert len(set(replays)) == 4


def test_gradients_add_up_and_reach_the_images(replays):
    network, images = gammanet(), photos().requires_grad_()
    inputs = images, network.horizontal2.w_s
    once = torch.autograd.grad(unrecorded(network, images).sum(), inputs)
    for _ in range(6):
        network(images).sum().backward()
    for each, expected in zip(inputs, once, strict=True):
        assert (each.grad / 6 - expected).norm() < 1e-3 * expected.norm()
    assert replays


def test_bfloat16_stays_near_float32_and_follows_the_weights(replays):
    network, images = gammanet(), photos()
    with torch.autocast("cuda", torch.bfloat16):
        found = shaken(recorded(network))(images).float()
    expected = unrecorded(network, images)
    assert (found - expected).norm() < 0.1 * expected.norm()
    gradients = [torch.autograd.grad(each.square().sum(), kernels(network)) for each in (found, expected)]
    assert torch.cosine_similarity(*(torch.cat([g.flatten() for g in each]) for each in gradients), 0) > 0.9
    assert len(replays) == 3


CHANGES = {
    "timesteps": lambda network: setattr(network, "timesteps", 1),
    "attribute": lambda network: setattr(network.horizontal2, "floor", 0.5),
    "layer": lambda network: setattr(network.horizontal2, "norm_cs", nn.Identity()),
    "parameter": lambda network: setattr(network.readout, "bias", nn.Parameter(network.readout.bias + 1)),
    "data": lambda network: setattr(network.readout.bias, "data", network.readout.bias + 1),
    "hook": lambda network: network.horizontal2.register_forward_hook(lambda _, inputs, output: -output),
    "method": lambda network: setattr(network.readout_norm, "forward", torch.tanh),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_a_changed_network_is_not_replayed_as_it_was(change):
    network, images = recorded(gammanet()), photos()
    before = network(images)
    CHANGES[change](network)
    for _ in range(PLAIN_PASSES + 2):
        torch.testing.assert_close(network(images), unrecorded(network, images))
    assert not torch.allclose(network(images), before, atol=1e-3)


def test_threads_may_share_a_network(replays):
    network, batches = gammanet(), [photos(width) for width in (68, 80, 90) * 12]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(torch.no_grad()(network.__call__), batches))
    torch.testing.assert_close(found, [unrecorded(network, each) for each in batches], atol=1e-4, rtol=0)
    assert len(set(replays)) == 3


def test_training_may_follow_inference_mode(replays):
    network = gammanet()
    with torch.inference_mode():
        images = photos()
        recorded(network)
    assert_agree(recorded(network)(images), unrecorded(network, images), kernels(network), tolerance=1e-3)
    assert len(set(replays)) == 3


def held():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def test_recordings_share_their_memory_and_leave_with_the_weights():
    before, network = held(), recorded(gammanet(), 4000)
    one = held() - before
    recorded(recorded(network, 3800), 3600)
    assert held() - before < 2 * one
    network.cpu()
    assert held() - before < one / 4


def test_it_runs_with_no_compiler(tmp_path):
    code = """
import torch
from networks.loading import load_model
from networks.models.gpu.support import gpu_equations
network, images = load_model("gammanet-mini").cuda(), torch.rand(1, 3, 64, 64, device="cuda")
assert gpu_equations(images) is None
first, *_, last = [network(images) for _ in range(4)]
torch.testing.assert_close(first, last)
"""
    environment = os.environ | {"CC": str(tmp_path / "missing"), "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=ROOT, check=True)

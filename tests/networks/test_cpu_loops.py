"""The compiled loops of float32, against torch's own operations in float64."""

import copy
import math
import os
import random
import subprocess
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import conv2d
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from decoders.threads import torch_threads
from networks.architectures import build
from networks.models.convolution import Conv
from networks.models.cpu.elementwise import elementwise
from networks.models.cpu.kernels import Kernel
from networks.models.fgru import FGRU, _attend
from networks.models.gammanet import GammaNetArchitecture
from networks.models.network import Preprocessing
from networks.models.norms import InstanceNorm
from tests.agreement import assert_agree, shaken
from tests.conftest import ROOT


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr("networks.models.cpu.loops.SHARED", 100)
    torch.manual_seed(0)
    with torch_threads(request.param):
        yield


@pytest.mark.parametrize(("size", "padding"), [(3, 1), (5, 2), (5, 0)])
@pytest.mark.parametrize("shape", [(1, 5, 5), (3, 6, 7), (2, 23, 37), (1, 5, 600), (9, 32, 30)])
def test_winograd_tiles_give_the_direct_sum(shape, size, padding, threads):
    inputs = torch.randn(shape[0], 40, *shape[1:]), torch.randn(17, 40, size, size), torch.randn(17)
    activity, kernel, bias = (each.requires_grad_() for each in inputs)
    expected = conv2d(activity.double(), kernel.double(), bias.double(), padding=padding)
    assert_agree(Kernel(kernel, padding, bias)(activity), expected, inputs)


@pytest.mark.parametrize("seed", range(24))
def test_any_widths_give_the_direct_sum(seed, threads):
    """They fall on both sides of a vector's and a panel's width, and of that at which threads divide them."""
    pick = random.Random(seed).choice
    size = pick([1, 3])
    outputs, channels = (pick([1, 7, 9, 15] * (size == 1) + [16, 24, 33, 64, 130, 390]) for _ in range(2))
    shapes = (pick([1, 2]), channels, pick([1, 4, 13]), pick([1, 9, 41])), (outputs, channels, size, size)
    inputs = activity, kernel, bias = [torch.randn(each, requires_grad=True) for each in (*shapes, outputs)]
    expected = conv2d(activity.double(), kernel.double(), bias.double(), padding=size // 2)
    assert_agree(Kernel(kernel, size // 2, bias)(activity), expected, inputs)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_convolution_with_one_output(size, threads):
    conv, activity = Conv(19, 1, size), torch.randn(2, 19, 3, 21, requires_grad=True)
    expected = conv2d(activity.double(), conv.weight.double(), conv.bias.double(), padding=size // 2)
    assert_agree(conv(activity), expected, [activity, conv.weight, conv.bias])


def test_one_wide_kernel_serves_a_small_map_and_a_large_one(threads):
    kernel = torch.randn(130, 390, 3, 3, requires_grad=True)
    convolve, maps = Kernel(kernel, 1), [torch.randn(1, 390, side, side) for side in (5, 23)]
    found = torch.cat([convolve(each).flatten() for each in maps])
    expected = torch.cat([conv2d(each.double(), kernel.double(), padding=1).flatten() for each in maps])
    assert_agree(found, expected, [kernel])


@pytest.mark.parametrize("trained", range(3))
@pytest.mark.parametrize("size", [1, 3])
def test_the_rest_may_be_frozen(trained, size, threads):
    inputs = activity, kernel, bias = [
        torch.randn(each) for each in ((2, 16, 7, 9), (17, 16, size, size), 17)
    ]
    inputs[trained].requires_grad_()
    expected = conv2d(activity.double(), kernel.double(), bias.double(), padding=size // 2)
    assert_agree(Kernel(kernel, size // 2, bias)(activity), expected, [inputs[trained]])


def test_each_use_of_one_kernel_adds_to_its_gradient_only_if_it_counts():
    torch.manual_seed(0)
    inputs = activity, kernel = [torch.randn(16, 16, side, side, requires_grad=True) for side in (9, 3)]
    convolve = Kernel(kernel, 1)
    once, _unused = convolve(activity), convolve(activity + 1)
    found = convolve(once)
    torch.autograd.grad(found.sum(), activity, retain_graph=True)
    expected = conv2d(conv2d(activity.double(), kernel.double(), padding=1), kernel.double(), padding=1)
    assert_agree(found, expected, inputs)


@pytest.mark.parametrize("activity", [torch.ones(1, 3, 30, 30), torch.ones(1, 16, 30, 30).double()])
def test_maps_that_do_not_suit_the_kernel_get_torchs_error(activity):
    with pytest.raises(RuntimeError, match="expected"):
        Kernel(torch.ones(16, 16, 3, 3), 1)(activity)


@pytest.mark.parametrize("shape", [(1, 1, 2, 3), (3, 5, 7, 1), (2, 24, 19, 33), (1, 513, 4, 4)])
@pytest.mark.parametrize("mean", [0, 30])
def test_instance_norm(shape, mean, threads):
    norm, activity = shaken(InstanceNorm(shape[1])), (torch.randn(shape) + mean).requires_grad_()
    variance, average = torch.var_mean(activity.double(), (2, 3), correction=0, keepdim=True)
    expected = (activity - average) / (variance + 1e-5).sqrt() * norm.weight.view(-1, 1, 1)
    expected += norm.bias.view(-1, 1, 1)
    assert_agree(norm(activity), expected, [activity, norm.weight, norm.bias])


def test_an_equation_needs_no_derivative_written_for_it(threads):
    def equation(x, gain, y, floor):
        return torch.threshold_(gain * x * x - y, floor, floor) * torch.sigmoid(x * y)

    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 6, 9, 11), (6, 1, 1), (2, 6, 9, 11))]
    assert_agree(elementwise(equation)(*inputs, 0.5), equation(*(x.double() for x in inputs), 0.5), inputs)


def test_a_gate_saturates_and_passes_on_nan():
    gate = torch.tensor([-math.inf, -1e30, -17, -3, 0, 0.1, 9, 1e30, math.nan]).repeat(1, 1, 8, 1)
    found = _attend(torch.ones_like(gate), gate)
    torch.testing.assert_close(found, gate.sigmoid(), atol=1e-15, rtol=2e-6, equal_nan=True)


@pytest.mark.parametrize("lesion", [{}, {"rectified": False, "additive": False}])
def test_a_whole_gammanet_and_its_gradients(lesion, threads):
    plan = {"widths": (3, 16, 17, 24, 4), "bottlenecks": (3, 2, 2), "timesteps": 2, "first_state": "drive"}
    network = shaken(build(GammaNetArchitecture(**plan, nu=1, **lesion), Preprocessing()))
    exact, images = copy.deepcopy(network).double(), torch.rand(2, 3, 51, 36)
    weights = [[each for each in net.parameters() if each.ndim > 1] for net in (network, exact)]
    assert_agree(network(images), exact(images.double()), *weights, tolerance=5e-3)


def test_a_norm_inside_a_cell_can_be_read_and_replaced():
    cell, maps, seen = shaken(FGRU(8, 3)), torch.rand(2, 8, 9, 9), []
    fused = cell(maps, maps)
    with cell.norm_cs.register_forward_hook(lambda _, inputs, output: seen.append(output)):
        torch.testing.assert_close(cell(maps, maps), fused)
    torch.testing.assert_close(seen[0].mean((2, 3)), cell.norm_cs.bias.expand(2, -1))
    cell.norm_cs = nn.Identity()
    assert not torch.allclose(cell(maps, maps), fused, atol=1e-3)


def test_torchs_function_transforms_go_through_a_cell():
    cell, maps = shaken(FGRU(16, 3)), torch.rand(1, 16, 9, 9, requires_grad=True)
    [expected] = torch.autograd.grad(cell(maps, maps).sum(), maps)
    torch.testing.assert_close(torch.func.grad(lambda x: cell(x, x).sum())(maps), expected, atol=1e-3, rtol=0)


def test_saved_tensors_may_come_back_in_another_layout():
    cell, maps = shaken(FGRU(16, 3)), torch.rand(2, 16, 9, 9, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, torch.Tensor.contiguous):
        hooked = cell(maps, maps)
    assert_agree(hooked, cell(maps, maps), [maps], tolerance=1e-4)


def test_autocast_does_not_reach_into_the_backward_pass():
    maps, kernel = (torch.randn(16, 16, side, side, requires_grad=True) for side in (9, 3))
    found, expected = Kernel(kernel, 1)(maps), conv2d(maps.double(), kernel.double(), padding=1)
    with torch.autocast("cpu"):
        assert_agree(found, expected, [maps])


def test_a_gradient_of_a_gradient_is_refused_and_never_wrong():
    cell, maps = FGRU(16, 3), torch.rand(1, 16, 9, 9)
    with pytest.raises(RuntimeError, match="float64"):
        torch.autograd.functional.jvp(lambda x: cell(x, x), maps, maps)


def test_a_traced_cell_gives_the_same_on_other_maps():
    cell, (first, second) = shaken(FGRU(16, 3)), torch.rand(2, 1, 16, 9, 9)
    torch.testing.assert_close(
        make_fx(cell)(first, first)(second, second), cell(second, second), atol=1e-4, rtol=0
    )


def test_what_is_computed_again_for_a_gradient_is_not_kept():
    convolve, made = Kernel(torch.randn(16, 16, 3, 3, requires_grad=True), 1), []

    def step(maps):
        result = convolve(maps.clone())
        made.append(weakref.ref(result.grad_fn))
        return result.square()

    checkpoint(step, torch.rand(1, 16, 9, 9, requires_grad=True), use_reentrant=False).sum().backward()
    assert made[1]() is None


def test_another_process_finds_a_convolution_compiled():
    Conv(16, 16, 3)(torch.ones(1, 16, 30, 30))
    code = "import torch, networks.models.convolution as c; c.Conv(16, 16, 3)(torch.ones(1, 16, 30, 30))"
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT, text=True)
    assert "data loaded" in printed
    assert "data saved" not in printed


def test_a_gradient_that_torch_leaves_without_memory():
    conv = Conv(16, 1, 3)
    conv(torch.randn(1, 16, 5, 5)).sgn().sum().backward()
    assert not conv.weight.grad.any()


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # Torch loads its own rules with it.
def test_forward_mode_gives_a_linear_layers_own_output():
    conv, maps = Conv(16, 16, 1, bias=False), torch.randn(1, 16, 5, 5)
    with forward_ad.dual_level():
        _, tangent = forward_ad.unpack_dual(conv(forward_ad.make_dual(maps, maps)))
    torch.testing.assert_close(tangent, conv(maps))


@torch.no_grad()
def test_torchs_tools_for_changing_a_layer_reach_into_a_pass():
    plan = GammaNetArchitecture(widths=(3, 16, 16, 4, 4), kernel_sizes=(3, 3), timesteps=2, nu=1)
    network, images = shaken(build(plan, Preprocessing())), torch.rand(1, 3, 40, 40)
    exact = copy.deepcopy(network).double()
    for each in (network, exact):
        prune.l1_unstructured(each.horizontal2.u_f, "weight", 0.5).weight_orig.neg_()
        parametrizations.weight_norm(each.top_down2.narrow)
        each.horizontal3.u_a = nn.Identity()
        each.features["conv3_2"].padding_mode = "reflect"
    torch.testing.assert_close(network(images), exact(images.double()).float(), atol=1e-3, rtol=0)


@torch.no_grad()
def test_a_hook_on_a_prepared_layer_sees_every_timestep():
    plan = GammaNetArchitecture(widths=(3, 16, 16, 4, 4), kernel_sizes=(3, 3), timesteps=3, nu=1)
    network, images, seen = shaken(build(plan, Preprocessing())), torch.rand(1, 3, 40, 40), []
    unwatched = network(images)
    for layer in (network.horizontal2.u_f, network.features["conv3_2"]):
        layer.register_forward_hook(lambda _, inputs, output: seen.append(output.shape[-1]))
    torch.testing.assert_close(network(images), unwatched, atol=1e-3, rtol=0)
    assert seen == [20, 10] * 3

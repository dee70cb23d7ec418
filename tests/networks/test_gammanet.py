"""The fGRU and the γ-Net against the paper's equations, written out in float64 NumPy."""

import math

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate, map_coordinates

from benchmarks.plain import plain_gammanet
from networks.architectures import build
from networks.models.fgru import FGRU, CellSettings, unpack
from networks.models.gammanet import GammaNet, GammaNetArchitecture
from networks.models.network import Preprocessing

TINY = {"widths": (3, 4, 5, 6, 4), "bottlenecks": (3, 2, 2), "timesteps": 3}


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def conv(x, w, b=0.0):
    maps = [sum(correlate(x[i], w[o, i], mode="constant") for i in range(len(x))) for o in range(len(w))]
    return np.array(maps) + np.reshape(b, (-1, 1, 1))


def norm(x, p, name):
    standard = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    return p[f"{name}.bias"][:, None, None] + p[f"{name}.weight"][:, None, None] * standard


def symmetric(pairs, channels):
    w, pair = np.zeros((channels, channels, *pairs.shape[1:])), iter(pairs)
    for i in range(channels):
        for j in range(i + 1):
            w[i, j] = w[j, i] = next(pair)
    return w


def maxpool(x):
    x = np.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2)), constant_values=-np.inf)
    return x.reshape(len(x), x.shape[1] // 2, 2, -1, 2).max((2, 4))


def resize(x, shape, stretch):
    axes = [
        (np.arange(new) + 0.5) * (old / new if stretch else 0.5) - 0.5
        for old, new in zip(x.shape[1:], shape, strict=True)
    ]
    return np.array(
        [map_coordinates(each, np.meshgrid(*axes, indexing="ij"), order=1, mode="nearest") for each in x]
    )


def fgru(z, h, p, relu=relu):
    a = conv(h, p["u_a.weight"])
    m = conv(h, p["u_m.weight"])
    g_s = sigmoid(norm(a * m, p, "norm_gs"))
    c_s = norm(conv(h * g_s, symmetric(p["w_s"], len(z))), p, "norm_cs")
    s = relu(z - relu((p["alpha"] * h + p["mu"]) * c_s))
    g_f = sigmoid(norm(conv(s, p["u_f.weight"]), p, "norm_gf"))
    c_f = norm(conv(s, symmetric(p["w_f"], len(z))), p, "norm_cf")
    candidate = relu(p["nu"] * (c_f + s) + p["omega"] * (c_f * s))
    return (1 - g_f) * h + g_f * candidate


def gammanet(image, p, timesteps, first_state, stretch):
    """Table S1 in its own order, with nothing moved or reused."""

    def under(prefix):
        return {name.removeprefix(prefix): value for name, value in p.items() if name.startswith(prefix)}

    def layer(x, name):
        return conv(x, p[f"{name}.weight"], p[f"{name}.bias"])

    image = (image - np.reshape([0.485, 0.456, 0.406], (3, 1, 1))) / np.reshape(
        [0.229, 0.224, 0.225], (3, 1, 1)
    )
    h, outputs = {}, []
    for _ in range(timesteps):
        z = image
        for stage, depth in enumerate((2, 2, 3, 3, 3), 1):
            for index in range(1, depth + 1):
                z = relu(layer(z, f"features.conv{stage}_{index}"))
            if stage > 1:
                z = h[stage] = fgru(
                    z, h.get(stage, z * (first_state == "drive")), under(f"horizontal{stage}.")
                )
            z = maxpool(z)
        for stage in (4, 3, 2):
            name = f"top_down{stage}"
            above = resize(norm(h[stage + 1], p, f"{name}.norm"), h[stage].shape[1:], stretch)
            above = relu(layer(relu(layer(above, f"{name}.narrow")), f"{name}.widen"))
            h[stage] = h[stage] + fgru(h[stage], above, under(f"{name}.cell."))
        outputs.append(layer(resize(norm(h[2], p, "readout_norm"), image.shape[1:], stretch), "readout"))
    return np.array(outputs)


def membrane_net(image, p, timesteps):
    """Table S2, with Eq. 1 on every convolution but the first and the last."""

    def under(prefix):
        return {name.removeprefix(prefix): value for name, value in p.items() if name.startswith(prefix)}

    def elu(x):
        return np.where(x > 0, x, np.expm1(x))

    def gated(z, name):
        old, w = kept.get(name, 0 * z), under(f"{name}.")
        f = sigmoid(z + conv(old, w["forget.weight"], w["forget.bias"]))
        kept[name] = f * old + (1 - f) * elu(z + conv(f * old, w["hidden.weight"], w["hidden.bias"]))
        return kept[name]

    def transposed(x, w):
        out = np.zeros((w.shape[1], 2 * x.shape[1] + 2, 2 * x.shape[2] + 2))
        for y, across in np.ndindex(x.shape[1:]):
            out[:, 2 * y : 2 * y + 4, 2 * across : 2 * across + 4] += np.tensordot(x[:, y, across], w, 1)
        return out[:, 1:-1, 1:-1]

    h, kept = {}, {}
    for _ in range(timesteps):
        z = elu(conv((image - 0.485) / 0.229, p["features.conv1_1.weight"], p["features.conv1_1.bias"]))
        for stage in range(1, 6):
            z = gated(conv(z, p[f"features.conv{stage}_{1 + (stage == 1)}.weight"]), f"features.gate{stage}")
            h[stage] = fgru(z, h.get(stage, 0 * z), under(f"horizontal{stage}."))
            z = maxpool(h[stage])
        for stage in (4, 3, 2, 1):
            name, (rows, columns) = f"top_down{stage}", h[stage].shape[1:]
            z = gated(
                transposed(h[stage + 1], p[f"{name}.enlarge.weight"])[:, :rows, :columns],
                f"{name}.enlarge_gate",
            )
            z = norm(gated(conv(z, p[f"{name}.conv.weight"]), f"{name}.conv_gate"), p, f"{name}.norm")
            h[stage] = h[stage] + fgru(h[stage], z, under(f"{name}.cell."))
    return conv(norm(h[1], p, "readout_norm"), p["readout.weight"], p["readout.bias"])


def scrambled(module, seed):
    """In float64, with every parameter moved off its start, so that no term is hidden by a zero."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in module.double().requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn(parameter.shape, generator=generator)
    return {name: value.numpy() for name, value in module.state_dict().items()}


@pytest.mark.parametrize("size", [1, 3, 5])
def test_the_cell_follows_appendix_a(size):
    cell = FGRU(4, size, CellSettings(nu=0.5))
    parameters = scrambled(cell, size)
    drive, state = np.random.default_rng(size).random((2, 2, 4, 7, 9))
    expected = [fgru(z, h, parameters) for z, h in zip(drive, state, strict=True)]
    np.testing.assert_allclose(cell(torch.tensor(drive), torch.tensor(state)), expected, atol=1e-10)


@pytest.mark.parametrize(("first_state", "stretch"), [("zeros", True), ("drive", False)])
def test_the_network_follows_table_s1_at_every_timestep(first_state, stretch):
    plan = GammaNetArchitecture(**TINY, first_state=first_state, nu=1, stretch=stretch)
    network = build(plan, Preprocessing())
    parameters = scrambled(network, 0)
    image = np.random.default_rng(0).random((3, 37, 50))
    expected = gammanet(image, parameters, 3, first_state, stretch)
    assert np.abs(np.diff(expected, axis=0)).max((1, 2, 3)).min() > 0.01
    np.testing.assert_allclose(network.timecourse(torch.tensor(image)[None])[:, 0], expected, atol=1e-8)
    np.testing.assert_allclose(network(torch.tensor(image)[None])[0], expected[-1], atol=1e-8)
    np.testing.assert_allclose(plain_gammanet(network, torch.tensor(image)[None])[0], expected[-1], atol=1e-8)


def test_the_gated_pathway_follows_table_s2():
    architecture = GammaNetArchitecture(**TINY, pathway="gated", kernel_sizes=(9, 7, 5, 3, 1))
    network = build(architecture, Preprocessing(grey=True))
    parameters, image = scrambled(network, 0), np.random.default_rng(0).random((1, 37, 50))
    np.testing.assert_allclose(
        network(torch.tensor(image)[None])[0], membrane_net(image, parameters, 3), atol=1e-8
    )


@pytest.mark.parametrize(
    ("lesion", "gone"),
    [("additive", ("mu", "nu")), ("multiplicative", ("alpha", "omega")), ("rectified", ())],
)
def test_a_lesioned_cell_lacks_only_those_terms(lesion, gone):
    cell = FGRU(4, 3, CellSettings(**{lesion: False}))
    parameters = scrambled(cell, 0)
    assert not parameters.keys() & gone
    drive, state = np.random.default_rng(0).normal(size=(2, 4, 7, 9))
    expected = fgru(drive, state, parameters | dict.fromkeys(gone, 0), relu if gone else np.positive)
    np.testing.assert_allclose(
        cell(torch.tensor(drive)[None], torch.tensor(state)[None])[0], expected, atol=1e-10
    )


@pytest.mark.parametrize("pathway", ["vgg", "gated"])
def test_recomputing_timesteps_gives_the_same_gradients(pathway, monkeypatch):
    network, images = (
        build(GammaNetArchitecture(**TINY, pathway=pathway, nu=1), Preprocessing()),
        torch.rand(1, 3, 20, 20),
    )
    kept = torch.autograd.grad(network(images).square().sum(), network.parameters())
    monkeypatch.setattr("networks.models.gammanet.RECOMPUTE", 0)
    torch.testing.assert_close(
        torch.autograd.grad(network(images).square().sum(), network.parameters()), kept
    )


@pytest.mark.parametrize("lesion", [{}, {"rectified": False}, {"additive": False}, {"multiplicative": False}])
def test_the_compiled_loops_of_float32_agree_with_torch_in_float64(lesion):
    plan = GammaNetArchitecture(**TINY | {"widths": (3, 32, 33, 40, 4)}, nu=1, **lesion)
    network, images = build(plan, Preprocessing()), torch.rand(2, 3, 67, 50, generator=torch.manual_seed(0))
    scrambled(network, 0)
    expected = network(images.double())
    assert (network.float()(images) - expected).abs().max() < 2e-3 * expected.std()


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # Raised inside torch.compile.
def test_a_cell_compiles_once_and_whole():
    graphs = []
    cell, maps = FGRU(32, 3), torch.rand(1, 32, 8, 8)
    expected = cell(maps, maps)
    cell.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(cell(maps, maps, cell.connections()), expected, atol=1e-4, rtol=0)
    assert len(graphs) == 1


def test_gradients_reach_back_only_as_many_timesteps_as_asked():
    network = build(GammaNetArchitecture(**TINY, tied=False, nu=1), Preprocessing())
    network.backpropagated = 2
    network(torch.rand(1, 3, 20, 20)).square().sum().backward()
    reached = [each.horizontal3.w_f.grad is not None for each in (network, *network.untied)]
    assert reached == [False, True, True]


def test_untied_weights_act_from_their_own_timestep():
    network, images = (
        build(GammaNetArchitecture(**TINY, tied=False), Preprocessing()),
        torch.rand(1, 3, 20, 20),
    )
    scrambled(network, 0)
    before = network.timecourse(images.double())
    network.untied[1].horizontal3.w_f.neg_()
    assert (network.timecourse(images.double()) != before).flatten(1).any(1).tolist() == [False, False, True]


@pytest.mark.parametrize(("norm", "reaches"), [("image", True), ("pixel", False)])
def test_only_whole_image_norms_reach_beyond_the_kernels(norm, reaches):
    network = build(GammaNetArchitecture(**TINY | {"timesteps": 1}, norm=norm, nu=1), Preprocessing())
    scrambled(network, 0)
    images = torch.rand(1, 3, 32, 400, dtype=torch.float64).repeat(2, 1, 1, 1)
    images[1, ..., 300:] = 0
    assert (network(images)[..., :20].diff(dim=0).abs().max() > 1e-9) == reaches


@pytest.mark.parametrize(("stretch", "moves"), [(False, False), (True, True)])
def test_one_more_column_does_not_move_the_rest_of_the_map(stretch, moves):
    plan = GammaNetArchitecture(**TINY | {"timesteps": 1}, norm="pixel", nu=1, stretch=stretch)
    network, image = build(plan, Preprocessing()), torch.rand(1, 3, 32, 401, dtype=torch.float64)
    scrambled(network, 0)
    assert ((network(image)[..., :200] - network(image[..., :400])[..., :200]).abs().max() > 1e-9) == moves


def test_a_fresh_cell_starts_as_the_paper_says():
    cell = FGRU(64, 3).requires_grad_(False)
    starts = [
        each.unique().item() for each in (cell.alpha, cell.omega, cell.mu, cell.nu, cell.norm_cs.weight)
    ]
    assert starts == pytest.approx([0.1, 0.1, 0, 0, 0.1])
    assert torch.equal(cell.norm_gs.bias, -cell.norm_gf.bias)
    assert 0 <= cell.norm_gf.bias.min() < cell.norm_gf.bias.max() <= math.log(7)
    gate = cell.u_f.weight.flatten(1)
    torch.testing.assert_close(gate @ gate.T, torch.eye(64))


def test_kernels_are_symmetric_between_channels_and_not_in_space():
    kernel = unpack(FGRU(5, 3).w_s)
    assert torch.equal(kernel, kernel.transpose(0, 1))
    assert not torch.equal(kernel, kernel.flip(2, 3))


def test_the_paper_size_network_has_twenty_million_parameters():
    with torch.device("meta"):
        assert round(sum(each.numel() for each in GammaNet().parameters()) / 1e6, 1) == 20.4


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (16, 16), (33, 47)])
def test_the_output_has_the_size_of_any_input(shape):
    network = build(GammaNetArchitecture(**TINY), Preprocessing())
    output = network(torch.rand(1, 3, *shape))
    assert output.shape == (1, 1, *shape)
    assert output.isfinite().all()

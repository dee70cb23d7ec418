import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d, max_pool2d, relu

from benchmarks.plain import plain_vesicle
from networks.architectures import build
from networks.models.network import Preprocessing
from networks.models.vesicle import VesicleArchitecture
from networks.tasks.synapses import prediction
from networks.tasks.synapses.prediction import BACKGROUND, predict_synapses
from networks.training.recipe import load_recipe
from networks.volumes.tiles import blend

GREY = Preprocessing(grey=True)


@pytest.mark.parametrize(
    ("name", "count"), [("unet-em", 606_949), ("vesicle", 1_348_418), ("gammanet-em", 439_081)]
)
def test_sizes(name, count):
    network = build(load_recipe(name).architecture, GREY)
    assert sum(each.numel() for each in network.parameters()) == count
    assert network(torch.rand(1, 1, 3, 19)).shape == (1, 1, 3, 19)


@pytest.fixture(params=[4, 32])  # The wider takes Winograd's algorithm.
def vesicle(request):
    return build(VesicleArchitecture(width=request.param, hidden=request.param + 2), GREY).requires_grad_(
        False
    )


def test_the_benchmarks_baseline_is_the_same_network(vesicle):
    image = torch.rand(1, 1, 90, 85, generator=torch.Generator().manual_seed(0))
    for dense in (True, False):
        expected = plain_vesicle(vesicle, image, dense).diff(dim=1)
        torch.testing.assert_close(vesicle.classify(image, 1 if dense else 8), expected, atol=1e-4, rtol=0)


def test_the_dense_form_equals_a_sliding_window(vesicle):
    def patch_form(x):
        x = GREY(x)
        for conv in (vesicle.conv1, vesicle.conv2, vesicle.conv3):
            x = max_pool2d(relu(conv2d(x, conv.weight, conv.bias)), 2)
        return (
            vesicle.classes(relu(conv2d(x, vesicle.hidden.weight, vesicle.hidden.bias)))
            .softmax(1)[:, 1]
            .item()
        )

    image = torch.rand(1, 1, 77, 78, generator=torch.Generator().manual_seed(0))
    slid = np.array([[patch_form(image[..., y : y + 68, x : x + 68]) for x in range(11)] for y in range(10)])
    assert slid.std() > 0.003
    np.testing.assert_allclose(vesicle(image).sigmoid()[0, 0, 33:-34, 33:-34], slid, atol=1e-5)
    for stride in (2, 4, 8):
        np.testing.assert_allclose(
            vesicle.classify(image, stride).sigmoid()[0, 0], slid[::stride, ::stride], atol=1e-5
        )


@pytest.mark.parametrize("shape", [(1, 1), (40, 33), (57, 81)])
def test_tiles_equal_the_whole_and_only_clear_background_is_interpolated(vesicle, shape, monkeypatch):
    monkeypatch.setattr(prediction, "TILE", 16)
    section = np.random.default_rng(0).random(shape, np.float32) * np.linspace(
        0, 1, shape[1], dtype=np.float32
    )
    logits = vesicle(torch.tensor(section)[None, None])
    vesicle.classes.bias[1] -= logits.median() + 2.2  # Half of it is then under BACKGROUND.
    whole = vesicle.probabilities(section)
    np.testing.assert_allclose(predict_synapses(vesicle, section, exact=True), whole, atol=1e-5)
    quick = predict_synapses(vesicle, section)
    np.testing.assert_allclose(quick[quick >= BACKGROUND], whole[quick >= BACKGROUND], atol=1e-5)
    assert (quick >= BACKGROUND).sum() >= 0.8 * (whole > BACKGROUND + 1e-4).sum()


@pytest.mark.parametrize("seed", range(20))
def test_blending_predicts_every_pixel_once(seed):
    rng = np.random.default_rng(seed)
    section = rng.random(rng.integers(1, 90, 2), np.float32)
    np.testing.assert_allclose(blend(np.square, section, tile=32, overlap=seed), section**2, atol=1e-6)


def test_blending_leaves_no_step_between_tiles_that_disagree():
    levels = iter([0.0, 1.0])
    blended = blend(lambda tile: np.full(tile.shape, next(levels)), np.zeros((4, 48)), tile=32, overlap=16)
    assert blended[0, [0, -1]].tolist() == [0, 1]
    assert np.diff(blended).max() < 0.07

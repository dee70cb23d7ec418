# ruff: noqa: NPY002
import sqlite3

import numpy as np
import pytest
import torch
from torch import nn

from decoders.probe import Probe
from decoders.threads import torch_threads
from decoders.trial import list_layers

SIZE = 32


def draw(seed, size):
    return np.random.default_rng(seed).random((size, size), dtype=np.float32)


def read(module, layer="output", stimuli=(1, 2, 3), options=None, **settings):
    probe = Probe(module, [layer], **{"size": SIZE} | settings)
    return probe.read(stimuli, draw, **options or {})[layer]


def pixel(seed, row=SIZE // 2, column=SIZE // 2):
    return draw(seed, SIZE)[row, column]


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


class Counted(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, 3)

    def forward(self, images):
        counts.append(len(images))
        return super().forward(images)


class Counts:
    """Kept out of sight of the fingerprint, which would rightly take a changed list for a changed model."""

    __slots__ = ("total",)

    def append(self, count):
        self.total += count


counts = Counts()
counts.total = 0


def channels(images, count):
    return images[:, :1] * torch.arange(1, count + 1).view(-1, 1, 1)


def tokens(images, count, extra=0):
    grid = channels(images, count).flatten(2).transpose(1, 2)
    return torch.cat([torch.full((len(images), extra, count), -1.0), grid], dim=1)


LAYOUTS = {
    "channels first": lambda x, c: channels(x, c),
    "channels last": lambda x, c: channels(x, c).permute(0, 2, 3, 1),
    "tuple": lambda x, c: (channels(x, c), None),
    "dict": lambda x, c: {"loss": None, "states": [channels(x, c)]},
    "tokens": tokens,
    "class and register tokens": lambda x, c: tokens(x, c, extra=5),
    "tokens before the batch": lambda x, c: tokens(x, c, extra=1).transpose(0, 1),
    "channels before tokens": lambda x, c: channels(x, c).flatten(2),
}


@pytest.mark.parametrize("count", [3, 16, SIZE])  # 16 could be a grid of tokens, and 32 a side of the map.
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_centre_unit_is_found_in_any_layout(layout, count):
    features = read(Apply(lambda images: LAYOUTS[layout](images, count)), batch_size=2)
    expected = np.outer([pixel(1), pixel(2), pixel(3)], np.arange(1, count + 1))
    np.testing.assert_allclose(features, expected[:, None, None], rtol=1e-6)


def test_a_plane_is_one_channel_and_a_pooled_token_is_a_vector():
    assert read(Apply(lambda images: images[:, 0]))[0].tolist() == [[[pixel(1)]]]
    assert read(Apply(lambda images: images[:, :1, :8].flatten(2))).shape == (3, 1, 1, 256)


def test_a_model_that_overrides_train_can_be_read():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(False)

    conv = nn.Conv2d(3, 2, 1)
    np.testing.assert_allclose(read(Frozen(conv)), read(conv), atol=1e-6)


def test_a_model_that_keeps_state_is_noticed_and_never_cached():
    class Leaky(nn.Module):
        state = 0.0

        def forward(self, images):
            counts.append(1)
            self.state = images + self.state / 2
            return self.state

    read(Leaky())
    probe, counts.total = Probe(Leaky(), size=SIZE), 0
    probe.read([1, 2, 3], draw)
    assert (probe.trial.repeatable, counts.total) == (False, 3)


def test_a_patch_is_centred():
    features = read(nn.Identity(), stimuli=[1], options={"patch": 1 / 8})[0, 0, :, 0]
    np.testing.assert_array_equal(features, draw(1, SIZE)[14:19, 14:19].ravel())


def test_a_layer_is_read_before_an_in_place_relu():
    features = read(nn.Sequential(Apply(lambda images: -images), nn.ReLU(inplace=True)), "0")
    assert features[0, 0, 0, 0] == -pixel(1)


def test_a_layer_that_runs_twice_is_read_at_its_last_call_or_at_each():
    double = Apply(lambda images: 2 * images)
    model = nn.Sequential(double, double)
    assert read(model, "0")[0, :, 0, 0].tolist() == [4 * pixel(1)]
    assert read(model, "0", every_call=True)[0, :, 0, 0].tolist() == [2 * pixel(1), 4 * pixel(1)]
    assert list_layers(model, SIZE)["0"] == [(1, 3, SIZE, SIZE)] * 2


def test_a_model_in_training_mode_is_read_in_evaluation_mode_and_left_alone():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Dropout(0.5), nn.Dropout().eval())
    before, random = {name: each.clone() for name, each in model.state_dict().items()}, torch.get_rng_state()
    features = read(model, batch_size=3)
    assert [each.training for each in model] == [True, True, True, False]
    assert not any(each._forward_hooks for each in model.modules())
    assert torch.equal(torch.get_rng_state(), random)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    expected = model.eval()(torch.full((1, 3, 1, 1), pixel(2))).detach().flatten()
    np.testing.assert_allclose(features[1, 0, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x + torch.randn_like(x),
        lambda x: x + np.random.rand(),
        lambda x: x.view(1, 3, SIZE, SIZE),
    ],
    ids=["mixes the batch", "noisy", "numpy noise", "takes one image"],
)
def test_batch_mates_never_matter(function, monkeypatch, tmp_path):
    alone = read(Apply(function), stimuli=[2], batch_size=1)
    monkeypatch.setenv("ASKEW_CACHE", str(tmp_path / "another"))
    np.testing.assert_array_equal(read(Apply(function), batch_size=3)[1:2], alone)


def test_threads_give_what_one_thread_gives(monkeypatch, tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.Conv2d(4, 4, 3))
    serial = read(model, "1", range(40), {"held_at": [0] * 20 + [1] * 20})
    monkeypatch.setenv("ASKEW_CACHE", str(tmp_path / "another"))
    model.stateless = True
    with torch_threads(2):
        threaded = read(model, "1", range(40), {"held_at": [0] * 20 + [1] * 20})
    np.testing.assert_allclose(threaded, serial, atol=1e-5)


def test_features_are_computed_once():
    probe = Probe(Counted(), size=SIZE)
    counts.total = 0
    first = probe.read([1, 2, 1], draw)["output"]
    second = probe.read([3, 2], draw)["output"]
    assert counts.total == 3
    np.testing.assert_array_equal(first[1], second[1])


def test_nothing_stale_is_served():
    model = nn.Conv2d(3, 2, 1, bias=False)
    first = read(model)
    model.weight.data *= 2
    np.testing.assert_allclose(read(model), 2 * first)
    assert not np.allclose(read(model, size=40), 2 * first)
    model.register_forward_pre_hook(lambda _, inputs: 3 * inputs[0])
    np.testing.assert_allclose(read(model), 6 * first, rtol=1e-5)


def test_a_change_that_the_trial_images_do_not_show_is_still_seen():
    def only_for_grey(gain):
        return Apply(lambda images: images * (gain if images[0, 0].equal(images[0, 1]) else 1))

    np.testing.assert_array_equal(read(only_for_grey(2)), 2 * read(only_for_grey(1)))


def test_a_damaged_entry_is_computed_again(tmp_path):
    first = read(nn.Identity())
    database = sqlite3.connect(tmp_path / "cache" / "features" / "cache.db")
    entries = database.execute("SELECT key, value FROM Cache").fetchall()
    assert len(entries) == 3
    for key, value in entries:
        database.execute("UPDATE Cache SET value = ? WHERE key = ?", (value[:-4] + b"oops", key))
    database.commit()
    database.close()
    np.testing.assert_array_equal(read(nn.Identity()), first)


@pytest.mark.parametrize(
    "norm",
    [
        nn.InstanceNorm2d(3, affine=True),
        nn.GroupNorm(1, 3),
        nn.BatchNorm2d(3, track_running_stats=False),
        nn.LayerNorm([3, SIZE, SIZE]),
    ],
    ids=type,
)
def test_held_statistics_are_the_partners(norm):
    nn.init.constant_(norm.weight, 2), nn.init.constant_(norm.bias, 0.5)
    model = nn.Sequential(norm)
    assert Probe(model, size=SIZE).trial.normalises
    held = read(model, stimuli=[1, 2], options={"held_at": [2, 2]})[:, 0, 0, 0]
    partner = draw(2, SIZE)
    expected = 0.5 + 2 * (np.array([pixel(1), pixel(2)]) - partner.mean()) / np.sqrt(partner.var() + 1e-5)
    np.testing.assert_allclose(held, expected, atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_norm_need_not_have_one_row_an_image_to_be_held(batch_size):
    norm = nn.GroupNorm(1, 1)
    model, stimuli = (
        Apply(lambda x: norm(torch.cat([x, x * x], 1).flatten(0, 1)[:, None]).view(len(x), 6, SIZE, SIZE)),
        range(1, 10),
    )
    held = read(model, stimuli=stimuli, options={"held_at": stimuli}, batch_size=batch_size)
    np.testing.assert_allclose(held, read(model, stimuli=stimuli), atol=1e-4)


def test_norms_that_do_not_span_the_image_are_not_held():
    assert not Probe(nn.Sequential(nn.BatchNorm2d(3), nn.LayerNorm(SIZE)), size=SIZE).trial.normalises


@pytest.mark.parametrize(
    ("model", "layer", "message"),
    [
        (
            nn.ModuleDict({"conv2_2": nn.ReLU()}),
            "conv2_3",
            "No layer 'conv2_3' in the model. Nearest: conv2_2",
        ),
        (nn.Conv2d(1, 1, 1), "output", "failed on RGB images of 1×3×32×32"),
        (Apply(lambda images: images / 0), "output", "NaN or infinity"),
        (Apply(lambda images: "text"), "output", "returns no tensor"),
        (Apply(lambda images: images.flatten(0, 1)), "output", "not a batch of one vector"),
        (Apply(lambda images: images.mean() * torch.ones(len(images), 8, 256)), "output", "which axes"),
    ],
)
def test_the_trial_run_names_what_is_wrong(model, layer, message):
    with pytest.raises(ValueError, match=message):
        Probe(model, [layer], size=SIZE)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_reads_what_the_cpu_reads():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(4, 4))
    np.testing.assert_allclose(read(model, device="cuda"), read(model), atol=1e-4)
    assert next(model.parameters()).device.type == "cpu"

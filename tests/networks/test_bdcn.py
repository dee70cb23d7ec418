import csv

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from networks.architectures import build
from networks.checkpoints import load_checkpoint
from networks.models.bdcn import BDCNArchitecture
from networks.models.network import Preprocessing

TINY = BDCNArchitecture(widths=(3, 4, 4, 4, 4), scale_width=3, stage_width=2, head_std=0.3)


def bilinear(size):
    ramp = 1 - np.abs(np.arange(size) - (size - 1) / 2) / (size / 2)
    return torch.tensor(np.outer(ramp, ramp), dtype=torch.float32)[None, None]


@pytest.fixture(scope="module")
def released(data):
    """Random tensors under the names and shapes of the authors' file."""
    generator, state = torch.Generator().manual_seed(0), {}
    with (data / "golden" / "bdcn-state-dict.tsv").open() as file:
        for name, shape in csv.reader(file, delimiter="\t"):
            shape = [int(side) for side in shape.split("x")]
            noise = torch.randn(shape, generator=generator) / np.sqrt(np.prod(shape[1:]))
            state[name] = bilinear(shape[-1]) if name.startswith("upsample") else noise
    assert sum(each.numel() for each in state.values()) == 16_302_120
    return state


def plain(images, state):
    """The network as its description runs, under the released names."""

    def conv(x, name, dilation=1):
        weight = state[f"{name}.weight"]
        return F.conv2d(
            x, weight, state[f"{name}.bias"], padding=dilation * (weight.shape[-1] // 2), dilation=dilation
        )

    height, width = images.shape[2:]
    x = images[:, [2, 1, 0]] * 255 - torch.tensor([104.00699, 116.66877, 122.67892]).view(3, 1, 1)
    ups = {
        2: ("upsample_2", 2, 1),
        3: ("upsample_4", 4, 2),
        4: ("upsample_8", 8, 4),
        5: ("upsample_8_5", 8, 0),
    }
    a, b = [], []
    for stage, depth in enumerate((2, 2, 3, 3, 3), 1):
        total = 0
        for index in range(1, depth + 1):
            x = F.relu(conv(x, f"features.conv{stage}_{index}", 2 if stage == 5 else 1))
            base = F.relu(conv(x, f"msblock{stage}_{index}.conv"))
            views = [F.relu(conv(base, f"msblock{stage}_{index}.conv{k}", 4 * k)) for k in (1, 2, 3)]
            total = total + conv(base + sum(views), f"conv{stage}_{index}_down")
        for maps, suffix in ((a, ""), (b, "_1")):
            score = conv(total, f"score_dsn{stage}{suffix}")
            if stage > 1:
                name, stride, at = ups[stage]
                score = F.conv_transpose2d(score, state[f"{name}.weight"], stride=stride)
                score = score[..., at : at + height, at : at + width]
            maps.append(score)
        x = F.max_pool2d(x, 2, stride=2 if stage < 4 else 1, ceil_mode=True)
    return conv(torch.cat([sum(a[: s + 1]) for s in range(5)] + [sum(b[s:]) for s in range(5)], 1), "fuse")


@pytest.mark.parametrize("nested", [False, True])
def test_the_released_format_loads_with_its_own_preprocessing(released, nested, tmp_path):
    torch.save({"param": released, "step": 1} if nested else released, tmp_path / "bdcn.pth")
    images = torch.rand(1, 3, 41, 35, generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        expected = plain(images, released)
        torch.testing.assert_close(
            load_checkpoint(tmp_path / "bdcn.pth")(images), expected, rtol=1e-4, atol=1e-3
        )


def test_a_released_file_without_its_backbone_is_refused(released, tmp_path):
    torch.save(
        {name: each for name, each in released.items() if "features" not in name}, tmp_path / "heads.pth"
    )
    with pytest.raises(ValueError, match=r"26 tensors are missing.*features\.conv1_1"):
        load_checkpoint(tmp_path / "heads.pth")


def test_each_side_loss_trains_only_its_own_stage():
    network = build(TINY, Preprocessing())
    outputs = network.supervised(torch.rand(1, 3, 24, 24))
    assert [weight for weight, _ in outputs] == [0.5] * 10 + [1.1]
    biases = [network.get_parameter(f"score{stage}.bias") for stage in range(1, 6)]
    for index, (_, side) in enumerate(outputs[:10]):
        gradients = torch.stack(torch.autograd.grad(side.sum(), biases, retain_graph=True))
        assert gradients.nonzero().tolist() == [[index % 5, index // 5]]


@pytest.mark.parametrize("shape", [(1, 1), (8, 30), (9, 9), (16, 17), (33, 47)])
def test_the_output_has_the_size_of_any_input(shape):
    assert build(TINY, Preprocessing())(torch.rand(1, 3, *shape)).shape == (1, 1, *shape)

import pytest
import torch
from torch.nn.functional import conv2d

from networks.models.convolution import Conv
from networks.models.cpu.winograd import winograd


@pytest.mark.parametrize(
    ("inputs", "outputs", "size"), [(3, 4, 7), (4, 3, 15), (5, 1, 3), (2, 1, 5), (3, 3, 3)]
)
@pytest.mark.parametrize("shape", [(23, 37), (1, 600)])
def test_every_algorithm_gives_the_direct_sum_and_its_gradients(inputs, outputs, size, shape):
    torch.manual_seed(size)
    conv = Conv(inputs, outputs, size).double()
    activity = torch.randn(2, inputs, *shape, dtype=torch.float64, requires_grad=True)
    found, expected = conv(activity), conv2d(activity, conv.weight, conv.bias, padding=size // 2)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(y.square().sum(), [activity, conv.weight]) for y in (found, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("size", "padding"), [(3, 1), (5, 2), (5, 0)])
@pytest.mark.parametrize("shape", [(1, 5, 5), (3, 6, 7), (2, 23, 37), (1, 5, 600), (5, 32, 30)])
def test_winograd_tiles_give_the_direct_sum_and_its_gradients(shape, size, padding):
    torch.manual_seed(0)
    kernel = torch.randn(33, 40, size, size, requires_grad=True)
    activity = torch.randn(shape[0], 40, *shape[1:], requires_grad=True)
    found = winograd(kernel, padding)(activity)
    expected, above = conv2d(activity.double(), kernel.double(), padding=padding), torch.randn_like(found)
    for ours, direct in zip(
        *((y, *torch.autograd.grad((y * above).sum(), [activity, kernel])) for y in (found, expected)),
        strict=True,
    ):
        assert (ours - direct).abs().max() < 2e-5 * direct.abs().max()

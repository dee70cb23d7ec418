import pytest
import torch
from torch.nn.functional import conv2d

from networks.models.convolution import Conv
from tests.agreement import assert_agree


@pytest.mark.parametrize(
    ("inputs", "outputs", "size"),
    [(3, 4, 7), (3, 4, 9), (4, 3, 15), (5, 1, 3), (2, 1, 5), (3, 3, 3), (3, 4, 1)],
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


@pytest.mark.parametrize("size", [1, 3, 15])
@pytest.mark.parametrize("batch", [(), (0,)])
def test_a_lone_map_and_an_empty_batch_are_taken_as_torch_takes_them(size, batch):
    conv, activity = Conv(16, 16, size), torch.rand(*batch, 16, 30, 30)
    expected = conv2d(activity, conv.weight, conv.bias, padding=size // 2)
    torch.testing.assert_close(conv(activity, conv.prepared()), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dilation", [2, 5, 12])
@pytest.mark.parametrize("shape", [(2, 16, 23, 37), (1, 16, 3, 4), (16, 9, 9)])
def test_a_dilated_kernel_gives_the_direct_sum_and_its_gradients(dilation, shape):
    torch.manual_seed(dilation)
    conv, activity = Conv(16, 20, 3, dilation=dilation), torch.randn(shape, requires_grad=True)
    expected = conv2d(activity.double(), conv.weight.double(), conv.bias.double(), 1, dilation, dilation)
    assert_agree(conv(activity, conv.prepared()), expected, [activity, *conv.parameters()])

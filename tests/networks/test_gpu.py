"""Whole networks on a GPU, against the same on a CPU."""

import pytest
import torch

from networks.loading import load_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("name", ["gammanet-mini", "bdcn-mini", "gammanet-em", "unet-em", "vesicle"])
@torch.no_grad()
def test_a_shipped_model_gives_what_it_gives_on_a_cpu(name):
    torch.manual_seed(0)
    network, images = load_model(name), torch.rand(1, 3, 96, 112)
    expected = network(images)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = network.cuda()(images.cuda()).cpu()
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=1e-3)

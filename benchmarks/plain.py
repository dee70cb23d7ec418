"""The baselines: networks as their equations read, in eager float32. The γ-Net's stem runs once."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, instance_norm, max_pool2d, relu

from networks.models.fgru import FGRU, unpack
from networks.models.gammanet import GammaNet
from networks.models.pathways import enlarge
from networks.models.vesicle import Vesicle
from networks.models.vgg import DEPTHS


def conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return conv2d(x, weight, bias, padding=weight.shape[-1] // 2)


def norm(x: Tensor, layer: torch.nn.Module) -> Tensor:
    return instance_norm(x, weight=layer.weight, bias=layer.bias)


def plain_gammanet(network: GammaNet, images: Tensor) -> Tensor:
    """`network` must be in torch's default memory format."""
    enlarged = enlarge(plain_activity(network, images), images, network.architecture.stretch)
    return conv(enlarged, *network.readout.parameters())


def plain_activity(network: GammaNet, images: Tensor) -> Tensor:
    """What the readout sees."""
    cells = [each for each in network.modules() if isinstance(each, FGRU)]
    kernels = {cell: (unpack(cell.w_s).contiguous(), unpack(cell.w_f).contiguous()) for cell in cells}

    def fgru(cell: FGRU, z: Tensor, h: Tensor) -> Tensor:
        w_s, w_f = kernels[cell]
        g_s = torch.sigmoid(norm(conv(h, cell.u_a.weight) * conv(h, cell.u_m.weight), cell.norm_gs))
        s = relu(z - relu((cell.alpha * h + cell.mu) * norm(conv(h * g_s, w_s), cell.norm_cs)))
        g_f = torch.sigmoid(norm(conv(s, cell.u_f.weight), cell.norm_gf))
        c_f = norm(conv(s, w_f), cell.norm_cf)
        return (1 - g_f) * h + g_f * relu(cell.nu * (c_f + s) + cell.omega * c_f * s)

    def stage(number: int, x: Tensor) -> Tensor:
        x = max_pool2d(x, 2, ceil_mode=True) if number > 1 else x
        for index in range(1, DEPTHS[number - 1] + 1):
            x = relu(conv(x, *network.features[f"conv{number}_{index}"].parameters()))
        return x

    stem, h = stage(2, stage(1, network.preprocessing(images).contiguous())), {}
    for _ in range(network.timesteps):
        for number in (2, 3, 4, 5):
            z = stem if number == 2 else stage(number, h[number - 1])
            first = z if network.architecture.first_state == "drive" else torch.zeros_like(z)
            h[number] = fgru(getattr(network, f"horizontal{number}"), z, h.get(number, first))
        for number in (4, 3, 2):
            link = getattr(network, f"top_down{number}")
            above = enlarge(norm(h[number + 1], link.norm), h[number], link.stretch)
            above = relu(conv(relu(conv(above, *link.narrow.parameters())), *link.widen.parameters()))
            h[number] = h[number] + fgru(link.cell, h[number], above)
    return norm(h[2], network.readout_norm)


def plain_vesicle(network: Vesicle, images: Tensor, dense: bool) -> Tensor:
    """The two classes' logits, for each patch or for every pixel."""
    x, dilation = network.preprocessing(images), 1
    for layer in (network.conv1, network.conv2, network.conv3):
        x = conv2d(x, layer.weight, layer.bias, dilation=dilation).contiguous(
            memory_format=torch.channels_last
        )
        x = relu(max_pool2d(x, 2, stride=1 if dense else 2, dilation=dilation))
        dilation *= 2 if dense else 1
    return network.classes(relu(conv2d(x, *network.hidden.parameters(), dilation=dilation)))

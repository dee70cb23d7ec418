"""VGG16's thirteen convolutions, at any width: the backbone of the γ-Net and the BDCN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import torch
from pydantic import Field
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, relu

from networks.models.convolution import Conv

Width = Annotated[int, Field(ge=1, le=1024)]
Widths = tuple[Width, Width, Width, Width, Width]
type Prepared = Mapping[str, Callable[..., Tensor]]  # Reusable layers, by name.

WIDTHS = (64, 128, 256, 512, 512)
DEPTHS = (2, 2, 3, 3, 3)
IMAGENET = "timm/vgg16.tv_in1k"


def pool(activity: Tensor) -> Tensor:
    return max_pool2d(activity, 2, ceil_mode=True)


def imagenet_backbone(network: nn.Module) -> "VGG":
    """Fill the network's VGG with the ImageNet weights."""
    if not isinstance(backbone := getattr(network, "features", None), VGG):
        raise ValueError("ImageNet weights need an architecture that is built on VGG16.")
    backbone.load_imagenet()
    return backbone


class VGG(nn.ModuleDict):
    """`conv1_1` to `conv5_3`. Pooling between the stages is left to the model that uses them."""

    def __init__(self, widths: Sequence[int], inputs: int = 3, last_dilation: int = 1) -> None:
        super().__init__()
        for stage, (width, depth) in enumerate(zip(widths, DEPTHS, strict=False), 1):
            dilation = last_dilation if stage == 5 else 1
            for index in range(1, depth + 1):
                conv = Conv(inputs, width, 3, dilation=dilation)
                nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
                nn.init.zeros_(conv.bias)  # type: ignore[arg-type]
                self[f"conv{stage}_{index}"], inputs = conv, width

    def stage(self, number: int, activity: Tensor, prepared: Prepared | None = None) -> list[Tensor]:
        """The rectified output of each convolution of stage 1 to 5."""
        outputs = []
        for index in range(1, DEPTHS[number - 1] + 1):
            activity = relu((prepared or self)[f"conv{number}_{index}"](activity))
            outputs.append(activity)
        return outputs

    def load_imagenet(self) -> None:
        """Take the ImageNet weights, which are fetched from Hugging Face on first use."""
        from huggingface_hub import hf_hub_download

        widths = tuple(conv.out_channels for name, conv in self.items() if name.endswith("_1"))
        if widths != WIDTHS[: len(widths)] or self["conv1_1"].in_channels != 3:
            raise ValueError(f"ImageNet weights need colour input and the widths of VGG16, {WIDTHS}.")
        try:
            weights = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
        except OSError as error:
            raise OSError(f"Could not fetch VGG16 ({IMAGENET}) from Hugging Face: {error}") from error
        numbers = sorted({int(key.split(".")[1]) for key in weights if key.startswith("features.")})
        with torch.no_grad():
            for conv, number in zip(self.values(), numbers, strict=False):
                for name, parameter in conv.named_parameters():
                    parameter.copy_(weights[f"features.{number}.{name}"])

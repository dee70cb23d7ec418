"""Checkpoints: safetensors files that say which network they hold. Loading one runs no code."""

import hashlib
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from networks.architectures import Architecture, build
from networks.atomic import atomic
from networks.models.bdcn import RELEASED_PREPROCESSING, BDCNArchitecture, from_released_names
from networks.models.network import Network, Preprocessing
from networks.models.vgg import imagenet_backbone
from networks.settings import Settings

FORMAT = 2
PICKLE_SUFFIXES = (".pth", ".pt", ".tar")


class Header(Settings):
    """What a checkpoint's metadata holds, as JSON under the key `askew`."""

    format: int = FORMAT
    architecture: Architecture
    preprocessing: Preprocessing
    provenance: dict[str, Any]
    sha256: str  # Of the tensors in the file.
    imagenet_sha256: str | None = None  # Of the backbone, when it is left out of the file.


def digest(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(
        save({name: value.cpu().contiguous() for name, value in tensors.items()})
    ).hexdigest()


def save_checkpoint(network: Network, path: Path | str, compact: bool = False) -> None:
    """Write `network`. A compact file is float16, and leaves out a backbone that is still ImageNet's."""
    state = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    imagenet = None
    if compact:
        if network.has_imagenet_backbone:
            imagenet = digest(network.get_submodule("features").state_dict())
        state = {k: v.half() for k, v in state.items() if not (imagenet and k.startswith("features."))}
    header = Header(
        architecture=network.architecture,  # type: ignore[arg-type]
        preprocessing=network.preprocessing,
        provenance=network.provenance,
        sha256=digest(state),
        imagenet_sha256=imagenet,
    )
    with atomic(Path(path)) as draft:
        draft.write_bytes(save(state, {"askew": header.model_dump_json()}))


def load_checkpoint(path: Path | str) -> Network:
    """The network in one of our checkpoints, or in a BDCN state dict as its authors released it."""
    path = Path(path)
    if path.suffix.lower() in PICKLE_SUFFIXES:
        return _load_released_bdcn(path)
    try:
        with safe_open(path, "pt") as file:
            values = json.loads((file.metadata() or {}).get("askew", "null"))
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"The checkpoint {path} is damaged, or is not safetensors: {error}") from error
    if not isinstance(values, dict):
        raise ValueError(f"{path} does not say which network it holds. Load it in a FILE.py:FUNCTION model.")
    header = _header(values, path)
    if digest(state) != header.sha256:
        raise ValueError(f"The checkpoint {path} is damaged: its weights do not match their checksum.")
    network = build(header.architecture, header.preprocessing)
    network.provenance = header.provenance
    if header.imagenet_sha256:
        backbone = imagenet_backbone(network)
        if digest(backbone.state_dict()) != header.imagenet_sha256:
            raise ValueError(f"The VGG16 weights fetched are not those that {path} was trained on.")
        state |= backbone.state_dict(prefix="features.")
    return _filled(network, state, path)


def _header(values: dict[str, Any], path: Path) -> Header:
    if values.get("format") not in range(1, FORMAT + 1):
        raise ValueError(f"{path} has format {values.get('format')}, not {FORMAT}. Upgrade askew to read it.")
    if values["format"] == 1:  # Its γ-Nets have no choice of enlargement, and stretch.
        for holder in (values, values.get("provenance", {}).get("recipe", {})):
            architecture = holder.get("architecture", {})
            if architecture.get("kind") == "gammanet" and architecture.get("pathway", "vgg") == "vgg":
                architecture["stretch"] = True
    return Header.parse(values, f"the checkpoint {path}")


def _load_released_bdcn(path: Path) -> Network:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f"The checkpoint {path} is damaged, or holds more than tensors.") from error
    try:
        state = from_released_names(content.get("param", content))
    except (AttributeError, KeyError, TypeError, RuntimeError):
        state = {}
    if "score1.weight" not in state:
        raise ValueError(f"{path} is not a whole BDCN state dict. Load it in a FILE.py:FUNCTION model.")
    return _filled(build(BDCNArchitecture(), RELEASED_PREPROCESSING), state, path)


def _filled(network: Network, state: Mapping[str, Tensor], path: Path) -> Network:
    shapes = [
        {k: getattr(v, "shape", None) for k, v in each.items()} for each in (network.state_dict(), state)
    ]
    if wrong := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise ValueError(
            f"The checkpoint {path} does not fit its network: {len(wrong)} tensors are missing, unknown or "
            f"of another shape, such as {wrong[0]}."
        )
    network.load_state_dict(state)
    return network.eval()

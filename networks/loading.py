"""The one way to name a model: a shipped name, a checkpoint, `timm:NAME` or `FILE.py:FUNCTION`.

A module may say more about itself through attributes: `stimulus_size`, the side at which it wants stimuli;
`default_layer` and `stage_layers`, where to read it; `cpu_batch`, the images a pass that suit it on a CPU;
and `stateless`, true if its forward pass keeps nothing and draws no noise, so that it can run in threads.
"""

from pathlib import Path
from typing import Any

from torch import nn

from networks.catalogue import MODELS, WEIGHTS, nearest
from networks.checkpoints import load_checkpoint
from networks.models.circuit import Circuit
from networks.models.energy import Energy
from networks.models.network import Preprocessing
from networks.user_code import load_user_model

REFERENCES = {"circuit": Circuit, "energy": Energy}


def load_model(name: str | Path) -> nn.Module:
    """The module that `name` stands for. It takes RGB in [0, 1], N×3×H×W."""
    name = str(name)
    file, _, function = name.rpartition(":")
    if name in REFERENCES:
        return REFERENCES[name]()
    if name in MODELS:
        return load_checkpoint(WEIGHTS / f"{name}.safetensors")
    if name.startswith("timm:"):
        return _from_timm(name.removeprefix("timm:"))
    if file.lower().endswith(".py"):
        return load_user_model(Path(file).expanduser(), function)
    path = Path(name).expanduser()
    if path.suffix.lower() == ".py":
        raise ValueError(f"Name the function that returns the model too, as {name}:FUNCTION.")
    if path.is_file():
        return load_checkpoint(path)
    raise ValueError(
        f"No model or checkpoint file '{name}'. Nearest: {nearest(name, MODELS)}. "
        "Others are named timm:NAME or FILE.py:FUNCTION."
    )


def absolute_name(name: str | Path) -> str:
    """A name that means the same model from any working directory."""
    name = str(name)
    return name if name in MODELS or name.startswith("timm:") else str(Path(name).expanduser().absolute())


def _from_timm(name: str) -> nn.Module:
    try:
        import timm
    except ModuleNotFoundError as error:
        raise ImportError('timm models need an extra. In the askew folder: pip install ".[timm]"') from error
    known = timm.list_pretrained()
    if not name.startswith(("hf-hub:", "local-dir:")) and not any(
        each == name or each.startswith(f"{name}.") for each in known
    ):
        raise ValueError(f"timm has no pretrained model '{name}'. Nearest: {nearest(name, known)}.")
    try:
        module: Any = timm.create_model(name, pretrained=True)
    except (OSError, RuntimeError) as error:
        raise OSError(f"Could not fetch the weights of timm:{name}: {error}") from error
    config = module.pretrained_cfg
    preprocessing = Preprocessing(mean=config["mean"], std=config["std"], size=config["input_size"][-1])
    # A hook, where a wrapper would change the names of the layers.
    module.register_forward_pre_hook(lambda _, inputs: preprocessing(inputs[0]))
    module.preprocessing, module.stimulus_size, module.stateless = preprocessing, preprocessing.size, True
    if stages := [stage["module"] for stage in getattr(module, "feature_info", ())]:
        module.stage_layers, module.default_layer = stages, stages[len(stages) // 2]
    return module.eval()

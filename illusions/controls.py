"""Controls that ask where a model's bias comes from."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import nn

from illusions.designs import aligned
from illusions.observer import Observer, relative_change
from illusions.verdicts import has_effect
from networks.architectures import build
from networks.loading import load_model
from networks.models.network import Network

DISTANCES = np.arange(10, 121, 10)  # From the unit read to the surround, in pixels of the canvas.
REACH_CENTRES, REACH_DELTA = 8, 45.0


def untrained(model: str | Path | nn.Module, module: nn.Module, seed: int) -> nn.Module | None:
    """The architecture of `module`, which `model` names, with fresh weights. None if it has no weights."""
    if isinstance(module, Network):
        return build(module.architecture, module.preprocessing, seed)  # type: ignore[arg-type]
    try:
        fresh = (copy.deepcopy(module) if isinstance(model, nn.Module) else load_model(model)).cpu()
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"The model cannot be copied ({error}). Give it as FILE.py:FUNCTION.") from error
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        for parameter in fresh.parameters():
            parameter.normal_(std=0.02)  # For those that no layer resets, such as position embeddings.
        for each in fresh.modules():
            if hasattr(each, "reset_parameters"):
                each.reset_parameters()  # type: ignore[operator]
    return fresh if list(fresh.parameters()) else None


def surround_reach(observer: Observer, layer: str) -> xr.DataArray:
    """How much turning the surround changes the unit read, by the surround's distance from it.

    The change is in units of the spread among different centres: 0 is out of reach.
    """
    training = observer.design.training
    centres = [replace(each, edge=0.0) for each in training[:REACH_CENTRES]]
    turned = [
        replace(each, radius=2.0 * distance, delta=REACH_DELTA) for distance in DISTANCES for each in centres
    ]
    features, reference = (
        observer.read(gratings, "reach")[layer][:, -1] for gratings in (turned, aligned(turned))
    )
    change = relative_change(features, reference).reshape(len(DISTANCES), -1).mean(1)
    return xr.DataArray(change, {"distance": ("distance", DISTANCES, {"units": "canvas pixels"})})


def share_remaining(main: xr.Dataset, held: xr.Dataset) -> float:
    """The share of the near window's bias that is left with statistics held. NaN if there was none."""
    before, after = (each["window_bias"].sel(window="near") for each in (main, held))
    return float(after / before) if has_effect(main) else np.nan

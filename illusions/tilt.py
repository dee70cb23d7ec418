"""The tilt illusion, measured in models."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from torch import nn

from decoders.probe import Probe, default_layer
from decoders.readouts import check_readout
from decoders.trial import NotFiniteError, list_layers
from illusions.controls import share_remaining, surround_reach, untrained
from illusions.curves import FORMAT, HELD, SHUFFLED, UNTRAINED, as_family, beside_people
from illusions.designs import PROTOCOLS, Paired
from illusions.human import published_curve
from illusions.observer import Observer
from networks.devices import pick_device
from networks.loading import absolute_name, load_model
from networks.progress import Progress
from stimuli.gratings import check_drawable

UNREPEATABLE = "Its response to one image changes between calls: it keeps state, or makes its own noise."

Model = str | Path | nn.Module


def tilt_curve(
    models: Model | Sequence[Model] | Mapping[str, Model],
    layer: str | Sequence[str] = (),
    *,
    protocol: str = "paired",
    decoder: str = "two-layer",
    centres: int | None = None,
    gratings: int | None = None,
    stimulus: Mapping[str, float] | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    controls: bool = False,
    by_layer: bool = False,
    by_timestep: bool = False,
    human: xr.Dataset | None = None,
    size: int | None = None,
    seed: int = 0,
    device: str | None = None,
    batch_size: int | None = None,
    map: Callable = map,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Each model's bias by Δ, with intervals and a verdict, beside the human curve.

    `models` are names, modules, or either under labels of your own. The first `layer` gives the main curve;
    `by_layer` adds the model's stages. `stimulus` fixes parameters of `Grating`, and `sweep` steps through
    values of each in turn. `map` runs one job a model. docs/probing.md has the rest.
    """
    if protocol not in PROTOCOLS:
        raise ValueError(f"The protocol must be {' or '.join(PROTOCOLS)}, not '{protocol}'.")
    check_readout(decoder)
    counts = {name: n for name, n in {"centres": centres, "gratings": gratings}.items() if n is not None}
    design = PROTOCOLS[protocol](**counts, seed=seed, fixed=dict(stimulus or {}))
    sweeps = {
        name: {
            value: replace(design, fixed={**design.fixed, name: value})
            for value in sorted(float(each) for each in values)
        }
        for name, values in (sweep or {}).items()
    }
    layers = [layer] if isinstance(layer, str) else list(layer)
    probing = {"size": size, "every_call": by_timestep, "batch_size": batch_size, "seed": seed}
    jobs = [
        _Job(name, model, layers, by_layer, controls, design, sweeps, decoder, probing, device, progress)
        for name, model in _labelled(models).items()
    ]
    for job in jobs:
        job.check()
    curves = dict(zip((job.name for job in jobs), map(_Job.measure, jobs), strict=True))
    settings = {
        "protocol": protocol,
        "decoder": decoder,
        "centres": design.centres,
        "gratings": design.gratings,
    }
    return beside_people(curves, published_curve() if human is None else human).assign_attrs(
        format=FORMAT, version=version("askew"), seed=seed, **settings, stimulus=json.dumps(design.fixed)
    )


@dataclass
class _Job:
    """One model's part of the experiment. In another process it makes its probes anew."""

    name: str
    model: Model
    layers: list[str]
    by_layer: bool
    controls: bool
    design: Paired
    sweeps: Mapping[str, Mapping[float, Paired]]
    decoder: str
    probing: Mapping[str, Any]
    device: str | None
    progress: Progress | None

    def check(self) -> None:
        """The trial run, and a check of every stimulus, before any model's long work."""
        for design in [self.design, *(each for steps in self.sweeps.values() for each in steps.values())]:
            for grating in design.training + design.tests:
                check_drawable(grating, self._probes[0].size)

    def measure(self) -> xr.Dataset:
        probe, baseline = self._probes
        observer = Observer(probe, self.design, self.decoder, self.progress)
        return _measure(observer, self.sweeps, self.controls, baseline)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_probes"}
        return state if isinstance(self.model, nn.Module) else state | {"model": absolute_name(self.model)}

    @cached_property
    def _probes(self) -> tuple[Probe, Probe | None]:
        """The model's, and its untrained twin's."""
        name, model = self.name, self.model
        module = model if isinstance(model, nn.Module) else load_model(model)
        make_probe: Callable[..., Probe] = partial(Probe, device=pick_device(self.device), **self.probing)
        layers = self.layers or [default_layer(module)]
        stages = _stages(module, self.probing["size"], name) if self.by_layer else []
        probe = make_probe(module, layers + stages, name=name)
        if not self.controls or (fresh := untrained(model, module, self.design.seed)) is None:
            return probe, None
        baseline = make_probe(fresh, layers[:1], name=f"{name}, untrained")
        if model is module and probe.trial.responsive and not baseline.trial.responsive:
            raise ValueError(f"A copy of {name} ignores its input. Give the model as FILE.py:FUNCTION.")
        return probe, baseline


def _measure(
    observer: Observer, sweeps: Mapping[str, Mapping[float, Paired]], controls: bool, baseline: Probe | None
) -> xr.Dataset:
    """One model's main curve and its families."""
    probe, layer = observer.probe, observer.probe.layers[0]
    main = observer.curve(layer)
    extras: dict = {"layer_read": layer, "image_size": probe.size, "weights_hash": probe.weights_hash}
    extras["read_as"] = probe.trial.read_as[layer]
    notes = [main["note"].item()] if probe.trial.repeatable else [UNREPEATABLE, main["note"].item()]
    families: dict[str, dict] = {"control": {}}
    if probe.trial.normalises:
        try:
            families["control"][HELD] = observer.curve(layer, held=True)
            extras["share_remaining"] = share_remaining(main, families["control"][HELD])
        except NotFiniteError as error:  # A recurrent network may depend on its norms to stay finite.
            notes.append(f"There is no curve with whole-image statistics held. {error}")
    if baseline:
        families["control"][UNTRAINED] = replace(observer, probe=baseline).curve(layer)
    if controls:
        families["control"][SHUFFLED] = observer.curve(layer, shuffled=True)
        extras["reach"] = surround_reach(observer, layer)
    if len(probe.layers) > 1:
        families["layer"] = {
            each: observer.curve(each).assign(depth=probe.trial.depths[each]) for each in probe.layers
        }
    if probe.every_call:
        families["timestep"] = {
            call + 1: observer.curve(layer, call) for call in range(observer.calls(layer))
        }
    for name, steps in sweeps.items():
        families[name] = {
            value: replace(observer, design=design).curve(layer) for value, design in steps.items()
        }
    for name, curves in families.items():
        if curves:
            main = main.assign(as_family(curves, name).data_vars)
    return main.assign(extras | {"note": "\n".join(filter(None, notes))})


def _labelled(models: Model | Sequence[Model] | Mapping[str, Model]) -> Mapping[str, Model]:
    if isinstance(models, Model):
        models = [models]
    if not isinstance(models, Mapping):
        labels = [type(each).__name__ if isinstance(each, nn.Module) else str(each) for each in models]
        if len(set(labels)) < len(labels):
            raise ValueError(f"Two models share a name in {labels}. Give each once, or label them in a dict.")
        models = dict(zip(labels, models, strict=True))
    if not models:
        raise ValueError("Name at least one model.")
    return models


def _stages(module: nn.Module, size: int | None, name: str) -> list[str]:
    """The module's own list, or else its outermost layers that run."""
    if stages := getattr(module, "stage_layers", None):
        return list(stages)
    layers = list_layers(module, size, name)
    return [each for each in layers if not any(each.startswith(f"{outer}.") for outer in layers)]

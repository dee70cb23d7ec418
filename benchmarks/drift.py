"""How far the fast paths move a result from that of the plain equations: python -m benchmarks.drift DATA

DATA holds BSDS500 and drosophila-vnc. The plain VESICLE takes about 13 core minutes. A GPU is used if
there is one.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.plain import plain_activity, plain_gammanet, plain_vesicle
from decoders.probe import Probe
from illusions.designs import Paired
from illusions.observer import Observer
from illusions.performance import Performance
from networks.devices import pick_device
from networks.loading import load_model
from networks.tasks.contours.task import ContourTests
from networks.tasks.synapses.objects import Detection
from networks.tasks.synapses.prediction import BACKGROUND, predict_synapses
from networks.tasks.synapses.score import THRESHOLDS, Scorer, load_truth
from networks.volumes.layouts import find_labelled
from networks.volumes.sections import standardise

DEVICE = pick_device()


def shipped(name: str, **methods: Callable) -> Any:
    """With other `methods`, if any."""
    network = load_model(name).to(DEVICE)
    if methods:
        network.__class__ = type("Plain", (type(network),), methods)
    return network


def tilt(name: str) -> float:
    """The largest change at any Δ, in degrees."""
    probe = partial(Probe, device=DEVICE)
    probes = probe(shipped(name)), probe(shipped(name, forward=plain_activity), ["output"])
    fast, plain = (Observer(each, Paired()).curve(each.layers[0])["bias"] for each in probes)
    return float(abs(fast - plain).max())


def both(measure: Callable, fast: Any, plain: Any) -> tuple[Any, Any]:
    """By default a GPU rounds a convolution's inputs to ten bits. The plain network's are left whole."""
    first = measure(fast)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return first, measure(plain)


def ods(name: str, data: Path, images: int | None) -> tuple[float, float]:
    def score(network: Any) -> float:
        return Performance(network, ContourTests(data, count=images)).score().ods

    return both(score, shipped(name), shipped(name, forward=plain_gammanet))


def f1(data: Path) -> tuple[list[float], float]:
    """At the model's own threshold, and the largest change at any that is above the background's."""

    def classify(network: Any, images: Tensor, *_: object) -> Tensor:
        return plain_vesicle(network, images, dense=True).diff(dim=1)

    def score(network: Any) -> Scorer:
        maps = [predict_synapses(network, standardise(each), exact=network is plain) for each in images]
        return Scorer(np.stack(maps), load_truth(labels))

    images, labels = find_labelled(data, "synapses").train
    fast, plain = shipped("vesicle"), shipped("vesicle", classify=classify)
    detection, scorers = Detection(**fast.provenance["detection"]), both(score, fast, plain)
    changes = np.subtract(*(each.curve(detection).f1 for each in scorers))[THRESHOLDS >= BACKGROUND]
    return [float(each.objects(detection).f1) for each in scorers], np.abs(changes).max()


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print(f"Tilt curve of gammanet-mini: {tilt('gammanet-mini'):.4f}°", flush=True)
    for name, count in {"gammanet-mini": None, "gammanet": 10}.items():
        print("ODS of {}: {:.5f}; plain {:.5f}".format(name, *ods(name, data / "BSDS500", count)), flush=True)
    scores, largest = f1(data / "drosophila-vnc")
    print("Whole-synapse F1: {:.4f}; plain {:.4f}.".format(*scores), end=" ")
    print(f"At any threshold from {BACKGROUND} up, {largest:.4f} apart")

"""How far the fast paths move a result from that of the plain equations: python -m benchmarks.drift DATA

DATA holds BSDS500 and drosophila-vnc. The plain VESICLE takes about 13 core minutes.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from benchmarks.plain import plain_activity, plain_gammanet, plain_vesicle
from decoders.probe import Probe
from illusions.designs import Paired
from illusions.observer import Observer
from illusions.performance import Performance
from networks.loading import load_model
from networks.tasks.contours.task import ContourTests
from networks.tasks.synapses.objects import Detection
from networks.tasks.synapses.prediction import BACKGROUND, predict_synapses
from networks.tasks.synapses.score import THRESHOLDS, Scorer, load_truth
from networks.volumes.layouts import find_labelled
from networks.volumes.sections import standardise


def replaced(name: str, **methods: Callable) -> Any:
    """A shipped model with other methods."""
    network = load_model(name)
    network.__class__ = type("Plain", (type(network),), methods)
    return network


def tilt(name: str) -> float:
    """The largest change at any Δ, in degrees."""
    probes = Probe(load_model(name)), Probe(replaced(name, forward=plain_activity), ["output"])
    fast, plain = (Observer(each, Paired()).curve(each.layers[0])["bias"] for each in probes)
    return float(abs(fast - plain).max())


def ods(name: str, data: Path, images: int | None) -> list[float]:
    networks = load_model(name), replaced(name, forward=plain_gammanet)
    return [Performance(each, ContourTests(data, count=images)).score().ods for each in networks]


def f1(data: Path) -> tuple[list[float], float]:
    """At the model's own threshold, and the largest change at any that is above the background's."""

    def classify(network: Any, images: Tensor, *_: object) -> Tensor:
        return plain_vesicle(network, images, dense=True).diff(dim=1)

    images, labels = find_labelled(data, "synapses").train
    fast, plain = load_model("vesicle"), replaced("vesicle", classify=classify)
    detection, truth = Detection(**fast.provenance["detection"]), load_truth(labels)
    scorers = [
        Scorer(np.stack([predict_synapses(network, standardise(each), exact) for each in images]), truth)
        for network, exact in ((fast, False), (plain, True))
    ]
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

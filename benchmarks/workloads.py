"""What `benchmarks.speed` times. Each function prepares some work, and returns it."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

type Work = Callable[[], object]


@dataclass
class Part:
    """Work whose time is multiplied by `times` to give that of the whole."""

    work: Work
    times: float

    def __call__(self) -> object:
        return self.work()


@cache
def network_pass(
    name: str, batch: int, shape: tuple[int, int], device: str, training: bool, plain: bool = False
) -> Work:
    import torch

    from benchmarks.plain import plain_gammanet
    from networks.architectures import build
    from networks.devices import trains_in_bfloat16
    from networks.training.recipe import load_recipe

    recipe = load_recipe(name)
    network = build(recipe.architecture, recipe.preprocessing).to(device)
    images = torch.rand(batch, 3, *shape, device=device)
    forward = partial(plain_gammanet, network.to(memory_format=torch.contiguous_format)) if plain else network
    mixed = training and not plain and trains_in_bfloat16(images.device)

    def work() -> float:
        with torch.set_grad_enabled(training), torch.autocast(images.device.type, torch.bfloat16, mixed):
            loss = forward(images).square().mean()
        if training:
            network.zero_grad()
            loss.backward()
        return loss.item()  # It waits for a GPU.

    return work


def rendering(peer: bool = False) -> Work:
    if not peer:
        from stimuli.gratings import Grating, render

        return lambda: [render(Grating(240, 40, 10, delta=delta)) for delta in range(10)]
    from stimupy.components import shapes, waves

    def draw(delta: int) -> np.ndarray:
        canvas = {"shape": (500, 500), "ppd": 1}
        centre, surround = (
            waves.sine(
                **canvas,
                frequency=1 / 40,
                rotation=10 + d,
                distance_metric="oblique",
                origin="center",
                phase_shift=0,
                round_phase_width=False,
            )["img"]
            for d in (0, delta)
        )
        inner, outer = (shapes.disc(**canvas, radius=radius)["img"] > 0.75 for radius in (120, 240))
        return np.where(inner, centre, np.where(outer, surround, 0.5))

    return lambda: [draw(delta) for delta in range(10)]


@cache
def psychopy_rendering() -> Work:
    from psychopy import visual

    window = visual.Window((500, 500), units="pix", checkTiming=False)
    surround, centre = (
        visual.GratingStim(window, mask="circle", size=size, sf=1 / 40, ori=10, texRes=512)
        for size in (480, 240)
    )

    def draw(delta: int) -> np.ndarray:
        window.clearBuffer()
        surround.ori = 10 + delta
        surround.draw()
        centre.draw()
        window.getMovieFrame("back")
        return np.asarray(window.movieFrames.pop())

    draw(0)
    return lambda: [draw(delta) for delta in range(10)]


def whole_curve(device: str, paper: bool = False) -> Work:
    """Of the paper's protocol, only the passes through the network are counted."""
    from decoders.probe import Probe
    from illusions.designs import Paired, Paper
    from illusions.human import published_curve
    from illusions.observer import Observer
    from networks.loading import load_model

    probe = Probe(load_model("gammanet-mini"), device=device)
    published_curve()  # The first dataset has xarray import more, which belongs to start-up.
    if not paper:
        return partial(Observer(probe, Paired()).curve, probe.layers[0])
    part = Paper(gratings=320)
    read = partial(Observer(probe, part).read, part.training)
    return Part(read, (Paper.gratings + Paper.centres) / part.gratings)


def synapse_section(device: str, form: str) -> Work:
    """Real tissue, since the time depends on how much of it looks like a synapse."""
    import torch

    from benchmarks.plain import plain_vesicle
    from decoders.threads import threaded_map
    from networks.loading import load_model
    from networks.models.vesicle import PATCH
    from networks.tasks.synapses.prediction import predict_synapses
    from networks.volumes.layouts import find_labelled
    from networks.volumes.sections import standardise

    if "ASKEW_DATA" not in os.environ:
        raise FileNotFoundError("ASKEW_DATA must name a folder that holds drosophila-vnc")
    network = load_model("vesicle").to(device)
    images = find_labelled(Path(os.environ["ASKEW_DATA"], "drosophila-vnc"), "synapses").train[0]
    sections = [standardise(section) for section in images][2::5]
    if form == "default":

        def predict() -> list[np.ndarray]:
            with threaded_map(len(sections) if device == "cpu" else 1) as run_all:
                return list(run_all(partial(predict_synapses, network), sections))

        return Part(predict, 1 / len(sections))
    count, side = (1, 256) if form == "dense" else (100, 1)
    tiles = torch.rand(count, 1, side + PATCH - 1, side + PATCH - 1, device=device)
    plain = torch.no_grad()(lambda: plain_vesicle(network, tiles, form == "dense").cpu())
    return Part(plain, sections[0].size / (count * side**2))


def decoding(count: int, readout: str) -> Work:
    from decoders.readouts import fit_decoder

    rng = np.random.default_rng(0)
    return lambda: fit_decoder(rng.random((count, 81, 24), np.float32), rng.uniform(-90, 90, count), readout)


def blobs(*shape: int) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(np.random.default_rng(0).standard_normal(shape, np.float32), (1, 8, 8))
    return field / field.std()


def contour_score(count: int) -> Work:
    from networks.tasks.contours.score import Benchmark
    from networks.tasks.contours.thinning import thin

    fields = blobs(count + 1, 321, 481)
    truth = [thin(abs(each - 1) < 0.15) for each in fields[1:]]
    return partial(Benchmark().score, np.exp(-50 * (fields[:-1] - 1) ** 2), truth)


def synapse_sweep(depth: int) -> Work:
    from networks.tasks.synapses.score import Scorer

    field = blobs(depth, 1024, 1024)
    return Scorer(1 / (1 + np.exp(8 * (2.4 - field))), field > 2.6).sweep


def psychometric(trials: int) -> Work:
    from illusions.people.fits import fit_trials
    from illusions.people.procedures import Design
    from illusions.people.run import run_trials
    from illusions.people.simulated import SimulatedObserver

    return partial(
        fit_trials, run_trials(Design("staircase", trials=trials), SimulatedObserver(2), "simulated")
    )


def command(name: str, *arguments: str) -> Work:
    typed = [sys.executable, "-m", f"analyses.{name}", *arguments]
    return partial(subprocess.run, typed, capture_output=True, check=True)


def default_tilt_curve(device: str, repeated: bool) -> Work:
    work = command("tilt_curve", "--device", device, "--out", os.environ["ASKEW_CACHE"])
    if repeated:
        work()
    return work

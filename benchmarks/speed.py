"""Each feature beside its baseline: python -m benchmarks.speed [--large] [--device cuda] [WORD…]

Only rows whose name holds one of the words are run. Each timing is made in a process of its own, whose peak
memory is reported: the best of three runs, or one run if that takes over two seconds. Use an idle machine.
Rendering's baseline needs pip install ".[benchmarks]".
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from analyses.__main__ import commands
from analyses.process import keep_freed_memory

Work = Callable[[], object]
NETWORKS = ("gammanet-mini", "gammanet", "bdcn-mini", "bdcn", "gammanet-em", "unet-em")


def network_pass(name: str, shape: tuple[int, int], device: str, training: bool, plain: bool = False) -> Work:
    import torch

    from benchmarks.plain import plain_gammanet
    from networks.architectures import build
    from networks.devices import has_bfloat16
    from networks.training.recipe import load_recipe

    recipe = load_recipe(name)
    network = build(recipe.architecture, recipe.preprocessing).to(device)
    images = torch.rand(1, 3, *shape, device=device)
    forward = partial(plain_gammanet, network.to(memory_format=torch.contiguous_format)) if plain else network
    mixed = training and not plain and has_bfloat16(images.device)

    def work() -> float:
        with torch.set_grad_enabled(training), torch.autocast(images.device.type, torch.bfloat16, mixed):
            loss = forward(images).square().mean()
        if training:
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


def start_up(command: str) -> Work:
    return partial(
        subprocess.run, [sys.executable, "-m", f"analyses.{command}", "--help"], capture_output=True
    )


def rows(large: bool, device: str) -> Iterator[tuple[str, Callable[[], Work], Callable[[], Work] | None]]:
    """Each row's name, what prepares its work, and what prepares its baseline's."""
    scale, shape = (10, (320, 480)) if large else (1, (128, 128))
    yield "rendering 10 stimuli of 500 px (stimupy)", rendering, partial(rendering, peer=True)
    for name in NETWORKS:
        for kind in ("inference", "training step"):
            ours = partial(network_pass, name, shape, device, kind != "inference")
            plain = partial(ours, plain=True) if name in NETWORKS[:2] else None
            yield f"{name} {kind}, {shape[0]}×{shape[1]}", ours, plain
    for readout in ("two-layer", "ridge"):
        yield f"{readout} decoder, {120 * scale} gratings", partial(decoding, 120 * scale, readout), None
    yield f"contour score, {20 * scale} maps", partial(contour_score, 20 * scale), None
    yield f"synapse sweep, {5 * scale} sections of 1024²", partial(synapse_sweep, 5 * scale), None
    yield f"psychometric fits, {40 * scale} trials a staircase", partial(psychometric, 40 * scale), None
    for command in commands():
        yield f"start-up of {command}", partial(start_up, command), None


def measure(prepare: Callable[[], Work]) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as os.environ["ASKEW_CACHE"]:
        work, times = prepare(), []
        while len(times) < 3 and min(times, default=0) < 2:
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-baselines", action="store_true", help="A large training step's takes 30 GB.")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, ours, baseline in rows(options.large, options.device):
            if any(word in name for word in options.words or [""]):
                seconds, memory = pool.submit(measure, ours).result()
                line = f"{name}: {seconds:.3g} s, {memory:.1f} GB"
                if baseline and not options.no_baselines:
                    theirs, memory = pool.submit(measure, baseline).result()
                    line += f"; baseline {theirs:.3g} s, {memory:.1f} GB; {theirs / seconds:.1f}×"
                print(line, flush=True)


if __name__ == "__main__":
    main()

"""Each feature beside its baselines: python -m benchmarks.speed [--large] [--device cuda] [WORD…]

Only rows whose name holds one of the words are run. askew and each baseline have a process of their own,
and take turns, since a shared machine's pace drifts. Times and ratios are medians over the rounds.
Rendering's baselines need pip install ".[benchmarks,people]" and a display.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from multiprocessing import get_context

import numpy as np

from analyses.__main__ import commands
from analyses.process import keep_freed_memory
from benchmarks import workloads as work

type Prepare = Callable[[], work.Work]
type Row = tuple[str, Prepare, dict[str, Prepare]]
NETWORKS = ("gammanet-mini", "gammanet", "bdcn-mini", "bdcn", "gammanet-em", "unet-em")
FEWEST_ROUNDS = 3


def rows(large: bool, side: int | None, batch: int, device: str) -> Iterator[Row]:
    """Each row's name, its work, and that of its baselines."""
    scale, shape = (10, (320, 480)) if large else (1, (128, 128))
    shape = (side, side) if side else shape
    peers = {"stimupy": partial(work.rendering, peer=True), "PsychoPy": work.psychopy_rendering}
    yield "rendering 10 stimuli of 500 px", work.rendering, peers
    for name in NETWORKS:
        for kind in ("inference", "training step"):
            ours = partial(work.network_pass, name, batch, shape, device, kind != "inference")
            plain = {"plain equations": partial(ours, plain=True)} if name in NETWORKS[:2] else {}
            yield f"{name} {kind}, {batch} of {shape[0]}×{shape[1]}", ours, plain
    section = partial(work.synapse_section, device)
    forms = {form: partial(section, form) for form in ("dense", "sliding window")}
    yield "vesicle, a 1024×1024 section", partial(section, "default"), forms
    curve = partial(work.whole_curve, device)
    yield "whole curve of gammanet-mini", curve, {"paper's protocol": partial(curve, paper=True)}
    for state in ("nothing cached", "repeated"):
        yield f"default run, {state}", partial(work.default_tilt_curve, device, state == "repeated"), {}
    for readout in ("two-layer", "ridge"):
        yield f"{readout} decoder, {120 * scale} gratings", partial(work.decoding, 120 * scale, readout), {}
    yield f"contour score, {20 * scale} maps", partial(work.contour_score, 20 * scale), {}
    yield f"synapse sweep, {5 * scale} sections of 1024²", partial(work.synapse_sweep, 5 * scale), {}
    yield f"psychometric fits, {40 * scale} trials a staircase", partial(work.psychometric, 40 * scale), {}
    for command in commands():
        yield f"start-up of {command}", partial(work.command, command, "--help"), {}


def run_once(prepare: Prepare) -> tuple[float, float]:
    """Seconds, and this process's peak gigabytes so far: of the GPU's memory, if it uses one."""
    with tempfile.TemporaryDirectory() as os.environ["ASKEW_CACHE"]:
        run = prepare()
        time.sleep(0.03)  # Until the threads of the last to run stop spinning.
        started = time.perf_counter()
        run()
        seconds = (time.perf_counter() - started) * getattr(run, "times", 1)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return seconds, torch.cuda.max_memory_reserved() / 2**30
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, peak / (2**30 if sys.platform == "darwin" else 2**20)


def take_turns(contenders: dict[str, Prepare], seconds: float) -> dict[str, np.ndarray]:
    """Rounds × seconds and gigabytes, for those that can run here. The first round only warms up."""
    runs: dict[str, list] = {}
    with ExitStack() as stack:
        turns = {}
        for name, prepare in contenders.items():
            pool = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), keep_freed_memory))
            try:
                pool.submit(run_once, prepare).result()
                turns[name] = partial(pool.submit, run_once, prepare)
            except (ImportError, OSError) as error:
                print(f"  {name} was not run: {error}")
        end, rounds = time.monotonic() + seconds, count()
        while turns and (next(rounds) < FEWEST_ROUNDS or time.monotonic() < end):
            for name, turn in turns.items():
                runs.setdefault(name, []).append(turn().result())
    return {name: np.array(each) for name, each in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--side", type=int, help="Of the networks' images, in place of the usual shape.")
    parser.add_argument("--batch", type=int, default=1, help="Images in a network's pass.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-baselines", action="store_true", help="A large training step's takes 30 GB.")
    parser.add_argument("--seconds", type=float, default=15, help="For which each row's rounds go on.")
    options = parser.parse_args()
    for row, ours, baselines in rows(options.large, options.side, options.batch, options.device):
        if not any(word in row for word in options.words or [""]):
            continue
        print(row, flush=True)
        runs = take_turns({"askew": ours} | ({} if options.no_baselines else baselines), options.seconds)
        for name, (seconds, memory) in ((name, each.T) for name, each in runs.items()):
            line = f"  {name}: {np.median(seconds):.3g} s, {memory.max():.1f} GB"
            if name != "askew" and "askew" in runs:
                low, ratio, high = np.percentile(seconds / runs["askew"][:, 0], [25, 50, 75])
                line += f", {ratio:.2f}× (quartiles {low:.2f}–{high:.2f} of {len(seconds)} rounds)"
            print(line, flush=True)


if __name__ == "__main__":
    main()

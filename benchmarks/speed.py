"""Each feature beside its baselines: python -m benchmarks.speed [--large] [--device cuda] [WORD…]

Only rows whose name holds one of the words are run. Each timing is made in a process of its own, whose peak
memory is reported: the best of three runs, or of two if they take over ten seconds. Use an idle machine.
Rendering's baselines need pip install ".[benchmarks,people]" and a display.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from analyses.__main__ import commands
from analyses.process import keep_freed_memory
from benchmarks import workloads as work

Prepare = Callable[[], work.Work]
NETWORKS = ("gammanet-mini", "gammanet", "bdcn-mini", "bdcn", "gammanet-em", "unet-em")


def rows(large: bool, side: int | None, device: str) -> Iterator[tuple[str, Prepare, dict[str, Prepare]]]:
    """Each row's name, its work, and that of its baselines."""
    scale, shape = (10, (320, 480)) if large else (1, (128, 128))
    shape = (side, side) if side else shape
    peers = {"stimupy": partial(work.rendering, peer=True), "PsychoPy": work.psychopy_rendering}
    yield "rendering 10 stimuli of 500 px", work.rendering, peers
    for name in NETWORKS:
        for kind in ("inference", "training step"):
            ours = partial(work.network_pass, name, shape, device, kind != "inference")
            plain = {"plain equations": partial(ours, plain=True)} if name in NETWORKS[:2] else {}
            yield f"{name} {kind}, {shape[0]}×{shape[1]}", ours, plain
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


def measure(prepare: Prepare) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    keep_freed_memory()
    times: list[float] = []
    while len(times) < (3 if min(times, default=0) < 10 else 2):
        with tempfile.TemporaryDirectory() as os.environ["ASKEW_CACHE"]:
            run, started = prepare(), time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return min(times) * getattr(run, "times", 1), peak / (2**30 if sys.platform == "darwin" else 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--side", type=int, help="Of the networks' images, in place of the usual shape.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-baselines", action="store_true", help="A large training step's takes 30 GB.")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, ours, baselines in rows(options.large, options.side, options.device):
            if not any(word in name for word in options.words or [""]):
                continue
            print(name, end=": ", flush=True)
            try:
                seconds, memory = pool.submit(measure, ours).result()
                print(f"{seconds:.3g} s, {memory:.1f} GB", end="", flush=True)
                for peer, baseline in {} if options.no_baselines else baselines.items():
                    theirs, memory = pool.submit(measure, baseline).result()
                    print(
                        f"; {peer} {theirs:.3g} s, {memory:.1f} GB, {theirs / seconds:.1f}×",
                        end="",
                        flush=True,
                    )
            except (ImportError, OSError) as error:
                print(f" (not run: {error})", end="")
            print()


if __name__ == "__main__":
    main()

"""Time the contour benchmark beside pyEdgeEval, and score the annotators against each other.

python benchmarks/contour_score.py peer MAP TRUTH PYTHON_WITH_PYEDGEEVAL
python benchmarks/contour_score.py annotators BSDS500/data/groundTruth/test
"""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import typer

from analyses.cli import print_table
from networks.images import find_images
from networks.tasks.contours.maps import read_map, read_truth
from networks.tasks.contours.score import Benchmark
from networks.tasks.contours.summary import Score

PEER = """
import time
import numpy as np
from pyEdgeEval.common.binary_label.evaluate_boundaries import evaluate_boundaries_threshold_multiple_gts

given = dict(np.load("given.npz"))
start = time.process_time()
counts = evaluate_boundaries_threshold_multiple_gts(**given, max_dist=0.0075, apply_nms=False)
np.savez("result.npz", seconds=time.process_time() - start, counts=np.column_stack(counts))
"""

app = typer.Typer(add_completion=False)


@app.command()
def peer(prediction: Path, truth: Path, python: Path) -> None:
    """Score one thin map with both, in CPU seconds on one thread. Reading and compiling are not timed."""
    strengths, boundaries = read_map(prediction), read_truth(truth)
    benchmark = Benchmark(nms=False, workers=1)
    ours = benchmark.score([strengths], [boundaries])
    runs = timeit.repeat(
        lambda: benchmark.score([strengths], [boundaries]), timer=time.process_time, number=1
    )
    our_seconds = float(np.median(runs))

    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "given.npz"), thresholds=benchmark.levels, pred=strengths, gts=boundaries)
        subprocess.run([python.absolute(), "-c", PEER], cwd=folder, check=True)
        with np.load(Path(folder, "result.npz")) as result:
            theirs = Score(ours.names, ours.thresholds, result["counts"][None])
            their_seconds = float(result["seconds"])

    print_table(
        ["", "CPU s", "Best F", "AP", "Matched truth", "All truth", "Matched predicted", "All predicted"],
        [
            [name, f"{seconds:.3f}", f"{score.ods:.4f}", f"{score.ap:.4f}"]
            + [f"{total:.0f}" for total in score.counts.sum(axis=(0, 1))]
            for name, seconds, score in [("askew", our_seconds, ours), ("pyEdgeEval", their_seconds, theirs)]
        ],
    )
    print(f"askew is {their_seconds / our_seconds:.0f} times as fast.")


@app.command()
def annotators(truth: Path) -> None:
    """Score each annotator against the others of the same image, and pool the counts."""
    benchmark = Benchmark(thresholds=1, nms=False)
    counts = []
    for path in find_images(truth, [".mat"]):
        drawn = read_truth(path)
        others = [np.delete(drawn, index, axis=0) for index in range(len(drawn))]
        counts.append(benchmark.score(list(drawn), others).counts.sum(axis=0))
    _, recall, precision, f = Score(["all"], benchmark.levels, np.sum(counts, axis=0)[None]).ods_point
    print(f"F {f:.4f}, recall {recall:.4f}, precision {precision:.4f}")


if __name__ == "__main__":
    app()

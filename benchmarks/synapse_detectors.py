"""Table 1 of Warrington & Wood 2017 on a labelled volume: python -m benchmarks.synapse_detectors DATA RUN

RUN is the folder of `train vesicle --data DATA --cross-validate`, whose folds are reused. Times are CPU
seconds, so run it on one thread. The forest needs pip install ".[benchmarks]".
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from skimage.feature import local_binary_pattern, structure_tensor, structure_tensor_eigenvalues
from sklearn.ensemble import RandomForestClassifier

from networks.checkpoints import load_checkpoint
from networks.models.vesicle import PATCH
from networks.tasks.synapses.folds import cross_validate, held_out, pool
from networks.tasks.synapses.prediction import predict_synapses
from networks.tasks.synapses.task import SynapseTask
from networks.training.recipe import Recipe, load_recipe

BOXES = ((1, 5, 5), (3, 15, 15), (5, 25, 25))
TREES, SAMPLES = 200, 20_000
STRIDE = 4  # The forest classifies every fourth pixel each way. Its features are smooth at that scale.


def timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def forest_features(images: np.ndarray) -> np.ndarray:
    """V-RF's eight image features, on the grid. Its membrane mask and vesicle features are left out."""

    def coherence(section: np.ndarray) -> np.ndarray:
        large, small = structure_tensor_eigenvalues(structure_tensor(section, 3, order="rc"))
        return ((large - small) / (large + small + 1e-12)) ** 2

    gradient = np.hypot(*np.gradient(images, axis=(1, 2)))
    patterns = [local_binary_pattern((255 * each.clip(0, 1)).astype(np.uint8), 8, 1) for each in images]
    features = [ndimage.uniform_filter(each, box) for each in (images, gradient) for box in BOXES]
    features += [np.array(patterns), np.array([coherence(each) for each in images])]
    return np.stack([each[:, ::STRIDE, ::STRIDE] for each in features], axis=-1, dtype=np.float32)


def classify(forest: RandomForestClassifier, features: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    coarse = forest.predict_proba(features.reshape(-1, features.shape[-1]))[:, 1].reshape(features.shape[:3])
    enlarge = partial(ndimage.affine_transform, matrix=np.full(2, 1 / STRIDE), order=1, mode="nearest")
    return np.array([enlarge(each, output_shape=shape[1:]) for each in coarse], np.float32)


def forest_row(recipe: Recipe, data: str) -> tuple[float, float, dict]:
    folds, training, deploying = [], [], []
    for block in range(recipe.task.blocks):
        task = SynapseTask(data, recipe.changed(task={"test_block": block}).task)
        images, truth, _ = task.training
        if block == 0:
            started, features = time.process_time(), forest_features(images)
            featuring = time.process_time() - started
        labels, allowed = truth[:, ::STRIDE, ::STRIDE], task.allowed[::STRIDE, ::STRIDE]
        rng = np.random.default_rng(block)
        on, off = (rng.permutation(features[mask & allowed]) for mask in (labels, ~labels))
        on, off = on[: SAMPLES // 10], off[: SAMPLES - SAMPLES // 10]
        forest = RandomForestClassifier(TREES, min_samples_leaf=3, random_state=block)
        training.append(
            timed(partial(forest.fit, np.vstack([on, off]), np.arange(len(on) + len(off)) < len(on)))
        )
        started, probabilities = time.process_time(), classify(forest, features, images.shape)
        deploying.append(time.process_time() - started)
        check, test = (
            each._replace(images=probabilities).scorer(np.asarray) for each in (task.validating, task.testing)
        )
        folds.append(held_out(test, check.choose(check.sweep())))
    return featuring + np.mean(training), (featuring + np.mean(deploying)) / len(images), pool(folds)


def main(data: str, run: str) -> None:
    path = Path(run) / "model.safetensors"
    recipe, network = load_recipe(path), load_checkpoint(path)
    scores = cross_validate(recipe, data, run)
    sections = SynapseTask(data, recipe.task).training.images
    middle, patches = sections[len(sections) // 2], torch.rand(100, 1, PATCH, PATCH)
    with torch.no_grad():
        sliding = timed(lambda: [network.classify(patches) for _ in range(5)]) / 500 * middle.size
    training = np.mean([fold["seconds"] for fold in scores["folds"]])
    some = sections[:: max(1, len(sections) // 4)]
    rows = {
        "Random forest": forest_row(recipe, data),
        "Sliding window (from 500 patches)": (training, sliding, scores),
        "Dense, every pixel": (
            training,
            timed(lambda: predict_synapses(network, middle, exact=True)),
            scores,
        ),
        "Dense, skipping clear background": (
            training,
            timed(lambda: [predict_synapses(network, each) for each in some]) / len(some),
            scores,
        ),
    }
    for name, (trained, deployed, pooled) in rows.items():
        whole, voxels = pooled["synapses"], pooled["voxels"]
        print(
            f"{name}: training {trained:.0f} s, {deployed:.1f} s a section, F1 {whole['f1']:.2f} "
            f"{np.round(whole['f1_interval'], 2)}, voxel F1 {voxels['f1']:.2f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

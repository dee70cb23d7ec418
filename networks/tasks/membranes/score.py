"""Scoring membranes: ODS against their centre lines, and the adapted Rand error of a watershed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from networks.progress import Progress
from networks.tasks.contours.maps import as_strengths, check_pair, check_range
from networks.tasks.contours.score import Benchmark
from networks.tasks.contours.summary import Score
from networks.tasks.membranes.truth import centre_lines, membrane_mask
from networks.volumes.reading import Volume, check_same_shape

RADIUS = 4.0  # Pixels, within which a membrane matches.
BENCHMARK = Benchmark(radius=RADIUS)
SEED_LEVEL, SMOOTHING = 0.5, 2.0


class MembraneScore(NamedTuple):
    boundaries: Score
    rand_errors: np.ndarray  # One a section.


def segment(probabilities: np.ndarray, seed_level: float = SEED_LEVEL) -> np.ndarray:
    """Flood the smoothed map from each region that lies under `seed_level`."""
    from skimage.segmentation import watershed

    smooth = ndimage.gaussian_filter(probabilities, SMOOTHING)
    return watershed(smooth, ndimage.label(smooth < seed_level)[0])


def rand_error(segments: np.ndarray, labels: np.ndarray) -> float:
    """One minus the F score over pairs of pixels, within a section and off the true membranes."""
    from skimage.metrics import adapted_rand_error

    profiles, count = ndimage.label(~membrane_mask(labels))
    return float(adapted_rand_error(profiles, segments)[0]) if count else np.nan


def score_membranes(
    predictions: Volume,
    truth: Volume,
    benchmark: Benchmark = BENCHMARK,
    seed_level: float = SEED_LEVEL,
    progress: Progress | None = None,
) -> MembraneScore:
    """The volumes are read a section at a time."""
    check_same_shape(predictions, truth)
    errors = np.zeros(len(truth))

    def load(z: int) -> tuple[np.ndarray, np.ndarray]:
        name, labels = f"Section {z} of {predictions.path}", truth[z]
        strengths = check_range(as_strengths(predictions[z], name), name)
        errors[z] = rand_error(segment(strengths, seed_level), labels)
        return check_pair(strengths, centre_lines(labels)[None], name)

    score = benchmark.score_each([str(truth.first + z) for z in range(len(truth))], load, progress)
    if not score.counts[..., 1].any():
        raise ValueError(f"{truth.path} has no membranes. Give neurons' ids, or a mask of membrane.")
    return MembraneScore(score, errors)

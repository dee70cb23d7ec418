"""Whether a map prefers annotated contours to other strong gradients (Linsley et al. 2020, Fig. 5b)."""

import math

import numpy as np
from scipy import ndimage, stats

from networks.tasks.contours.nms import suppress
from networks.tasks.contours.score import Benchmark

STRONG = 0.9  # The quantile of an image's luminance gradient from which a crest of it is strong.
MEASURES = ("on_contours", "on_gradients", "separation")


def other_gradients(photo: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Strong crests that are beyond the benchmark's tolerance from everything annotated."""
    gradient = ndimage.gaussian_gradient_magnitude(photo.mean(2), 1.0)
    crests = (suppress(gradient / max(gradient.max(), 1e-12)) > 0) & (
        gradient > np.quantile(gradient, STRONG)
    )
    distance = ndimage.distance_transform_edt(~truth.any(0))
    return crests & (distance > Benchmark.tolerance * math.hypot(*gradient.shape))


def edge_preference(
    strengths: np.ndarray, photo: np.ndarray, truth: np.ndarray
) -> tuple[float, float, float]:
    """The mean response on each, and the chance that a contour's pixel outranks a gradient's.

    Fine-tuning moves a map's overall level, which changes the first two but not the third.
    """
    contours, gradients = strengths[truth.any(0)], strengths[other_gradients(photo, truth)]
    if not (len(contours) and len(gradients)):
        return np.nan, np.nan, np.nan
    ranks = stats.rankdata(np.append(contours, gradients))[: len(contours)]
    return contours.mean(), gradients.mean(), (ranks.mean() - (len(contours) + 1) / 2) / len(gradients)

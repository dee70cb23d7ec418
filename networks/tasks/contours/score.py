"""The BSDS boundary benchmark (Arbeláez, Maire, Fowlkes & Malik 2011), with exact matching."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
from numpy.typing import ArrayLike

from networks.progress import Progress
from networks.tasks.contours.maps import (
    as_boundaries,
    as_strengths,
    check_pair,
    is_thin,
    pair_files,
    read_map,
    read_truth,
)
from networks.tasks.contours.matching import match
from networks.tasks.contours.nms import suppress
from networks.tasks.contours.summary import Score
from networks.tasks.contours.thinning import thin_at_thresholds

_MAX_MASK_BYTES = 2**27  # A map too large for one thresholds×pixels mask takes its thresholds in turns.


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The rules of scoring. The defaults are those of BSDS500.

    Pixels match within `tolerance` times the image's diagonal or, if it is given, within `radius` pixels.
    The `thresholds` are evenly spaced strictly between 0 and 1. `workers` threads (by default one a core)
    take an image each, and their number does not change the result.

    >>> line = np.eye(40, dtype=bool)
    >>> Benchmark(radius=2, nms=False).score([np.roll(line, 1, axis=1)], [line]).ods
    0.975
    """

    tolerance: float = 0.0075
    radius: float | None = None
    thresholds: int = 99
    nms: bool = True
    workers: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.tolerance <= 0.1:
            raise ValueError(
                f"tolerance is a fraction of the diagonal, above 0 and at most 0.1, not {self.tolerance:g}. "
                "For a distance in pixels, set radius."
            )
        if self.radius is not None and not 0 < self.radius <= 100:
            raise ValueError(f"radius must be above 0 and at most 100 pixels, not {self.radius:g}.")
        if self.thresholds not in range(1, 1001):
            raise ValueError(f"thresholds is how many to try, from 1 to 1000, not {self.thresholds}.")
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {self.workers}.")

    @property
    def levels(self) -> np.ndarray:
        """The thresholds themselves, ascending.

        They round as the official code's do: of five, the second is a hair above 1/3 and 85/255 misses it.
        """
        lowest = 1 / (self.thresholds + 1)
        return np.linspace(lowest, 1 - lowest, self.thresholds)

    def score(
        self,
        maps: Sequence[ArrayLike],
        truths: Sequence[ArrayLike],
        names: Sequence[str] | None = None,
        progress: Progress | None = None,
    ) -> Score:
        """Score H×W `maps` in [0, 1] against binary `truths`, each H×W or annotators×H×W."""
        names = [str(index) for index in range(len(maps))] if names is None else names
        if not 0 < len(maps) == len(truths) == len(names):
            raise ValueError(
                f"Got {len(maps)} maps, {len(truths)} truths and {len(names)} names. "
                "Give one of each for every image, and at least one image."
            )

        def load(index: int) -> tuple[np.ndarray, np.ndarray]:
            label = f"Map {names[index]}"
            strengths = as_strengths(maps[index], label)
            return check_pair(strengths, as_boundaries(truths[index], f"Truth {names[index]}"), label)

        return self.score_each(names, load, progress)

    def score_files(
        self, predictions: str | Path, truth: str | Path, progress: Progress | None = None
    ) -> Score:
        """Score a folder of maps, or one map, against the truth of the same names."""
        pairs = pair_files(predictions, truth)
        files = list(pairs.values())

        def load(index: int) -> tuple[np.ndarray, np.ndarray]:
            map_file, truth_file = files[index]
            return check_pair(read_map(map_file), read_truth(truth_file), str(map_file))

        return self.score_each(list(pairs), load, progress)

    def score_each(
        self,
        names: Sequence[str],
        load: Callable[[int], tuple[np.ndarray, np.ndarray]],
        progress: Progress | None = None,
    ) -> Score:
        """`load(index)` gives an image's strengths and its boundaries, which are taken on trust."""

        def score_one(index: int) -> tuple[np.ndarray, bool]:
            strengths, boundaries = load(index)
            counts = self._count(suppress(strengths) if self.nms else strengths, boundaries)
            return counts, is_thin(strengths > 0)

        results = []
        with ThreadPoolExecutor(self.workers or numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
            for result in pool.map(score_one, range(len(names))):
                results.append(result)
                if progress:
                    progress("Scoring", len(results), len(names))
        counts, thin = zip(*results, strict=True)
        return Score(names, self.levels, np.stack(counts), all(thin))

    def _count(self, strengths: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
        """Matched truth, all truth, matched predicted and all predicted, at each threshold."""
        radius = self.radius or self.tolerance * math.hypot(*strengths.shape)
        # In the map's own precision, a float32 0.7 reaches the threshold 0.7.
        levels = self.levels[::-1].astype(strengths.dtype)
        turn = max(1, _MAX_MASK_BYTES // strengths.size)
        counts = np.zeros((len(levels), 4), np.int64)
        counts[:, 1] = np.count_nonzero(boundaries)
        for start in range(0, len(levels), turn):
            rows = counts[start : start + turn]
            pixels, present = thin_at_thresholds(strengths, levels[start : start + turn])
            matched_by_any = np.zeros_like(present)
            for drawn in boundaries:
                matched = match(pixels, present, drawn, radius)
                rows[:, 0] += _count_rows(matched)
                matched_by_any |= matched
            rows[:, 2], rows[:, 3] = _count_rows(matched_by_any), _count_rows(present)
        return counts[::-1]


def _count_rows(mask: np.ndarray) -> np.ndarray:
    """`mask.sum(axis=1)`, several times faster."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int64)

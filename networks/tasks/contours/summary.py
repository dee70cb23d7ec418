"""From counts of matched pixels to ODS, OIS and AP, as the Berkeley benchmark defines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Point(NamedTuple):
    """A point on a precision–recall curve."""

    threshold: float
    recall: float
    precision: float
    f: float


@dataclass(frozen=True, eq=False)
class Score:
    """The benchmark's result.

    `counts` is images×thresholds×4: matched truth, all truth, matched predicted, all predicted.
    `thin_input` says that every map was made of thin lines as it came, and so needed no NMS.
    """

    names: Sequence[str]
    thresholds: np.ndarray
    counts: np.ndarray
    thin_input: bool = False

    @property
    def ods(self) -> float:
        """F at the best threshold shared by all images (optimal dataset scale)."""
        return self.ods_point.f

    @property
    def ois(self) -> float:
        """F of the counts pooled at each image's own best threshold (optimal image scale)."""
        return self.ois_rates[2]

    @property
    def ap(self) -> float:
        """Average precision, over recalls 0, 0.01 … 1. It is zero outside the recalls reached."""
        recall, precision, _ = self.curve
        recall, first = np.unique(recall, return_index=True)
        if len(recall) < 2:
            return 0.0
        return float(np.interp(np.arange(101) / 100, recall, precision[first], left=0, right=0).sum() / 100)

    @property
    def curve(self) -> np.ndarray:
        """Recall, precision and F over all images, 3×thresholds."""
        return _rates(self.counts.sum(axis=0))

    @property
    def ods_point(self) -> Point:
        return self._best(self.counts.sum(axis=0))

    @property
    def ois_rates(self) -> list[float]:
        """The recall, precision and F of OIS."""
        best = _rates(self.counts)[2].argmax(axis=1)
        return _rates(self.counts[np.arange(len(best)), best].sum(axis=0)).tolist()

    @property
    def at_own_threshold(self) -> list[Point]:
        """Each image at the threshold that suits it best."""
        return [self._best(counts) for counts in self.counts]

    @property
    def at_shared_threshold(self) -> list[Point]:
        """Each image at the ODS threshold, which is what a paired test between detectors needs."""
        shared = np.array([self.ods_point.threshold])
        return [self._best_among(shared, counts) for counts in self.counts]

    def _best(self, counts: np.ndarray) -> Point:
        between = np.linspace(self.thresholds[:-1], self.thresholds[1:], 100, axis=1)
        return self._best_among(np.append(self.thresholds[0], between), counts)

    def _best_among(self, thresholds: np.ndarray, counts: np.ndarray) -> Point:
        recall, precision = (np.interp(thresholds, self.thresholds, rate) for rate in _rates(counts)[:2])
        f = f_measure(recall, precision)
        return Point(*(float(values[f.argmax()]) for values in (thresholds, recall, precision, f)))


def f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return _ratio(2 * recall * precision, recall + precision)


def _rates(counts: np.ndarray) -> np.ndarray:
    recall, precision = _ratio(counts[..., 0], counts[..., 1]), _ratio(counts[..., 2], counts[..., 3])
    return np.stack([recall, precision, f_measure(recall, precision)])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, 1, whole)

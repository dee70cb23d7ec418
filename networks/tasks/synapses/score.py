"""Scoring synapses as whole objects (Roncal et al. 2015) and by voxel, and choosing how to detect them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy import ndimage, stats

from networks.progress import Progress
from networks.tasks.contours.maps import as_strengths, check_range
from networks.tasks.contours.summary import f_measure
from networks.tasks.synapses.objects import Detection, Pieces, Runs, filter_pieces
from networks.volumes.reading import Volume, check_same_shape
from networks.volumes.sections import as_ids

OVERLAP = 10  # Voxels that a detection must share with the truth.
THRESHOLDS = np.arange(101) / 100
# With the thresholds, the 76,356 settings of Warrington & Wood 2017.
FILTERS = {
    "min_area": range(0, 151, 25),
    "max_area": range(500, 2001, 300),
    "min_voxels": range(250, 1501, 250),
    "min_sections": range(1, 4),
}

type Box = tuple[slice, slice]  # Rows and columns, through every section.


class Counts(NamedTuple):
    """Each is a number, or an array over settings."""

    hits: np.ndarray
    false: np.ndarray
    missed: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.hits / np.maximum(self.hits + self.false, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / np.maximum(self.hits + self.missed, 1)

    @property
    def f1(self) -> np.ndarray:
        return f_measure(self.recall, self.precision)

    def interval(self) -> tuple[float, float]:
        """95% for F1, from Wilson's interval on the share of hits among all three, taken as independent."""
        low, high = stats.binomtest(int(self.hits), max(int(sum(self)), 1)).proportion_ci(method="wilson")
        return 2 * low / (1 + low), 2 * high / (1 + high)

    def summary(self) -> dict[str, float]:
        rates = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return {name: np.asarray(value).item() for name, value in (self._asdict() | rates).items()}


def load_truth(labels: Volume) -> np.ndarray:
    mask = labels.load(lambda section: as_ids(section) > 0)
    if not 0 < mask.mean() < 0.5:
        raise ValueError(f"{labels.path} marks {mask.mean():.0%} of its voxels as synapse. Check the truth.")
    return mask


def centred_in(bounds: ArrayLike, synapses: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which synapses are centred within ((top, bottom), (left, right))."""
    (top, bottom), (left, right) = np.asarray(bounds)
    rows, columns = synapses["row"], synapses["column"]
    return (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)


def scores(synapses: Counts, voxels: Counts) -> dict[str, Any]:
    return {"synapses": synapses.summary() | {"f1_interval": synapses.interval()}, "voxels": voxels.summary()}


@dataclass
class Scorer:
    """Probabilities against a mask of the truth, both sections×rows×columns.

    With a `box`, only the voxels in it count, and the synapses and false detections centred in it.
    """

    probabilities: np.ndarray
    truth: np.ndarray
    box: Box = (slice(None), slice(None))

    def __post_init__(self) -> None:
        spans = (span.indices(side)[:2] for span, side in zip(self.box, self.truth.shape[1:], strict=True))
        self._bounds = np.array(list(spans), float)
        self._pieces = Pieces(Runs.above(self.truth, True))
        self._synapses = self._pieces.objects(Detection())
        centres = self._pieces.describe(self._synapses)
        self._counted = centred_in(self._bounds, centres)

    @classmethod
    def of(cls, predictions: Volume, truth: Volume) -> "Scorer":
        check_same_shape(predictions, truth)
        strengths = predictions.load(
            lambda each: as_strengths(each, str(predictions.path)).astype(np.float32)
        )
        return cls(check_range(strengths, predictions.path), load_truth(truth))

    def shares_tissue(self, other: "Scorer") -> bool:
        """Whether a section with synapses has the same truth in both."""
        mine, theirs = ({hash(each.tobytes()) for each in one.truth if each.any()} for one in (self, other))
        return bool(mine & theirs)

    def scores(self, detection: Detection) -> dict[str, Any]:
        whole, voxels = self.objects(detection), self.voxels(detection.voxel_threshold)
        return scores(whole, voxels) | {"detection": detection.model_dump()}

    def objects(self, detection: Detection) -> Counts:
        return Counts(*self._counts(detection.threshold, detection.filters(len(self.truth))[None])[0])

    def voxels(self, thresholds: np.ndarray | float) -> Counts:
        levels = np.atleast_1d(thresholds).astype(np.float32)
        counts = np.zeros(2 * (len(levels) + 1), int)
        for section, truth in zip(self.probabilities, self.truth, strict=True):
            passed = np.searchsorted(levels, section[self.box], side="right")
            counts += np.bincount((2 * passed + truth[self.box]).ravel(), minlength=len(counts))
        false, hits = counts.reshape(-1, 2)[:0:-1].cumsum(0)[::-1].T.reshape(2, *np.shape(thresholds))
        return Counts(hits, false, counts[1::2].sum() - hits)

    def curve(self, detection: Detection) -> Counts:
        """At each of `THRESHOLDS`, with these filters."""
        return Counts(
            *np.transpose(
                [self._counts(each, detection.filters(len(self.truth))[None])[0] for each in THRESHOLDS]
            )
        )

    def sweep(self, progress: Progress | None = None) -> Counts:
        """At every setting: `THRESHOLDS`, then an axis for each of `FILTERS`."""
        filters, counts = np.array(list(product(*FILTERS.values()))), []
        for threshold in THRESHOLDS:
            counts.append(self._counts(threshold, filters))
            if progress:
                progress("Sweeping settings", len(counts), len(THRESHOLDS))
        return Counts(
            *np.moveaxis(np.array(counts), -1, 0).reshape(3, len(THRESHOLDS), *map(len, FILTERS.values()))
        )

    def choose(self, sweep: Counts) -> Detection:
        """The setting with the best F1 among its neighbours: with few synapses, a lone peak is luck."""
        smooth = ndimage.uniform_filter(sweep.f1, (9, 3, 3, 3, 1), mode="nearest")
        threshold, *indices = np.unravel_index(smooth.argmax(), smooth.shape)
        filters = {
            name: values[index] for (name, values), index in zip(FILTERS.items(), indices, strict=True)
        }
        voxel_threshold = THRESHOLDS[self.voxels(THRESHOLDS).f1.argmax()]
        return Detection(threshold=float(THRESHOLDS[threshold]), voxel_threshold=voxel_threshold, **filters)

    def _counts(self, threshold: float, filters: np.ndarray) -> np.ndarray:
        found, true = Pieces(Runs.above(self.probabilities, float(threshold))), self._pieces
        theirs, mine = true.runs.meet(found.runs)
        stop = np.minimum(true.runs.stop[theirs], found.runs.stop[mine])
        shared = stop - np.maximum(true.runs.start[theirs], found.runs.start[mine])
        pairs, pair = np.unique(
            [self._synapses[true.of_run[theirs]], found.of_run[mine]], axis=1, return_inverse=True
        )
        overlaps = np.column_stack([*pairs, np.bincount(pair.ravel(), shared)]).astype(int)
        return np.array(
            [
                _match(objects, found.sums, overlaps, self._counted, self._bounds)
                for objects in (filter_pieces(found.sums, found.faces, found.edges, each) for each in filters)
            ]
        )


@njit(nogil=True, cache=True)
def _match(
    objects: np.ndarray, sums: np.ndarray, overlaps: np.ndarray, counted: np.ndarray, bounds: np.ndarray
) -> tuple[int, int, int]:
    """`overlaps` has rows of true synapse, piece and shared voxels, in the order of the synapses."""
    used, on_truth = np.zeros(len(objects), np.bool_), np.zeros(len(objects))
    hits, first = 0, 0
    while first < len(overlaps):
        last, covered = first, 0
        while last < len(overlaps) and overlaps[last, 0] == overlaps[first, 0]:
            detection, shared = objects[overlaps[last, 1]], overlaps[last, 2]
            if detection >= 0:
                on_truth[detection] += shared
                covered += shared * (not used[detection])
            last += 1
        if covered >= OVERLAP:
            hits += counted[overlaps[first, 0]]
            for row in range(first, last):
                if objects[overlaps[row, 1]] >= 0:
                    used[objects[overlaps[row, 1]]] = True
        first = last
    whole, false = np.zeros((len(objects), 4)), 0
    for piece in range(len(objects)):
        for column in range(4 if objects[piece] >= 0 else 0):
            whole[objects[piece], column] += sums[piece, column]
    for detection in range(len(objects)):
        if whole[detection, 0] and on_truth[detection] < OVERLAP:
            y, x = whole[detection, 2] / whole[detection, 0], whole[detection, 3] / whole[detection, 0]
            false += bounds[0, 0] <= y < bounds[0, 1] and bounds[1, 0] <= x < bounds[1, 1]
    return hits, false, int(np.count_nonzero(counted)) - hits

"""From voxels to whole synapses, through the size filters of Roncal et al. 2015.

Voxels are held as runs along rows, and joined into pieces within a section once for each threshold.
Filters then work on the small graph of pieces.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from pydantic import Field, NonNegativeInt, PositiveInt

from networks.settings import Settings

NO_LIMIT = 2**62


class Detection(Settings):
    """How probabilities become synapses. The defaults filter nothing."""

    threshold: float = Field(default=0.5, ge=0, le=1)
    min_area: NonNegativeInt = 0  # Of a piece in one section, in pixels.
    max_area: PositiveInt | None = None
    min_voxels: NonNegativeInt = 0
    min_sections: PositiveInt = 1
    voxel_threshold: float = Field(default=0.5, ge=0, le=1)  # For the score by voxels, which has no filters.

    def filters(self, depth: int) -> np.ndarray:
        """For a volume of `depth` sections, in which no synapse can span more."""
        return np.array(
            [self.min_area, self.max_area or NO_LIMIT, self.min_voxels, min(self.min_sections, depth)]
        )


@dataclass(frozen=True)
class Runs:
    """Half-open ranges of index in a volume that has one spare row and column, so that none wraps round."""

    start: np.ndarray
    stop: np.ndarray
    total: np.ndarray  # Of the values in each.
    row: int
    section: int
    depth: int

    @classmethod
    def above(cls, sections: Iterable[np.ndarray], threshold: float) -> "Runs":
        parts = []
        for z, values in enumerate(sections):
            mask = np.zeros((values.shape[0] + 1, values.shape[1] + 1), bool)
            np.greater_equal(values, threshold, out=mask[:-1, :-1])
            start, stop = np.flatnonzero(np.diff(mask.ravel(), prepend=False)).reshape(-1, 2).T
            sums = np.append(0, values[mask[:-1, :-1]].cumsum(dtype=float))[
                np.append(0, (stop - start).cumsum())
            ]
            parts.append((start + z * mask.size, stop + z * mask.size, np.diff(sums)))
        start, stop, total = map(np.concatenate, zip(*parts, strict=True))
        return cls(start, stop, total, mask.shape[1], mask.size, len(parts))

    def meet(self, other: "Runs", shift: int = 0, reach: int = 0) -> np.ndarray:
        """2×N: the pairs that overlap once these are moved by `shift` and lengthened both ways by `reach`."""
        first = np.searchsorted(other.stop, self.start + shift - reach, side="right")
        counts = np.searchsorted(other.start, self.stop + shift + reach) - first
        mine = np.repeat(np.arange(len(first)), counts)
        return np.stack([mine, np.arange(len(mine)) + (first - counts.cumsum() + counts)[mine]])


def find_synapses(probabilities: Iterable[np.ndarray], detection: Detection) -> dict[str, np.ndarray]:
    """Columns of a table: each synapse's centre, size and confidence. Sections are read one at a time."""
    pieces = Pieces(Runs.above(probabilities, detection.threshold))
    return pieces.describe(pieces.objects(detection))


class Pieces:
    """The 4-connected regions of each section, and which of them touch."""

    def __init__(self, runs: Runs) -> None:
        self.runs, length = runs, runs.stop - runs.start
        self.of_run = _components(np.ones(len(length), bool), runs.meet(runs, runs.row))
        z, rest = np.divmod(runs.start, runs.section)
        y, x = np.divmod(rest, runs.row)
        columns = (length, z * length, y * length, (x + (length - 1) / 2) * length, runs.total)
        # For each piece: its area, and its sums of z, y, x and value.
        self.sums = np.stack([np.bincount(self.of_run, each) for each in columns], axis=1).astype(float)

    @cached_property
    def faces(self) -> np.ndarray:
        """Pairs that are 6-connected."""
        return self._links((self.runs.section, 0))

    @cached_property
    def edges(self) -> np.ndarray:
        """Pairs that are 18-connected."""
        row, section = self.runs.row, self.runs.section
        return self._links((row, 1), (section, 1), (section - row, 0), (section + row, 0))

    def objects(self, detection: Detection) -> np.ndarray:
        """The number of the synapse that each piece belongs to, or −1 if it is filtered out."""
        return filter_pieces(self.sums, self.faces, self.edges, detection.filters(self.runs.depth))

    def describe(self, objects: np.ndarray) -> dict[str, np.ndarray]:
        """Each synapse's centre, size and mean value."""
        kept = objects >= 0
        voxels, z, y, x, total = (np.bincount(objects[kept], each) for each in self.sums[kept].T)
        sections = np.bincount(
            np.unique([objects, self.sums[:, 1] // self.sums[:, 0]], axis=1)[0].astype(int) + 1
        )
        centre = {"section": z / voxels, "row": y / voxels, "column": x / voxels}
        return centre | {"voxels": voxels.astype(int), "sections": sections[1:], "confidence": total / voxels}

    def _links(self, *moves: tuple[int, int]) -> np.ndarray:
        one, other = self.of_run[np.hstack([self.runs.meet(self.runs, *move) for move in moves])]
        count = max(len(self.sums), 1)
        return np.stack(np.divmod(np.unique((one * count + other)[one != other]), count))


@njit(nogil=True, cache=True)
def filter_pieces(sums: np.ndarray, faces: np.ndarray, edges: np.ndarray, filters: np.ndarray) -> np.ndarray:
    min_area, max_area, min_voxels, min_sections = filters
    count = len(sums)
    keep = np.empty(count, np.bool_)
    for piece in range(count):
        keep[piece] = min_area <= sums[piece, 0] <= max_area
    owner = _components(keep, faces)
    voxels, first, last = np.zeros(count), np.zeros(count), np.zeros(count)
    for piece in range(count):  # Pieces are in the order of their sections.
        if keep[piece]:
            last[owner[piece]] = sums[piece, 1] / sums[piece, 0]
            if voxels[owner[piece]] == 0:
                first[owner[piece]] = last[owner[piece]]
            voxels[owner[piece]] += sums[piece, 0]
    for piece in range(count):
        whole = owner[piece]
        keep[piece] &= voxels[whole] >= min_voxels and last[whole] - first[whole] + 1 >= min_sections
    return _components(keep, edges)


@njit(nogil=True, cache=True)
def _components(keep: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Number the connected sets of kept nodes, in order of their first node. The others get −1."""
    parent = np.arange(len(keep))
    for link in range(links.shape[1]):
        one, other = links[0, link], links[1, link]
        if keep[one] and keep[other]:
            while parent[one] != one:
                parent[one] = parent[parent[one]]
                one = parent[one]
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            parent[max(one, other)] = min(one, other)
    labels, count = np.full(len(keep), -1), 0
    for node in range(len(keep)):
        if keep[node] and parent[node] == node:
            labels[node], count = count, count + 1
        elif keep[node]:
            labels[node] = labels[parent[node]]
    return labels

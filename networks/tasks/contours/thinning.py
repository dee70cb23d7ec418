"""Thinning to lines one pixel wide, as MATLAB's `bwmorph(map, "thin", Inf)` (Guo & Hall 1989)."""

import numpy as np
from numba import njit

# The neighbours x1 (east) anticlockwise to x8, as (row, column). A pixel's code has a bit for each.
_NEIGHBOURS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


def _removal_table() -> np.ndarray:
    """For each code, bit 0 says that the first half-step removes the pixel, and bit 1 the second."""
    x = {k: np.arange(256) >> (k - 1) % 8 & 1 == 1 for k in range(1, 10)}
    crossings = sum(~x[2 * k - 1] & (x[2 * k] | x[2 * k + 1]) for k in range(1, 5))
    pairs = np.min([sum(x[k] | x[k + 1] for k in range(first, 9, 2)) for first in (1, 2)], axis=0)
    removable = (crossings == 1) & (pairs >= 2) & (pairs <= 3)
    first_half = removable & ~(x[1] & (x[2] | x[3] | ~x[8]))
    second_half = removable & ~(x[5] & (x[6] | x[7] | ~x[4]))
    return (first_half + 2 * second_half).astype(np.uint8)


_REMOVES = _removal_table()
_OFF, _ON, _QUEUED = 0, 1, 2


def thin(binary: np.ndarray) -> np.ndarray:
    """Thin one H×W binary map."""
    pixels, present = thin_at_thresholds(np.asarray(binary, bool), np.array([True]))
    lines = np.zeros(np.shape(binary), bool)
    lines[tuple(pixels[present[0]].T)] = True
    return lines


def thin_at_thresholds(strengths: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin `strengths >= threshold` afresh for each of the descending `thresholds`.

    Returns the (row, column) of the N pixels that survive at any threshold, and a thresholds×N mask of
    those that survive at each.
    """
    rows, columns = np.divmod(np.flatnonzero(strengths >= thresholds[-1]), strengths.shape[1])
    first_on = np.searchsorted(-thresholds.astype(float), -strengths[rows, columns].astype(float))
    order = np.argsort(first_on.astype(np.min_scalar_type(len(thresholds))), kind="stable")
    pixels = np.column_stack([rows, columns])[order]
    stride = np.array([strengths.shape[1] + 2, 1])  # A margin of one pixel spares all tests of bounds.
    present = np.zeros((len(thresholds), len(pixels)), bool)
    _thin(
        (pixels + 1) @ stride,
        np.bincount(first_on, minlength=len(thresholds)).cumsum(),
        _NEIGHBOURS @ stride,
        np.zeros((3, (strengths.shape[0] + 2) * stride[0]), np.uint8),
        np.empty((2, len(pixels)), np.int64),
        present,
    )
    survives = present.any(axis=0)
    return pixels[survives], present.compress(survives, axis=1)


@njit(nogil=True, cache=True)
def _thin(
    places: np.ndarray,
    counts: np.ndarray,
    steps: np.ndarray,
    planes: np.ndarray,
    lists: np.ndarray,
    present: np.ndarray,
) -> None:
    """Fill row t of `present` by thinning the first `counts[t]` of `places`.

    Only pixels that one of the half-steps would remove are queued, so the work follows the eroding front.
    The caller allocates the scratch space (`planes`, `lists`), which halves the time to compile.
    """
    unthinned_code, code, state = planes[0], planes[1], planes[2]
    queue, removed = lists[0], lists[1]
    on = 0
    for level in range(len(counts)):
        for index in range(on, counts[level]):
            for k in range(8):
                unthinned_code[places[index] - steps[k]] |= 1 << k
        on = counts[level]

        queued = 0
        for index in range(on):
            place = places[index]
            code[place] = unthinned_code[place]
            removable = _REMOVES[code[place]] != 0
            state[place] = _ON + removable
            queue[queued] = place
            queued += removable

        half = 1
        while queued:
            kept = gone = 0
            for index in range(queued):
                place = queue[index]
                if _REMOVES[code[place]] & half:
                    state[place] = _OFF
                    removed[gone] = place
                    gone += 1
                elif _REMOVES[code[place]]:
                    queue[kept] = place
                    kept += 1
                else:
                    state[place] = _ON
            for index in range(gone):
                for k in range(8):
                    place = removed[index] - steps[k]
                    code[place] &= ~(1 << k)
                    if state[place] == _ON and _REMOVES[code[place]]:
                        state[place] = _QUEUED
                        queue[kept] = place
                        kept += 1
            queued, half = kept, 3 - half

        for index in range(on):
            present[level, index] = state[places[index]] != _OFF

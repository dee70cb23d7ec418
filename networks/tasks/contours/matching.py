"""Exact one-to-one matching of predicted pixels to true ones, carried from threshold to threshold.

A pair costs its distance and an unmatched pixel 100 radii (Martin, Fowlkes & Malik 2004), so the cheapest
assignment is the heaviest matching when a pair weighs 200 radii less its distance. A matching is the heaviest
if each pixel has a dual ≥ 0 such that a link weighs at most its two duals, a matched link exactly that, and
an unmatched pixel's dual is 0. Few pixels change between thresholds, and each breaks only the last
condition, at one pixel, which one shortest-path search repairs.
"""

import numpy as np
from numba import njit

UNMATCHED_COST = 100  # In radii.
_UNITS_PER_RADIUS = 2**32  # Whole-number weights keep rounding errors out of the duals.
_NONE = -1
_FAR = 2**62


def match(pixels: np.ndarray, present: np.ndarray, truth: np.ndarray, radius: float) -> np.ndarray:
    """Match each row of `present`, a mask over `pixels`, to the H×W boundary map `truth`.

    `pixels` is N×2, as (row, column). Returns a mask like `present`, of the pixels that have a partner
    at most `radius` pixels away. It is fastest when neighbouring rows are alike.
    """
    starts, targets, weights = _links(pixels, truth, radius)
    nodes = len(starts) - 1
    matched = np.zeros(present.shape, bool)
    _match(
        np.ascontiguousarray(present),
        np.flatnonzero(np.diff(starts[: len(pixels) + 1])),
        starts,
        targets,
        weights,
        np.arange(nodes) >= len(pixels),
        np.full(nodes, _NONE),
        np.zeros(nodes, np.int64),
        np.full(nodes, _FAR),
        np.empty((3, nodes), np.int64),
        matched,
    )
    return matched


def _links(pixels: np.ndarray, truth: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The graph as compressed rows, nearest link first. Its nodes are `pixels` and then the true pixels."""
    reach = int(radius)
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    lengths = np.sqrt((offsets**2).sum(axis=1))
    within = np.argsort(lengths, kind="stable")[: np.count_nonzero(lengths <= radius)]
    gains = np.rint((2 * UNMATCHED_COST - lengths[within] / radius) * _UNITS_PER_RADIUS).astype(np.int64)

    padded = np.pad(truth, reach)
    stride = np.array([padded.shape[1], 1])
    node_at = np.full(padded.size, _NONE, np.int32)
    node_at[(pixels + reach) @ stride] = np.arange(len(pixels))
    places = np.flatnonzero(padded)
    search = (node_at, places, offsets[within] @ stride, gains)

    degrees = np.zeros(len(pixels) + len(places), np.int64)
    _link(*search, degrees, np.empty(0, np.int32), np.empty(0, np.int64))
    starts = np.concatenate([[0], degrees.cumsum()])
    targets, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64)
    _link(*search, starts[:-1].copy(), targets, weights)
    return starts, targets, weights


@njit(nogil=True, cache=True)
def _link(
    node_at: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    gains: np.ndarray,
    cursor: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write each link at the cursors of both its nodes. With empty `targets`, this only counts them."""
    for k in range(len(steps)):
        for index in range(len(places)):
            predicted, true = node_at[places[index] + steps[k]], len(cursor) - len(places) + index
            if predicted != _NONE:
                if len(targets):
                    targets[cursor[predicted]], weights[cursor[predicted]] = true, gains[k]
                    targets[cursor[true]], weights[cursor[true]] = predicted, gains[k]
                cursor[predicted] += 1
                cursor[true] += 1


@njit(nogil=True, cache=True)
def _match(
    present: np.ndarray,
    linked: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    mate: np.ndarray,
    dual: np.ndarray,
    distance: np.ndarray,
    lists: np.ndarray,
    matched: np.ndarray,
) -> None:
    freed, reached, parent = lists[0], lists[1], lists[2]
    for level in range(len(present)):
        count = 0
        for node in linked:
            if active[node] and not present[level, node]:
                active[node] = False
                if mate[node] != _NONE:
                    freed[count] = mate[node]
                    count += 1
                    mate[mate[node]] = _NONE
                    mate[node] = _NONE
        # New pixels go first: thinning often only shifts a line, and they take the partners just freed.
        for node in linked:
            if present[level, node] and not active[node]:
                active[node] = True
                dual[node] = 0
                for link in range(starts[node], starts[node + 1]):
                    if weights[link] - dual[targets[link]] > dual[node]:
                        dual[node] = weights[link] - dual[targets[link]]
                _repair(node, starts, targets, weights, active, mate, dual, distance, reached, parent)
        for index in range(count):
            if mate[freed[index]] == _NONE:
                _repair(freed[index], starts, targets, weights, active, mate, dual, distance, reached, parent)
        for node in linked:
            matched[level, node] = mate[node] != _NONE


@njit(nogil=True, cache=True)
def _repair(
    root: int,
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    mate: np.ndarray,
    dual: np.ndarray,
    distance: np.ndarray,
    reached: np.ndarray,
    parent: np.ndarray,
) -> None:
    """Match the unmatched `root`, or bring its dual to zero, by Dijkstra's search over the links' slack.

    The shortest alternating path ends on the far side, at an unmatched node or at one whose partner's dual
    runs out. Contours keep the frontier, `reached[settled:count]`, so short that a scan beats a heap.
    """
    shortest, end = dual[root], _NONE
    node, travelled = root, 0
    settled = count = 0
    while travelled < shortest:
        base = travelled + dual[node]
        for link in range(starts[node], starts[node + 1]):
            if base - weights[link] >= shortest:
                break
            other = targets[link]
            length = base + dual[other] - weights[link]
            if length < shortest and length < distance[other] and active[other]:
                if distance[other] == _FAR:
                    reached[count] = other
                    count += 1
                distance[other], parent[other] = length, node
                if mate[other] != _NONE:
                    length += dual[mate[other]]
                if length < shortest:
                    shortest, end = length, other
        nearest, travelled = settled, _FAR
        for index in range(settled, count):
            if distance[reached[index]] < travelled:
                nearest, travelled = index, distance[reached[index]]
        if travelled < shortest:
            reached[settled], reached[nearest] = reached[nearest], reached[settled]
            node = mate[reached[settled]]
            settled += 1

    dual[root] -= shortest
    for index in range(settled):
        other = reached[index]
        dual[other] += shortest - distance[other]
        dual[mate[other]] -= shortest - distance[other]
    for index in range(count):
        distance[reached[index]] = _FAR

    if end != _NONE and mate[end] != _NONE:
        mate[mate[end]] = _NONE
    while end != _NONE:
        node = parent[end]
        following = mate[node]
        mate[node], mate[end] = end, node
        end = following

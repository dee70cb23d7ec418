"""Cutting labelled tissue into blocks that hold about as many synapses each."""

import math

import numpy as np

from networks.tasks.synapses.objects import Detection, Pieces, Runs
from networks.tasks.synapses.score import Box, centred_in


def cut_blocks(truth: np.ndarray, count: int) -> list[tuple[Box, np.ndarray]]:
    """Boxes that tile a section, each with a mask of itself and of the synapses centred in it."""
    pieces = Pieces(Runs.above(truth, True))
    synapses = pieces.objects(Detection())
    described = pieces.describe(synapses)
    centres = np.stack([described["row"], described["column"]], axis=1)
    if len(centres) < count:
        raise ValueError(f"The volume has {len(centres)} synapses, too few to cut into {count} blocks.")
    blocks, runs = [], pieces.runs
    for box in _halve((slice(0, truth.shape[1]), slice(0, truth.shape[2])), centres, count):
        mask = np.zeros((truth.shape[1] + 1, runs.row), bool)
        mask[box] = True
        own = _inside(centres, box)[synapses[pieces.of_run]]
        for start, stop in zip(runs.start[own] % runs.section, runs.stop[own] % runs.section, strict=True):
            mask.ravel()[start:stop] = True
        blocks.append((box, mask[:-1, :-1]))
    return blocks


def _inside(centres: np.ndarray, box: Box) -> np.ndarray:
    return centred_in(
        [(span.start, span.stop) for span in box], {"row": centres[:, 0], "column": centres[:, 1]}
    )


def _halve(box: Box, centres: np.ndarray, count: int) -> list[Box]:
    if count == 1:
        return [box]
    within = centres[_inside(centres, box)]
    if len(within) < count:
        raise ValueError("The synapses lie too much above one another to cut into blocks. Ask for fewer.")
    axis = int(np.ptp(within, axis=0).argmax())
    ordered, before = np.sort(within[:, axis]), len(within) * (count // 2) // count
    cut = math.ceil(ordered[before - 1 : before + 1].mean())
    halves = (slice(box[axis].start, cut), slice(cut, box[axis].stop))
    first, second = ((half, box[1]) if axis == 0 else (box[0], half) for half in halves)
    return _halve(first, centres, count // 2) + _halve(second, centres, count - count // 2)

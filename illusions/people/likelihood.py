"""The psychometric function, and its fit to many sets of counts at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Array = NDArray[np.float64]

LAPSE_RANGE = (1e-4, 0.3)
LAPSE_PRIOR = 9
"""The lapse rate has a Beta(1, 1 + 9) prior: a few dozen trials cannot tell lapses from a shallow slope."""


def p_clockwise(orientation: Any, psv: Any, threshold: Any, lapse: Any) -> Any:
    """A cumulative Gaussian, with guesses on a proportion `lapse` of trials."""
    return lapse / 2 + (1 - lapse) * ndtr((orientation - psv) / threshold)


def smallest_threshold(levels: Array) -> float:
    """Any steeper function is a step between two levels, and fits the same."""
    return float(np.median(np.diff(levels))) / 4


def maximise(levels: Array, clockwise: Array, trials: Array) -> Array:
    """Return psv, threshold and lapse for each row of counts in `clockwise`, shaped 3 × rows.

    The best point of a grid finds the right peak, and Fisher scoring within bounds climbs it.
    """
    span = np.ptp(levels)
    lower = np.array([levels[0] - span, np.log(smallest_threshold(levels)), LAPSE_RANGE[0]])
    upper = np.array([levels[-1] + span, np.log(2 * span), LAPSE_RANGE[1]])
    other = trials - clockwise

    psvs = np.interp(np.linspace(0, len(levels) - 1, 33), np.arange(len(levels)), levels)
    axes = np.meshgrid(psvs, np.linspace(lower[1], upper[1], 12), [0.002, 0.04, 0.12])
    grid = np.reshape(axes, (3, -1)).T
    log_cw, log_ccw, log_prior = _log_terms(levels, grid)
    scores = clockwise @ log_cw.T + other @ log_ccw.T + log_prior
    theta, best = grid[scores.argmax(1)], scores.max(1)

    rate = np.ones(len(theta))
    active = np.arange(len(theta))
    for _ in range(200):
        step = _scoring_step(levels, clockwise[active], trials, theta[active], lower, upper)
        proposal = (theta[active] + rate[active, None] * step).clip(lower, upper)
        log_cw, log_ccw, log_prior = _log_terms(levels, proposal)
        score = (clockwise[active] * log_cw + other[active] * log_ccw).sum(1) + log_prior
        gain = score - best[active]
        better = gain > 0
        theta[active[better]], best[active[better]] = proposal[better], score[better]
        rate[active] = np.where(better, np.minimum(2 * rate[active], 1), rate[active] / 4)
        active = active[np.abs(gain) > 1e-7]
        if not active.size:
            break
    return np.array([theta[:, 0], np.exp(theta[:, 1]), theta[:, 2]])


def _log_terms(levels: Array, theta: Array) -> tuple[Array, Array, Array]:
    """Log probabilities of each answer, and the log prior, for rows of psv, log threshold and lapse."""
    psv, log_threshold, lapse = theta.T[..., None]
    p = p_clockwise(levels, psv, np.exp(log_threshold), lapse)
    return np.log(p), np.log1p(-p), LAPSE_PRIOR * np.log1p(-theta[:, 2])


def _scoring_step(
    levels: Array, clockwise: Array, trials: Array, theta: Array, lower: Array, upper: Array
) -> Array:
    psv, log_threshold, lapse = theta.T[..., None]
    threshold = np.exp(log_threshold)
    z = (levels - psv) / threshold
    p = p_clockwise(levels, psv, threshold, lapse)
    density = (1 - lapse) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    jacobian = np.stack([-density / threshold, -density * z, (0.5 - p) / (1 - lapse)], axis=1)
    weighted = jacobian / (p * (1 - p))[:, None]
    gradient = np.einsum("spl,sl->sp", weighted, clockwise - trials * p)
    gradient[:, 2] -= LAPSE_PRIOR / (1 - theta[:, 2])
    information = (weighted * trials) @ jacobian.transpose(0, 2, 1)

    # A parameter pressed against its bound stays there while the others move.
    free = ~((theta <= lower) & (gradient < 0) | (theta >= upper) & (gradient > 0))
    information = information * free[:, None] * free[..., None] + 1e-6 * np.eye(3)
    return np.linalg.solve(information, (gradient * free)[..., None])[..., 0]

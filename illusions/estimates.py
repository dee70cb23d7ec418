"""Means with t intervals, from repeated measures or from a polynomial fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit  # Student's t. Importing scipy.stats would take a second.


@dataclass(frozen=True)
class Estimate:
    """Arrays of the same shape."""

    mean: np.ndarray
    error: np.ndarray  # The standard error.
    df: np.ndarray

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        half = stdtrit(self.df, (1 + level) / 2) * self.error
        return self.mean - half, self.mean + half


def with_refits(means: np.ndarray, variance: np.ndarray, df: ArrayLike) -> Estimate:
    """Pool `means`, one row a decoder refit, whose average has this `variance` from sampling stimuli.

    Refits are folds that share most of their gratings, so their variance shrinks only as Nadeau & Bengio
    (2003) allow.
    """
    among = means.var(0, ddof=1) * (1 / len(means) + 1 / (len(means) - 1))
    total = variance + among
    weighted = variance**2 / df + among**2 / (len(means) - 1)
    return Estimate(means.mean(0), np.sqrt(total), _pooled_df(total, weighted))


def _pooled_df(variance: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """Of a sum of variances, given the sum of each one's square over its own df (Satterthwaite 1946)."""
    return np.divide(variance**2, weighted, out=np.ones_like(variance), where=weighted > 0)


def over_centres(bias: np.ndarray, trend: np.ndarray | None, weights: np.ndarray) -> Estimate:
    """`weights` @ each condition's mean, from refits × conditions × centres. No centre is in two conditions.

    `trend` is a covariate of each, less its mean in the population. Centres are spread evenly along it, so
    what is linear in it is no sampling error, and the mean is the line's intercept.
    """
    design = np.stack([np.ones(bias.shape[1:]), *([] if trend is None else [trend])], axis=-1)
    solver, df = np.linalg.pinv(design), design.shape[1] - design.shape[2]
    fits = solver @ bias[..., None]
    residuals = bias.mean(0) - (design @ fits.mean(0))[..., 0]
    shares = weights**2 * (residuals**2).sum(1) / df * (solver[:, 0] ** 2).sum(1)
    variance = shares.sum(1)
    return with_refits(fits[..., 0, 0] @ weights.T, variance, _pooled_df(variance, (shares**2).sum(1) / df))


def over_observers(bias: np.ndarray) -> Estimate:
    """From observers × conditions, leaving out what is NaN. With one observer there is only a mean."""
    count = np.isfinite(bias).sum(0)
    mean = np.nansum(bias, 0) / np.where(count > 0, count, np.nan)
    df = np.where(count > 1, count - 1, np.nan)
    return Estimate(mean, np.sqrt(np.nansum((bias - mean) ** 2, 0) / df / count), df)


def from_polynomial(delta: np.ndarray, bias: np.ndarray, at: ArrayLike, weights: np.ndarray) -> Estimate:
    """Fit refits × stimuli with a fourth-order polynomial in `delta`, and give `weights @ fit(at)`.

    The covariance is HC3 (MacKinnon & White 1985), since the scatter changes with Δ.
    """
    design, grid = (np.polynomial.legendre.legvander(np.divide(each, 45) - 1, 4) for each in (delta, at))
    solver = np.linalg.pinv(design)
    leverage = (design * solver.T).sum(1)
    residuals = bias.mean(0) - design @ (solver @ bias.mean(0))
    influence = weights @ grid @ solver
    return with_refits(bias @ influence.T, influence**2 @ (residuals / (1 - leverage)) ** 2, len(delta) - 5)


def t_test(differences: np.ndarray) -> dict[str, float]:
    """Two-sided, of a mean against zero, with its 95% interval and Cohen's d. NaN without any spread."""
    estimate = over_observers(differences[:, None])
    mean, error, df, low, high = (float(each[0]) for each in (*vars(estimate).values(), *estimate.interval()))
    t = mean / error if error > 0 else np.nan
    test = {"t": t, "df": len(differences) - 1, "p": float(2 * stdtr(df, -abs(t)))}
    return test | {"mean": mean, "low": low, "high": high, "cohens_d": t / max(len(differences), 1) ** 0.5}

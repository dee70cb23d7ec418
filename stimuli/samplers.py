"""The random stimuli of Linsley et al. 2020, Appendix C. Every parameter is uniform and independent.

A longer sample begins with the shorter one, and the two samplers share no draws at the same seed.
"""

import numpy as np

from stimuli.gratings import Grating

RADII = (80, 240)
WAVELENGTHS = (30, 90)

_SINGLE = {"radius": RADII, "wavelength": WAVELENGTHS, "orientation": (-90, 90), "phase": (0, 360)}
_SURROUND = {"delta": (-90, 90), "surround_phase": (0, 360)}


def sample_train(count: int, seed: int) -> list[Grating]:
    """Draw single gratings, on which a decoder learns orientation."""
    return _sample(_SINGLE, count, seed, stream=0)


def sample_test(count: int, seed: int) -> list[Grating]:
    """Draw centre–surround gratings, each region with its own phase."""
    return _sample(_SINGLE | _SURROUND, count, seed, stream=1)


def _sample(ranges: dict[str, tuple[int, int]], count: int, seed: int, stream: int) -> list[Grating]:
    if count < 0 or seed < 0:
        raise ValueError(f"count and seed must be 0 or more, not {count} and {seed}.")
    low, high = np.transpose(list(ranges.values()))
    draws = np.random.default_rng([seed, stream]).uniform(low, high, (count, len(ranges)))
    return [Grating(**dict(zip(ranges, row, strict=True))) for row in draws.tolist()]

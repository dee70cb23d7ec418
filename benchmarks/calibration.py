"""How often the tilt experiment's intervals cover a known bias: python -m benchmarks.calibration

A simulated observer reports each centre's orientation as a noisy population code. Its bias varies from
centre to centre, at random and along a curve in the radius. The code goes through the real design,
decoders, intervals and verdicts.
"""

import os
import tempfile

import numpy as np

from decoders.readouts import READOUTS, fit_decoder
from illusions.designs import DELTAS, Paired
from illusions.verdicts import judge
from stimuli.gratings import Grating
from stimuli.samplers import RADII

RUNS = 200


def simulated_run(design: Paired, peak: float, readout: str) -> tuple[np.ndarray, str]:
    """Whether the interval at each Δ covers the truth, `peak`·sin 2Δ, and the verdict."""
    rng = np.random.default_rng([design.seed, 99])
    sizes = {grating.radius: np.interp(grating.radius, RADII, (-1, 1)) for grating in design.tests}
    own_peak = {radius: rng.normal(peak - 2 * x + x**2 - 1 / 3, 1.0) for radius, x in sizes.items()}

    def code(gratings: list[Grating]) -> np.ndarray:
        push = [own_peak[g.radius] * np.sin(np.radians(2 * g.delta)) if g.delta else 0 for g in gratings]
        seen = rng.normal([grating.orientation for grating in gratings], 1.0) - push
        tuning = np.exp(np.cos(2 * np.radians(seen[:, None] - np.arange(0, 180, 22.5))))
        return rng.normal(tuning, 0.05)[:, None].astype(np.float32)

    angles = np.array([grating.orientation for grating in design.training])
    decode, _ = fit_decoder(code(design.training), angles, readout, seed=design.seed)
    curve, windows = design.estimate(decode(code(design.tests)))
    low, high = curve.interval()
    truth = peak * np.sin(np.radians(2 * DELTAS))
    return (low <= truth) & (truth <= high), judge(windows)[0]


def calibrate(
    runs: int, readout: str, protocol: type[Paired] = Paired, **sizes: int
) -> tuple[np.ndarray, int]:
    """How many runs covered each Δ from 10° to 80°, and how many gave an unbiased observer an effect."""
    designs = [protocol(seed=seed, **sizes) for seed in range(runs)]
    covered = sum(simulated_run(design, 2.0, readout)[0] for design in designs)
    verdicts = [simulated_run(design, 0.0, readout)[1] for design in designs]
    return covered[1:-1], sum(verdict not in ("none", "inconclusive") for verdict in verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ASKEW_CACHE"]:
        for name in READOUTS:
            covered, effects = calibrate(RUNS, name)
            print(f"{name}: of {RUNS} runs, covered at 10°…80° in {covered}; false effects in {effects}")

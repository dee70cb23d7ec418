"""From features to a circular quantity, through its sine and cosine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss
from torch.optim.adam import adam

from decoders.cache import content_key, open_cache
from decoders.threads import torch_threads

FOLDS = 10
HIDDEN = 128
BATCH, STEPS, RATE = 64, 600, 0.01
CHUNK = 2048  # Units decoded at a time.
PENALTIES = np.logspace(-6, 1, 8)

type Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Decoder:
    """Refits of one readout, each of which was fitted without one fold of the stimuli."""

    weights: Weights
    period: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Stimuli × units × channels to refits × stimuli, in degrees. The units' outputs are averaged."""
        chunks = torch.tensor(features).split(-(-CHUNK // features.shape[1]))
        pooled = torch.cat([self.vectors(each).double().mean(2) for each in chunks], dim=1).numpy()
        return np.arctan2(pooled[..., 0], pooled[..., 1]) * self.period / (2 * np.pi)

    def vectors(self, features: Tensor) -> Tensor:
        """Stimuli × units × channels to refits × stimuli × units × (sine, cosine), with gradients."""
        weights = {name: features.new_tensor(value) for name, value in self.weights.items()}
        outputs = _forward((features.flatten(0, 1) - weights["mean"]) / weights["scale"], weights)
        return outputs.unflatten(1, features.shape[:2])


def as_vectors(angles: np.ndarray, period: float = 180.0) -> np.ndarray:
    turns = 2 * np.pi * angles / period
    return np.stack([np.sin(turns), np.cos(turns)], axis=1)


def check_readout(readout: str) -> None:
    if readout not in READOUTS:
        raise ValueError(f"The decoder must be {' or '.join(READOUTS)}, not '{readout}'.")


def fit_decoder(
    features: np.ndarray, angles: np.ndarray, readout: str = "two-layer", period: float = 180.0, seed: int = 0
) -> tuple[Decoder, np.ndarray]:
    """Fit on stimuli × units × channels, each unit being one more sample of its stimulus's angle.

    Also returns what is decoded from each stimulus by the refit that never saw it.
    """
    check_readout(readout)
    folds = np.random.default_rng(seed).permutation(len(angles)) % FOLDS
    key = content_key(Path(__file__).read_bytes(), features, angles, readout, period, seed)
    with open_cache() as cache:
        if (weights := cache.get(key)) is None:
            mean, variance = features.mean((0, 1), dtype=float), features.var((0, 1), dtype=float)
            # A channel that is nearly silent here is not amplified, since other stimuli may wake it.
            scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-12 * (mean**2).mean() + 1e-30)
            weights = READOUTS[readout]((features - mean) / scale, as_vectors(angles, period), folds, seed)
            weights |= {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}
            cache.put(key, weights)
    decoder = Decoder(weights, period)
    return decoder, decoder(features)[folds, np.arange(len(angles))]


def _forward(features: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """Transposed, since a product with two rows is faster than one with two columns."""
    columns = features.expand(FOLDS, -1, -1).mT
    if "hidden" in weights:
        columns = torch.baddbmm(weights["hidden_bias"].mT, weights["hidden"].mT, columns).relu_()
    return torch.baddbmm(weights["output_bias"].mT, weights["output"].mT, columns).mT


def _two_layer(features: np.ndarray, targets: np.ndarray, folds: np.ndarray, seed: int) -> Weights:
    """The paper's two 1×1 convolutions with a rectifier between. All the refits train as one batch."""
    rng = np.random.default_rng(seed)
    count, units, channels = features.shape
    start = {
        "hidden": rng.normal(0, channels**-0.5, (FOLDS, channels, HIDDEN)),
        "hidden_bias": np.zeros((FOLDS, 1, HIDDEN)),
        "output": np.zeros((FOLDS, HIDDEN, 2)),
        "output_bias": np.zeros((FOLDS, 1, 2)),
    }
    weights = {
        name: torch.tensor(value, dtype=torch.float32, requires_grad=True) for name, value in start.items()
    }
    # A step on the first layer is summed over its inputs, so wide layers take smaller ones.
    rates = {"hidden": RATE * min(1.0, 32 / channels)}
    optimisers = {name: _adam(weight.detach()) for name, weight in weights.items()}
    steps = max(STEPS, 3 * count * units // BATCH)
    x, y = (torch.from_numpy(array).float() for array in (features, targets))
    seen = [np.flatnonzero(folds != fold) for fold in range(FOLDS)]
    with torch.enable_grad(), torch_threads(1):
        for step in range(steps):
            stimuli = torch.from_numpy(np.stack([each[rng.integers(len(each), size=BATCH)] for each in seen]))
            batch: Tensor = x[stimuli, torch.from_numpy(rng.integers(units, size=(FOLDS, BATCH)))]
            loss = mse_loss(_forward(batch, weights), y[stimuli])
            for name, gradient in zip(weights, torch.autograd.grad(loss, [*weights.values()]), strict=True):
                optimisers[name]([gradient.contiguous()], lr=rates.get(name, RATE) * (1 - step / steps))
    return {name: value.detach().numpy() for name, value in weights.items()}


def _adam(weight: Tensor) -> Callable:
    """One step of torch's Adam. Its class would import the compiler, which takes longer than the fit."""
    moments = {name: [torch.zeros_like(weight)] for name in ("exp_avgs", "exp_avg_sqs")}
    state: dict = moments | {"max_exp_avg_sqs": [], "state_steps": [weight.new_zeros(())]}
    defaults: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
    return partial(adam, [weight], fused=True, amsgrad=False, maximize=False, **state | defaults)


def _ridge(features: np.ndarray, targets: np.ndarray, folds: np.ndarray, _seed: int) -> Weights:
    """A linear readout. Each refit picks its penalty on one of its own folds."""
    fits = []
    for fold in range(FOLDS):
        seen, check = folds != fold, folds == (fold + 1) % FOLDS
        slopes, intercepts = _ridge_path(features[seen & ~check], targets[seen & ~check])
        misses = features[check] @ slopes[:, None] + intercepts[:, None] - targets[check, None]
        best = np.square(misses).mean((1, 2, 3)).argmin()
        fits.append([each[best] for each in _ridge_path(features[seen], targets[seen])])
    output, output_bias = map(np.stack, zip(*fits, strict=True))
    return {"output": output, "output_bias": output_bias}


def _ridge_path(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts at each of the penalties."""
    x, y = features.reshape(-1, features.shape[2]), targets.repeat(features.shape[1], axis=0)
    u, singular, vt = np.linalg.svd(x - x.mean(0), full_matrices=False)
    shrunk = singular / (singular**2 + len(x) * PENALTIES[:, None])
    slopes = vt.T @ (shrunk[..., None] * (u.T @ (y - y.mean(0))))
    return slopes, y.mean(0) - x.mean(0, keepdims=True) @ slopes


READOUTS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray, int], Weights]] = {
    "two-layer": _two_layer,
    "ridge": _ridge,
}

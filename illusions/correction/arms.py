"""The two ways in which a network is fine-tuned under a frozen decoder."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from decoders.cache import content_key
from decoders.layout import Layout
from decoders.readouts import Decoder, as_vectors
from decoders.taps import find_layer
from illusions.designs import Paired, balanced
from illusions.performance import Performance
from networks.models.network import Network
from networks.settings import Settings
from networks.tasks.protocol import Task, TestSet
from networks.training.recipe import Optimiser, Phase, Recipe
from stimuli.gratings import Grating, render

ARMS = CORRECTED, CONTROL = "corrected", "control"
CHECKS, CHECK_PAIRS = 4, 6  # Validations over a run, and the pairs in each.


class FineTuning(Settings):
    """The same for both arms. A `pair_weight` of 0 is the paper's plain loss."""

    steps: PositiveInt = 160
    pairs: PositiveInt = 3  # Of images, a step.
    rate: PositiveFloat = 1e-3
    pair_weight: NonNegativeFloat = 20.0

    def recipe(self, network: Network, seed: int) -> Recipe:
        return Recipe(
            architecture=network.architecture,  # type: ignore[arg-type]
            preprocessing=network.preprocessing,
            optimiser=Optimiser(rate=self.rate, clip=1.0, warmup=0.05, decay=0.7),
            phases=(Phase(batch=self.pairs),),
            steps=self.steps,
            validations=CHECKS,
            keep="last",
            mixed_precision=False,  # The differences within a pair are as small as bfloat16's rounding.
            seed=seed,
        )


class Arm(Task):
    """Report the centre's orientation, and report it alike for the two images of a pair.

    In the corrected arm, a pair is one centre with surrounds at +Δ and −Δ. In the control, it is a single
    grating in two phases. `watched` are the images whose ODS is logged.
    """

    def __init__(self, name: str, decoder: Decoder, size: int, pair_weight: float, watched: TestSet) -> None:
        self.name, self.decoder, self.size, self.pair_weight, self.watched = (
            name,
            decoder,
            size,
            pair_weight,
            watched,
        )
        weights = (decoder.weights[key] for key in sorted(decoder.weights))
        self.digest = content_key(name, pair_weight, watched.names, *weights)

    def batch(self, rng: np.random.Generator, size: int, crop: int | None = None) -> tuple[Tensor, Tensor]:
        deltas = 90 * (rng.permutation(size) + rng.random(size)) / size
        centres = [centre for centre, _ in balanced(size, rng)]
        gratings = [
            each
            for job in zip(centres, deltas, rng.uniform(0, 360, size), strict=True)
            for each in self._pair(*job)
        ]
        images = torch.from_numpy(np.stack([render(each, self.size) for each in gratings]))
        targets = as_vectors(np.array([each.orientation for each in gratings]))
        return images[:, None].expand(-1, 3, -1, -1), torch.from_numpy(targets).float()

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        yield self.batch(np.random.default_rng([0, 0, 1]), CHECK_PAIRS)

    def outputs(self, network: Network, inputs: Tensor) -> list[tuple[float, Tensor]]:
        calls = []
        layer = find_layer(network, network.default_layer, "the model")
        with layer.register_forward_hook(lambda _layer, _inputs, output: calls.append(output)):
            network(inputs)
        return [(1.0, self.decoder.vectors(Layout("map").centre(calls[-1], Paired().patch)))]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        pooled = normalize(outputs.mean(2), dim=-1)  # Or a pair could be made alike by silencing both.
        within_pairs = (pooled[:, ::2] - pooled[:, 1::2]).square().mean()
        return (outputs - targets[:, None]).square().mean() + self.pair_weight * within_pairs

    def measures(self, network: Network) -> dict[str, float]:
        return {"ods": Performance(network, self.watched).score().ods}

    def _pair(self, centre: Grating, delta: float, phase: float) -> list[Grating]:
        if self.name == CONTROL:
            return [centre, replace(centre, phase=phase)]
        return [replace(centre, delta=sign * delta, surround_phase=phase) for sign in (1, -1)]


def weight_change(before: Network, after: Network) -> float:
    """The length of the change in all the weights, as a share of their length."""
    start, end = (
        torch.cat([each.detach().cpu().flatten() for each in net.parameters()]) for net in (before, after)
    )
    return float((end - start).norm() / start.norm())

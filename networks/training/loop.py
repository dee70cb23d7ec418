"""The training loop. A task brings the data and the loss."""

import hashlib
import io
import math
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from networks.architectures import build
from networks.atomic import atomic
from networks.checkpoints import digest
from networks.devices import pick_device, trains_in_bfloat16
from networks.models.gammanet import GammaNet
from networks.models.network import Network
from networks.models.vgg import imagenet_backbone
from networks.progress import Progress
from networks.tasks.protocol import Task
from networks.training.optimisers import make_optimisers
from networks.training.recipe import Recipe

SAVE_SECONDS = 30


class DivergedError(ValueError):
    pass


@dataclass
class History:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # One a step since the last validation.
    log: list[dict[str, float]] = field(default_factory=list)  # One row a validation.
    best: dict[str, Tensor] = field(default_factory=dict)
    calibration: dict[str, Any] | None = None


def train(
    recipe: Recipe,
    task: Task,
    folder: Path | str,
    *,
    start: Network | None = None,
    device: str | None = None,
    compile: bool = False,
    progress: Progress | None = None,
) -> Network:
    """Train to the recipe's budget, and return the weights with the lowest validation loss.

    The run's state is kept in `folder` under a name made from the recipe, the data and askew's version.
    The same call continues from it. Batches depend only on the seed and the step, so with a budget of
    steps an interrupted run ends with the same weights. The log is in the network's `provenance`.

    `start` gives the first weights, and is not changed. `compile` puts steps on crops through torch.compile,
    which takes a few minutes and a C++ compiler.
    """
    run = Run(recipe, task, pick_device(device), compile)
    if start is not None:
        run.network.load_state_dict(check_start(start, recipe).state_dict())
    for phase in recipe.phases:  # A crop that does not fit is refused now, and not when its phase comes.
        task.batch(np.random.default_rng(0), phase.batch, phase.crop)
    origin = version("askew") + task.digest + ("" if start is None else digest(start.state_dict()))
    identity = hashlib.sha256((recipe.model_dump_json() + origin).encode()).hexdigest()
    path = Path(folder) / f"resume-{identity[:12]}.pt"
    if path.exists():
        run.load(path)
    saved = time.monotonic()
    while not run.finished():
        before = run.share
        run.step()
        if int(run.share * recipe.validations) > int(before * recipe.validations):
            run.validate()
        if run.finished() or time.monotonic() - saved > SAVE_SECONDS:
            run.save(path)
            saved = time.monotonic()
        if progress:
            progress("Training", int(1000 * run.share), 1000)
    network = run.best_network()
    if run.history.calibration is None:
        run.history.calibration = task.calibrate(network.to(run.device))
        run.save(path)
    network.provenance |= run.history.calibration
    if start is not None:
        network.provenance["start"] = start.provenance
    return network.cpu()


def check_start(start: nn.Module, recipe: Recipe) -> Network:
    def shapes(network: nn.Module) -> dict[str, torch.Size]:
        return {name: value.shape for name, value in network.state_dict().items()}

    with torch.device("meta"):
        wanted = shapes(build(recipe.architecture, recipe.preprocessing))
    if not isinstance(start, Network) or shapes(start) != wanted:
        raise ValueError("The network to start from has another architecture than the recipe's.")
    if recipe.optimiser.backbone_rate == 0 and not start.has_imagenet_backbone:
        raise ValueError("The recipe freezes ImageNet's VGG16, but the network to start from has its own.")
    return start


class Run:
    """A network in training, with its optimisers and its history."""

    def __init__(self, recipe: Recipe, task: Task, device: torch.device, compile: bool = False) -> None:
        self.recipe, self.task, self.device = recipe, task, device
        self.network = build(recipe.architecture, recipe.preprocessing, recipe.seed)
        if recipe.imagenet:
            imagenet_backbone(self.network)
        self.network.to(device)
        if compile:
            self.network.compile(dynamic=False)
        self.optimisers = make_optimisers(self.network, recipe.optimiser)
        self.mixed = trains_in_bfloat16(device) if recipe.mixed_precision is None else recipe.mixed_precision
        self.history = History()

    @property
    def share(self) -> float:
        return self.recipe.share(self.history.step, self.history.seconds)

    def best_row(self) -> int:
        losses = [row["validation_loss"] for row in self.history.log]
        return (
            len(losses) - 1 if self.recipe.keep == "last" else int(np.nan_to_num(losses, nan=np.inf).argmin())
        )

    def finished(self) -> bool:
        log, patience = self.history.log, self.recipe.patience or math.inf
        return self.share == 1 or (bool(log) and len(log) - 1 - self.best_row() >= patience)

    def step(self) -> None:
        started = time.monotonic()
        recipe, history = self.recipe, self.history
        phase = next(phase for phase in recipe.phases if self.share < phase.until)
        rng = np.random.default_rng([recipe.seed, history.step])
        timesteps = phase.timesteps[history.step % len(phase.timesteps)] if phase.timesteps else None
        losses = []
        self.network.zero_grad()
        for _ in range(phase.accumulate):
            with self._running(phase.crop is not None, timesteps, phase.backpropagated):
                loss = self._loss(*self.task.batch(rng, phase.batch, phase.crop)) / phase.accumulate
            loss.backward()
            losses.append(loss.detach())  # Reading it now would idle a GPU while the next batch is made.
        total = sum(each.item() for each in losses)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.optimiser.clip or math.inf)
        if not math.isfinite(total + norm.item()):
            raise DivergedError(f"Training diverged at step {history.step + 1}. Lower the recipe's rates.")
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * recipe.optimiser.factor(self.share)
            optimiser.step()
        history.step += 1
        history.seconds += time.monotonic() - started
        history.losses.append(total)

    def validation_loss(self) -> float:
        with torch.no_grad(), self._running(compiled=False):
            return float(np.mean([self._loss(*example).item() for example in self.task.validation()]))

    def validate(self) -> None:
        history = self.history
        history.log.append(
            {
                "step": history.step,
                "seconds": history.seconds,
                "training_loss": float(np.mean(history.losses)),
                "validation_loss": self.validation_loss(),
                **self.task.measures(self.network),
            }
        )
        history.losses = []
        if self.best_row() == len(history.log) - 1:
            history.best = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}

    def best_network(self) -> Network:
        network = build(self.recipe.architecture, self.recipe.preprocessing)
        network.load_state_dict(self.history.best)
        network.provenance = {
            "recipe": self.recipe.model_dump(mode="json"),
            "data": self.task.digest,
            "step": self.history.log[self.best_row()]["step"],
            "log": self.history.log,
        }
        return network.eval()

    def save(self, path: Path) -> None:
        state: dict[str, Any] = {
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "history": vars(self.history),
        }
        torch.save(state, content := io.BytesIO())  # Torch's own error for a full disk does not say so.
        with atomic(path) as draft:
            draft.write_bytes(content.getvalue())

    def load(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(f"The saved run {path} is damaged. Delete it to start again.") from error
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.history = History(**state["history"])

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            outputs = self.task.outputs(self.network, inputs.to(self.device))
        targets = targets.to(self.device)
        return torch.stack([weight * self.task.loss(each.float(), targets) for weight, each in outputs]).sum()

    @contextmanager
    def _running(
        self, compiled: bool, timesteps: int | None = None, backpropagated: int | None = None
    ) -> Iterator[None]:
        if isinstance(self.network, GammaNet):
            most = self.network.architecture.timesteps
            self.network.timesteps = min(timesteps or most, most)
            self.network.backpropagated = backpropagated
        with torch.compiler.set_stance("default" if compiled else "force_eager"):
            yield

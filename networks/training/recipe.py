"""A recipe: everything that decides how a network is trained."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from networks.architectures import Architecture
from networks.catalogue import RECIPES, nearest, recipe_names
from networks.checkpoints import load_checkpoint
from networks.models.network import Preprocessing
from networks.settings import Settings
from networks.tasks.contours.task import ContourSettings
from networks.tasks.loading import TaskSettings

Share = Annotated[float, Field(ge=0, le=1)]


class Phase(Settings):
    """How batches are made during one part of the budget."""

    until: Share = 1.0  # The share of the budget at which this phase ends.
    batch: PositiveInt = 1
    accumulate: PositiveInt = 1  # Batches a step.
    crop: int | None = Field(default=None, ge=32)  # None takes whole images.
    timesteps: tuple[PositiveInt, ...] = ()  # Taken in turn in place of a recurrent network's own number.
    backpropagated: PositiveInt | None = None  # Gradients reach back through only this many timesteps.


class Optimiser(Settings):
    kind: Literal["adam", "sgd", "muon"] = "adam"
    rate: PositiveFloat
    backbone_rate: NonNegativeFloat | None = None  # None is `rate`, and 0 freezes the backbone.
    vector_rate: PositiveFloat | None = None  # For biases, gains and one-channel kernels. None is `rate`.
    largest_kernel: PositiveInt | None = None  # Larger ones go with the vectors. Muon is slow on them.
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None  # The largest gradient norm.
    warmup: Share = 0.0
    decay: Share = 0.0  # The last share of the budget, over which rates fall linearly to zero.
    drops: tuple[Share, ...] = ()  # Shares of the budget at which rates fall tenfold.

    def factor(self, share: float) -> float:
        """What rates are multiplied by once `share` of the budget is spent."""
        rising = min(1.0, 0.02 + share / self.warmup) if self.warmup else 1.0
        falling = min(1.0, (1 - share) / self.decay) if self.decay else 1.0
        return rising * falling * 0.1 ** sum(share >= drop for drop in self.drops)


class Recipe(Settings):
    architecture: Architecture
    preprocessing: Preprocessing = Preprocessing()
    imagenet: bool = False  # Start the backbone from ImageNet VGG16.
    task: TaskSettings = ContourSettings()
    optimiser: Optimiser
    phases: tuple[Phase, ...] = Field(default=(Phase(),), min_length=1)
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    validations: PositiveInt = 10  # Spread evenly over the budget.
    patience: PositiveInt | None = None  # Stop after this many validations with no new best.
    keep: Literal["best", "last"] = "best"  # Which validation's weights.
    mixed_precision: bool | None = None  # None uses bfloat16 on a GPU that has it.
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.steps is None and self.minutes is None:
            raise ValueError("give a budget, as steps or minutes")
        ends = [phase.until for phase in self.phases]
        if ends != sorted(ends) or ends[-1] != 1:
            raise ValueError("the phases' `until` must rise, and end at 1")
        if self.optimiser.backbone_rate == 0 and not self.imagenet:
            raise ValueError("a frozen backbone needs imagenet = true")
        if (self.architecture.kind == "vesicle") != (self.task.kind == "synapses"):
            raise ValueError("the synapses task and the vesicle architecture only go with each other")
        return self

    def changed(self, **changes: Any) -> "Recipe":
        """A copy with other values. A dict changes only its own keys, as in `task={"flips": False}`."""
        values = self.model_dump()
        merged = {key: values[key] | new if isinstance(new, dict) else new for key, new in changes.items()}
        return self.parse(values | merged, "the changed recipe")

    def share(self, step: int, seconds: float) -> float:
        """How much of the budget is spent: of the steps or of the minutes, whichever is more."""
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(step / self.steps if self.steps else 0.0, by_time))


def load_recipe(name: str | Path, **changes: Any) -> Recipe:
    """A shipped recipe, a TOML file or a checkpoint's own, with top-level `changes` such as `steps=100`."""
    path = RECIPES / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise ValueError(f"No recipe or file '{name}'. Nearest: {nearest(str(name), recipe_names())}.")
    if path.suffix.lower() == ".safetensors":
        return Recipe.parse(
            load_checkpoint(path).provenance.get("recipe", {}) | changes, f"the recipe of {name}"
        )
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"The recipe {path} is not valid TOML: {error}") from error
    return Recipe.parse(values | changes, f"the recipe {name}")

"""ODS after training on a share of the images, unaugmented (Linsley et al. 2020, Figs. 2a and 3a)."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import xarray as xr

from illusions.curves import stack
from illusions.runs import Sweep, equal_steps, run_all
from networks.progress import Progress
from networks.training.recipe import Recipe, load_recipe

RECIPES = {"contours": ("gammanet-short", "bdcn-short"), "membranes": ("gammanet-em-short", "unet-em-short")}
SHARES = (0.05, 0.1, 1.0)
PATIENCE = 3  # Validations without a new best, unless the recipe has its own.

type Run = tuple[str, float, int]


def sample_efficiency(
    data: Path | str,
    folder: Path | str,
    recipes: Sequence[str | Path] = RECIPES["contours"],
    *,
    shares: Sequence[float] = SHARES,
    seeds: int = 3,
    steps: int | None = None,
    test_images: int | None = None,
    device: str | None = None,
    map: Callable = map,
    progress: Progress | None = None,
) -> xr.Dataset:
    """`ods` and the like by model, share and seed. Every run has the steps of the first recipe.

    A seed sets the first weights, the batches and, for contours, which images are in the share.
    """
    loaded = {str(name): load_recipe(name) for name in recipes}
    first = equal_steps(next(iter(loaded.values())), steps)
    if any(each.task.kind != first.task.kind for each in loaded.values()):
        raise ValueError(f"The recipes {', '.join(loaded)} are for different tasks, and cannot be compared.")
    sweep = Sweep(Path(data), Path(folder), test_images, device, progress)
    settings, shares = sweep.settings(first) | {"task": first.task.kind}, sorted(set(shares))
    runs = {
        (name, share, seed): _unaugmented(equal_steps(recipe, first.steps), share, seed)
        for seed in range(seeds)
        for name, recipe in loaded.items()
        for share in shares
    }
    done = run_all(partial(_run, sweep), runs, map, progress)

    def over_seeds(name: str, share: float) -> xr.Dataset:
        return stack({seed: done[name, share, seed] for seed in range(seeds)}, "seed")

    result = stack(
        {name: stack({s: over_seeds(name, s) for s in shares}, "share") for name in loaded}, "model"
    )
    return result.assign(recipe=("model", [each.model_dump_json() for each in loaded.values()])).assign_attrs(
        settings
    )


def _unaugmented(recipe: Recipe, share: float, seed: int) -> Recipe:
    task: dict = {"share": share, "flips": False, "rotations": 1}
    if recipe.task.kind == "contours":
        task |= {"subset": seed, "scales": [1.0]}
    return recipe.changed(task=task, seed=seed, patience=recipe.patience or PATIENCE, keep="best")


def _run(sweep: Sweep, job: tuple[Run, Recipe]) -> xr.Dataset:
    (name, share, seed), recipe = job
    return sweep.run(f"{Path(name).stem}, {100 * share:g}%, seed {seed}", recipe)[1]

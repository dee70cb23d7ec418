"""The γ-Net with one part changed at a time (Linsley et al. 2020, Fig. S4): its ODS and its tilt curve."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from illusions.curves import join_results
from illusions.runs import Sweep, equal_steps, run_all
from illusions.tilt import tilt_curve
from networks.catalogue import nearest
from networks.models.gammanet import GammaNetArchitecture
from networks.progress import Progress
from networks.training.recipe import Recipe, load_recipe

INTACT, WIDE = "intact", 15


def lesion_changes(intact: GammaNetArchitecture) -> dict[str, dict[str, Any]]:
    """The paper's eight, then two that ask whether connections alone can make the illusion."""
    sizes = intact.kernel_sizes
    return {
        "untied": {"tied": False},
        "top-down-only": {"kernel_sizes": [1] * len(sizes)},
        # With no way down, the stages above the one that is read have no effect, and are left out.
        "horizontal-only-3": {"kernel_sizes": [3]},
        "horizontal-only-15": {"kernel_sizes": [WIDE]},
        "one-timestep": {"timesteps": 1},
        "no-non-negativity": {"rectified": False},
        "no-additive": {"additive": False},
        "no-multiplicative": {"multiplicative": False},
        "local-norm-3": {"norm": "pixel", "kernel_sizes": [3 if size > 1 else 1 for size in sizes]},
        "local-norm-15": {"norm": "pixel", "kernel_sizes": [WIDE if size > 1 else 1 for size in sizes]},
    }


def lesions(
    data: Path | str,
    folder: Path | str,
    recipe: Recipe | str | Path = "gammanet-short",
    *,
    only: Sequence[str] = (),
    seeds: int = 3,
    steps: int | None = None,
    test_images: int | None = None,
    device: str | None = None,
    map: Callable = map,
    progress: Progress | None = None,
    **tilt: Any,
) -> xr.Dataset:
    """A result of `tilt_curve`, which takes `tilt`, with each model's `ods` beside its curve.

    The intact network is trained with each of `seeds` seeds, and each lesion with the first. One whose
    training diverges has no curve, and is named in the attribute `diverged`.
    """
    intact = equal_steps(recipe if isinstance(recipe, Recipe) else load_recipe(recipe), steps)
    if not isinstance(intact.architecture, GammaNetArchitecture):
        raise ValueError(f"Lesions are made in a γ-Net, and this recipe trains a {intact.architecture.kind}.")
    changes = lesion_changes(intact.architecture)
    for name in set(only) - changes.keys():
        raise ValueError(f"No lesion '{name}'. Nearest: {nearest(name, changes)}.")
    recipes = {f"{INTACT}-{n}": intact.changed(seed=intact.seed + n) for n in range(seeds)}
    recipes |= {name: intact.changed(architecture=changes[name]) for name in only or changes}
    sweep = Sweep(Path(data), Path(folder), test_images, device, progress)
    settings = sweep.settings(intact) | {"recipe": intact.model_dump_json()}
    results = run_all(partial(_run, sweep, tilt), recipes, map, progress)
    diverged = [name for name, result in results.items() if result is None]
    if any(name.startswith(INTACT) for name in diverged):
        raise ValueError("The intact network's training diverged. Lower the recipe's rates.")
    result = join_results([each for each in results.values() if each is not None])
    return result.assign_attrs(settings, diverged=", ".join(diverged))


def _run(sweep: Sweep, tilt: dict[str, Any], job: tuple[str, Recipe]) -> xr.Dataset | None:
    network, measures = sweep.run(*job)
    if network is None:
        return None
    result = tilt_curve({job[0]: network}, device=sweep.device, progress=sweep.progress, **tilt)
    return result.assign(measures.expand_dims(model=result["model"].to_numpy()))

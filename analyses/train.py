"""Train a network by a recipe. An interrupted run continues when repeated."""

from pathlib import Path
from typing import Annotated

import typer

from analyses.cli import Device, Out, Overwrite, Scheduler, progress_bars, run
from analyses.cluster import job_map
from analyses.output import Output
from analyses.process import keep_freed_memory
from networks.catalogue import recipe_names

FILES = ["recipe.json", "model.safetensors", "log.csv", "learning_curve.png"]


def main(
    recipe: Annotated[str, typer.Argument(help=f"A TOML file, or one of: {', '.join(recipe_names())}.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="BSDS500, or a labelled volume.")],
    cross_validate: Annotated[
        bool, typer.Option("--cross-validate", help="For synapses: also score each block, held out in turn.")
    ] = False,
    start: Annotated[
        str | None, typer.Option(metavar="M", help="Begin from a shipped model's or a checkpoint's weights.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Budget in steps, in place of the recipe's.")] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Budget in minutes, in place of the recipe's.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed, in place of the recipe's.")] = None,
    compile_: Annotated[
        bool, typer.Option("--compile", help="Use torch.compile. Needs a C++ compiler.")
    ] = False,
    compact: Annotated[
        bool, typer.Option("--compact", help="Save as float16, without a frozen VGG.")
    ] = False,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a network by a recipe. An interrupted run continues when repeated.

    \b
    Examples:
      python -m analyses.train gammanet-mini --data BSR/BSDS500 --minutes 10
      python -m analyses.train vesicle --data sample_A.hdf --cross-validate
    """
    import pandas as pd

    from analyses.figures.learning_curve import learning_curve
    from analyses.reports.synapses import FOLD_FILES, save_cross_validation
    from decoders.fingerprint import weights_hash
    from networks.checkpoints import save_checkpoint
    from networks.loading import load_model
    from networks.tasks.loading import load_task
    from networks.tasks.synapses import folds
    from networks.training.loop import check_start, train
    from networks.training.recipe import load_recipe

    keep_freed_memory()
    changes = {} if steps is None and minutes is None else {"steps": steps, "minutes": minutes}
    settings = load_recipe(recipe, **changes | ({} if seed is None else {"seed": seed}))
    task = load_task(data, settings.task)
    files = FILES + FOLD_FILES * cross_validate
    first = None if start is None else check_start(load_model(start), settings)
    asked = {"recipe": settings.model_dump(), "data": task.digest}
    output = Output(out, "train", asked | ({"start": weights_hash(first)} if first else {}), files, overwrite)
    if start and cross_validate:
        raise ValueError("--cross-validate trains each fold afresh, since --start may have seen its tissue.")
    if scheduler and not cross_validate:
        raise ValueError("--scheduler shares out the folds of --cross-validate. One training is one job.")
    output.write_json("recipe.json", settings.model_dump(mode="json"))
    with job_map(scheduler) as run_jobs, progress_bars() as progress:
        if cross_validate:
            scores = folds.cross_validate(
                settings,
                data,
                output.folder,
                device=device,
                compile=compile_,
                map=run_jobs,
                progress=progress,
            )
            save_cross_validation(scores, output)
        network = train(
            settings, task, output.folder, start=first, device=device, compile=compile_, progress=progress
        )

    with output.writing("model.safetensors") as path:
        save_checkpoint(network, path, compact)
    log, kept = pd.DataFrame(network.provenance["log"]), network.provenance["step"]
    output.write_table("log.csv", log)
    output.write_figure(learning_curve(log, kept), "learning_curve.png")
    print(f"Trained for {log['step'].max()} steps in {log['seconds'].max() / 60:.1f} minutes.")
    print(f"Kept step {kept}, with a validation loss of {log['validation_loss'].min():.4f}.")
    print(f"Wrote {', '.join(files)} in {output.folder}")


if __name__ == "__main__":
    run(main)

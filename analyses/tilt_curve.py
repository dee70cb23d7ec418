"""Measure the tilt illusion in models, beside the human curve."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from analyses.cli import Device, Out, Overwrite, Scheduler, Seed, print_table, progress_bars, run
from analyses.cluster import job_map
from analyses.output import TILT_FILES, Output
from analyses.process import keep_freed_memory

DEFAULT_MODELS = ["gammanet-mini", "bdcn-mini", "circuit", "energy"]
MODEL_HELP = "A shipped name, a checkpoint, timm:NAME or FILE.py:FUNCTION. Repeatable."


def main(
    model: Annotated[
        list[str] | None, Option(metavar="M", help=MODEL_HELP, show_default=", ".join(DEFAULT_MODELS))
    ] = None,
    layer: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Where to read. Repeatable; the first gives the main curve."),
    ] = None,
    list_layers: Annotated[bool, Option("--list-layers", help="List the models' layers, and stop.")] = False,
    by_layer: Annotated[bool, Option("--by-layer", help="Add a curve for each of a model's stages.")] = False,
    by_timestep: Annotated[
        bool, Option("--by-timestep", help="Add one for each time the layer runs.")
    ] = False,
    controls: Annotated[
        bool, Option("--controls", help="Add the untrained model, shuffled labels and the surround's reach.")
    ] = False,
    stimulus: Annotated[
        list[str] | None,
        Option(metavar="NAME=X", help="Fix a stimulus parameter, as in contrast=0.5. Repeatable."),
    ] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="NAME=X,Y", help="Step through one, as in gap=0,10,20. Repeatable.")
    ] = None,
    human: Annotated[
        list[Path] | None,
        Option(metavar="TRIALS.csv", help="Your own observers' trials, or psychometric's result.nc."),
    ] = None,
    protocol: Annotated[str, Option(help="paired, or paper for Appendix C's random design.")] = "paired",
    decoder: Annotated[str, Option(help="two-layer or ridge.")] = "two-layer",
    centres: Annotated[
        int | None, Option(help="Centres at each Δ.", show_default="20; paper 1,000 in all")
    ] = None,
    gratings: Annotated[
        int | None, Option(help="Single gratings for the decoder.", show_default="120; paper 100,000")
    ] = None,
    size: Annotated[
        int | None, Option(help="Image side in pixels.", show_default="the model's own, or 224")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    batch_size: Annotated[
        int | None, Option(min=1, help="Images a pass. It does not change the result.")
    ] = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure the tilt illusion in models, beside the human curve.

    \b
    Examples:
      python -m analyses.tilt_curve
      python -m analyses.tilt_curve --model timm:resnet18 --by-layer
      python -m analyses.tilt_curve --model my_net.py:build --layer conv3 --sweep gap=0,10,20
    """
    models = list(dict.fromkeys(model or DEFAULT_MODELS))
    if list_layers:
        return _list_layers(models, size)
    fixed = _assignments("--stimulus", stimulus or [])
    if any(len(values) > 1 for values in fixed.values()):
        raise typer.BadParameter("--stimulus takes one value a parameter. For several, use --sweep.")
    settings: dict[str, Any] = {
        "models": models,
        "layer": layer or [],
        "protocol": protocol,
        "decoder": decoder,
        "centres": centres,
        "gratings": gratings,
        "stimulus": {name: value for name, [value] in fixed.items()},
        "sweep": _assignments("--sweep", sweep or []),
        "controls": controls,
        "by_layer": by_layer,
        "by_timestep": by_timestep,
        "size": size,
        "seed": seed,
    }
    output = Output(out, "tilt_curve", settings | {"human": human}, TILT_FILES, overwrite)

    from analyses.reports.tilt import print_tilt, save_tilt
    from illusions.tilt import tilt_curve

    keep_freed_memory()
    people = _own_observers(human) if human else None
    with job_map(scheduler) as run_jobs, progress_bars() as progress:
        result = tilt_curve(
            **settings, human=people, device=device, batch_size=batch_size, map=run_jobs, progress=progress
        )
    save_tilt(result, output)
    print_tilt(result, output)


def _assignments(option: str, texts: Sequence[str]) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for text in texts:
        name, _, numbers = text.partition("=")
        try:
            values.setdefault(name.strip().lower().replace("-", "_"), []).extend(
                map(float, numbers.split(","))
            )
        except ValueError:
            raise ValueError(f"{option} takes a parameter and numbers, as in gap=10, not '{text}'.") from None
    return values


def _own_observers(paths: Sequence[Path]) -> Any:
    from illusions.people.fits import fit_trials
    from illusions.people.reading import read_trials
    from illusions.people.results import load_fits, own_curve

    if [path.suffix for path in paths] == [".nc"]:
        return own_curve(load_fits(paths[0]))
    try:
        trials = read_trials(paths)
    except ValueError as error:
        advice = "To name columns, keys or units, run psychometric and give its result.nc to --human."
        raise ValueError(f"{error} {advice}") from error
    for note in trials.attrs["notes"]:
        print(note)
    return own_curve(fit_trials(trials))


def _list_layers(models: Sequence[str], size: int | None) -> None:
    from decoders.trial import list_layers
    from networks.loading import load_model

    for name in models:
        layers = list_layers(load_model(name), size, name)
        rows = [(layer, "×".join(map(str, calls[-1])), str(len(calls))) for layer, calls in layers.items()]
        print_table([f"Layer of {name}", "Output for one image", "Runs"], rows)


if __name__ == "__main__":
    run(main)

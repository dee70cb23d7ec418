"""Score predicted contours, membranes or synapses against the truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from analyses.cli import Out, Overwrite, Sections, progress_bars, run, section_span
from analyses.output import Output

if TYPE_CHECKING:
    from networks.volumes.reading import Volume

NoNms = Annotated[
    bool, Option("--no-nms", help="Skip non-maximum suppression, for maps that are already thin.")
]
Thresholds = Annotated[int, Option(help="How many thresholds to try.")]
Workers = Annotated[int | None, Option(help="Threads.", show_default="one a core")]
Probabilities = Annotated[str, Option(metavar="VOLUME", help="Probabilities, as predict writes them.")]


def main() -> None:
    """Score predictions against the truth. Each task has its own --help.

    \b
    Examples:
      python -m analyses.evaluate contours --predictions maps --truth BSDS500/data/groundTruth/test
      python -m analyses.evaluate synapses --predictions results/predict/raw --truth synapses
    """


def contours(
    predictions: Annotated[
        Path, Option(metavar="PATH", help="A folder of maps, or one: PNG, .npy or .mat, bright on black.")
    ],
    truth: Annotated[Path, Option(metavar="PATH", help="Truth of the same names: BSDS .mat or binary PNG.")],
    no_nms: NoNms = False,
    tolerance: Annotated[
        float | None, Option(help="Matching distance, as a fraction of the diagonal.", show_default="0.0075")
    ] = None,
    radius: Annotated[float | None, Option(help="Matching distance in pixels, instead.")] = None,
    thresholds: Thresholds = 99,
    workers: Workers = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """The BSDS boundary benchmark: ODS, OIS and AP.

    \b
    Example:
      python -m analyses.evaluate contours --predictions maps --truth BSDS500/data/groundTruth/test
    """
    from analyses.reports.boundaries import boundary_files, save_boundaries
    from networks.images import find_images
    from networks.tasks.contours.maps import MAP_SUFFIXES, pair_files
    from networks.tasks.contours.score import Benchmark

    if tolerance is not None and radius is not None:
        raise ValueError("--tolerance and --radius both set the matching distance. Give only one.")
    benchmark = Benchmark(
        tolerance=Benchmark.tolerance if tolerance is None else tolerance,
        radius=radius,
        thresholds=thresholds,
        nms=not no_nms,
        workers=workers,
    )
    settings = {"task": "contours", "predictions": str(predictions), "truth": str(truth)} | asdict(benchmark)
    del settings["workers"], settings["radius" if radius is None else "tolerance"]
    output = Output(out, "evaluate", settings, boundary_files(pair_files(predictions, truth)), overwrite)
    with progress_bars() as progress:
        score = benchmark.score_files(predictions, truth, progress)
    save_boundaries(score, settings, output)
    if unscored := len(find_images(predictions, MAP_SUFFIXES)) - len(score.names):
        print(f"Left out: {unscored} of the maps, for which {truth} has no truth.")
    print(f"Results are in {output.folder}")


def membranes(
    predictions: Probabilities,
    truth: Annotated[str, Option(metavar="VOLUME", help="Neurons' ids, or a mask of membrane.")],
    sections: Sections = None,
    no_nms: NoNms = False,
    radius: Annotated[float, Option(help="Matching distance in pixels.")] = 4.0,
    thresholds: Thresholds = 99,
    seed_level: Annotated[
        float, Option(min=0, max=1, help="The watershed starts from regions under this probability.")
    ] = 0.5,
    workers: Workers = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """ODS against the membranes' centre lines, and the adapted Rand error of a watershed.

    \b
    Example:
      python -m analyses.evaluate membranes --predictions found.tif --truth train-labels.tif --sections 80:100
    """
    from analyses.reports.boundaries import boundary_files, save_boundaries
    from networks.tasks.contours.score import Benchmark
    from networks.tasks.membranes.score import score_membranes

    benchmark = Benchmark(radius=radius, thresholds=thresholds, nms=not no_nms, workers=workers)
    found, true = _volumes(predictions, truth, "membranes", sections)
    settings = {"task": "membranes", "predictions": predictions, "truth": truth, "sections": sections}
    settings |= {"radius": radius, "thresholds": thresholds, "nms": not no_nms, "seed_level": seed_level}  # type: ignore[dict-item]
    names = boundary_files(str(true.first + z) for z in range(len(true)))
    output = Output(out, "evaluate", settings, names, overwrite)
    with progress_bars() as progress:
        score, rand_errors = score_membranes(found, true, benchmark, seed_level, progress)
    save_boundaries(score, settings, output, rand_errors)
    print(f"Results are in {output.folder}")


def synapses(
    predictions: Probabilities,
    truth: Annotated[str, Option(metavar="VOLUME", help="A mask of the synapses, or their ids.")],
    sections: Sections = None,
    validation: Annotated[
        tuple[str, str] | None,
        Option(
            metavar="PREDICTIONS TRUTH", help="Other tissue, on which to choose the threshold and filters."
        ),
    ] = None,
    validation_sections: Sections = None,
    model: Annotated[
        str | None, Option(metavar="M", help="Take those that were chosen for this model.")
    ] = None,
    threshold: Annotated[float | None, Option(show_default="0.5")] = None,
    min_area: Annotated[int | None, Option(help="Of a piece in one section, in pixels.")] = None,
    max_area: int | None = None,
    min_voxels: Annotated[int | None, Option(help="Of a whole synapse.")] = None,
    min_sections: int | None = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Precision, recall and F1, for whole synapses and for voxels. Nothing is tuned on the scored tissue.

    \b
    Example:
      python -m analyses.evaluate synapses --predictions found.h5 --truth test.h5 --model vesicle
    """
    from analyses.reports.synapses import SCORE_FILES, save_synapses
    from networks.tasks.synapses.objects import Detection
    from networks.tasks.synapses.score import Scorer

    given = {"threshold": threshold, "voxel_threshold": threshold, "min_area": min_area, "max_area": max_area}
    given |= {"min_voxels": min_voxels, "min_sections": min_sections}
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if validation and (model or chosen):
        raise ValueError("--validation chooses the threshold and filters. Give no --model and none of them.")
    if model:
        from networks.loading import load_model

        if not (stored := getattr(load_model(model), "provenance", {}).get("detection")):
            raise ValueError(f"{model} was not trained to find synapses.")
        chosen = stored | chosen
    detection, sweep = Detection.parse(chosen, "the options"), None
    settings = {"predictions": predictions, "truth": truth, "sections": sections, "validation": validation}
    settings["validation_sections"] = validation_sections
    output = Output(out, "evaluate", {"task": "synapses"} | settings | chosen, SCORE_FILES, overwrite)
    scorer = Scorer.of(*_volumes(predictions, truth, "synapses", sections))
    if validation:
        other = Scorer.of(*_volumes(*validation, "synapses", validation_sections))
        if scorer.shares_tissue(other):
            raise ValueError(
                "The validation tissue is also scored, which would flatter it. Give other tissue."
            )
        with progress_bars() as progress:
            sweep = other.sweep(progress)
        detection = other.choose(sweep)
    save_synapses(scorer, detection, sweep, settings, output)


def _volumes(
    predictions: str, truth: str, task: str, sections: str | None = None
) -> tuple["Volume", "Volume"]:
    """`sections` picks from the truth, and from the predictions unless they are only those."""
    from networks.volumes.reading import open_volume
    from networks.volumes.writing import record_name

    found, whole = open_volume(predictions, "probabilities"), open_volume(truth, task)
    span = section_span(sections)
    if len(found) == len(whole):
        return found.part(span), whole.part(span)
    true, record = whole.part(span), found.path.with_name(record_name(found.path.name))
    if record.is_file() and (first := json.loads(record.read_bytes()).get("first_section")) != true.first:
        raise ValueError(
            f"{predictions} holds sections {first}:{first + len(found)}. Give those as --sections."
        )
    return found, true


if __name__ == "__main__":
    run(main, contours, membranes, synapses)

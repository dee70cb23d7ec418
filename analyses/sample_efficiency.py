"""Train on 5%, 10% and 100% of the images, and compare the γ-Net's ODS with a feedforward network's."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from analyses.cli import Device, Out, Overwrite, Scheduler, Steps, TestImages, progress_bars, run
from analyses.cluster import job_map
from analyses.output import SETTINGS, Output
from analyses.process import keep_freed_memory

FILES = [SETTINGS, "report.html", "summary.json", "result.nc", "ods.png", "ods.pdf"]


class Task(StrEnum):
    contours = "contours"
    membranes = "membranes"


def main(
    data: Annotated[Path, Option(metavar="DIR", help="BSDS500, or a volume with labelled neurons.")],
    task: Annotated[Task, Option(help="Picks the default pair of models.")] = Task.contours,
    model: Annotated[
        list[str] | None,
        Option(metavar="M", help="A recipe, or a checkpoint whose recipe to follow. Repeatable."),
    ] = None,
    percent: Annotated[
        list[float] | None,
        Option(min=0.01, max=100, help="Of the training images. Repeatable.", show_default="5, 10, 100"),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Runs of each model at each percentage.")] = 3,
    steps: Steps = None,
    test_images: TestImages = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Train on a share of the images, without augmentation. Finished runs are reused when repeated.

    \b
    Examples:
      python -m analyses.sample_efficiency --data BSR/BSDS500
      python -m analyses.sample_efficiency --task membranes --data snemi3d --seeds 1
    """
    from analyses.reports.sweeps import save_efficiency
    from illusions.sample_efficiency import RECIPES, SHARES, sample_efficiency

    keep_freed_memory()
    # A sweep that gains shares or seeds is the same sweep, and continues in the same folder.
    settings: dict[str, Any] = {
        "data": data,
        "recipes": model or RECIPES[task],
        "steps": steps,
        "test_images": test_images,
    }
    shares = [each / 100 for each in percent] if percent else SHARES
    covers = {"result.nc": [*range(seeds), *shares]}
    output = Output(out, "sample_efficiency", settings, FILES, overwrite, covers)
    with output.reserved() as runs, job_map(scheduler) as run_jobs, progress_bars() as progress:
        result = sample_efficiency(
            folder=runs,
            shares=shares,
            seeds=seeds,
            device=device,
            map=run_jobs,
            progress=progress,
            **settings,
        )
    save_efficiency(result, output)


if __name__ == "__main__":
    run(main)

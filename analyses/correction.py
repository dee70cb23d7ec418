"""Train the tilt illusion away, and test what that costs in contour detection."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from analyses.cli import Device, Out, Overwrite, Scheduler, Seed, Steps, TestImages, progress_bars, run
from analyses.cluster import job_map
from analyses.output import SETTINGS, Output
from analyses.process import keep_freed_memory

FILES = [SETTINGS, "report.html", "summary.json", "result.nc", "curves.png"]


def main(
    data: Annotated[Path, Option(metavar="DIR", help="BSDS500, as officially laid out.")],
    model: Annotated[
        str, Option(metavar="M", help="A shipped contour model or a checkpoint.")
    ] = "gammanet-mini",
    seeds: Annotated[int, Option(min=1, max=100, help="How often to fine-tune each arm.")] = 1,
    steps: Steps = None,
    rate: Annotated[float | None, Option(help="Adam's, in both arms.", show_default="the recipe's")] = None,
    plain_loss: Annotated[
        bool, Option("--plain-loss", help="The paper's loss, with no term on pairs.")
    ] = False,
    test_images: TestImages = None,
    seed: Seed = 0,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune an illusion-corrected network and its control, and compare their contours. It resumes.

    \b
    Example:
      python -m analyses.correction --data BSR/BSDS500 --seeds 5
    """
    from analyses.reports.correction import save_correction
    from illusions.correction.arms import FineTuning
    from illusions.correction.experiment import correction

    keep_freed_memory()
    changes = {"steps": steps, "rate": rate, "pair_weight": 0 if plain_loss else None}
    tuning = FineTuning.parse(
        {name: value for name, value in changes.items() if value is not None}, "the options"
    )
    # A run that gains seeds is the same run, and continues in the same folder.
    settings: dict[str, Any] = {
        "model": model,
        "data": data,
        "tuning": tuning,
        "test_images": test_images,
        "seed": seed,
    }
    output = Output(out, "correction", settings, FILES, overwrite, {"result.nc": range(seeds)})
    with output.reserved() as runs, job_map(scheduler) as run_jobs, progress_bars() as progress:
        result = correction(
            folder=runs,
            seeds=seeds,
            device=device,
            map=run_jobs,
            progress=progress,
            **settings,
        )
    save_correction(result, output)


if __name__ == "__main__":
    run(main)

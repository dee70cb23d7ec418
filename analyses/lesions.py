"""Train lesioned γ-Nets beside the intact one, and give each one's ODS and verdict."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from analyses.cli import Device, Out, Overwrite, Scheduler, Steps, TestImages, progress_bars, run
from analyses.cluster import job_map
from analyses.output import SETTINGS, TILT_FILES, Output
from analyses.process import keep_freed_memory


def main(
    data: Annotated[Path, Option(metavar="DIR", help="BSDS500, as officially laid out.")],
    model: Annotated[
        str, Option(metavar="M", help="A γ-Net's recipe, or a checkpoint whose recipe to follow.")
    ] = "gammanet-short",
    lesion: Annotated[
        list[str] | None, Option(metavar="NAME", help="Such as untied. Repeatable.", show_default="all ten")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Of the intact network, for the noise band.")] = 3,
    steps: Steps = None,
    test_images: TestImages = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Train lesioned γ-Nets beside the intact one. Finished runs are reused when the command is repeated.

    \b
    Example:
      python -m analyses.lesions --data BSR/BSDS500 --lesion one-timestep --lesion local-norm-15
    """
    from analyses.reports.sweeps import save_lesions
    from illusions.lesions import lesion_changes, lesions
    from networks.models.gammanet import GammaNetArchitecture

    keep_freed_memory()
    # A sweep that gains lesions or seeds is the same sweep, and continues in the same folder.
    settings: dict[str, Any] = {"data": data, "recipe": model, "steps": steps, "test_images": test_images}
    covers: dict = {"result.nc": [*range(seeds), *(lesion or lesion_changes(GammaNetArchitecture()))]}
    output = Output(out, "lesions", settings, [SETTINGS, *TILT_FILES, "ods.png"], overwrite, covers)
    with output.reserved() as runs, job_map(scheduler) as run_jobs, progress_bars() as progress:
        result = lesions(
            folder=runs,
            only=lesion or (),
            seeds=seeds,
            device=device,
            map=run_jobs,
            progress=progress,
            **settings,
        )
    save_lesions(result, output)


if __name__ == "__main__":
    run(main)

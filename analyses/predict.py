"""Turn photos into contour maps."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from analyses.cli import Device, Out, Overwrite, progress_bars, run
from analyses.output import Output, file_hash
from analyses.process import keep_freed_memory


def main(
    photos: Annotated[list[Path], Argument(metavar="FILES…", help="Photos, or folders of them.")],
    model: Annotated[str, Option(metavar="M", help="A shipped name or a checkpoint.")] = "gammanet-mini",
    nms: Annotated[bool, Option("--nms", help="Thin the contours by non-maximum suppression.")] = False,
    timesteps: Annotated[bool, Option("--timesteps", help="Also draw a γ-Net's every timestep.")] = False,
    megapixels: Annotated[
        float, Option(min=0.001, max=16, help="Larger photos are shrunk for the model.")
    ] = 1.0,
    device: Device = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn photos into contour maps: NAME.png, of the photo's size, with bright contours on black.

    \b
    Example:
      python -m analyses.predict holiday.jpg more_photos/ --nms
    """
    import numpy as np
    from PIL import Image

    from decoders.fingerprint import weights_hash
    from networks.devices import pick_device
    from networks.images import find_images, read_rgb
    from networks.loading import load_model
    from networks.tasks.contours.prediction import check_predictor, predict_contours

    keep_freed_memory()
    names = _output_names(find_images(photos))
    network = check_predictor(load_model(model), model, timesteps).to(pick_device(device))
    written = {photo: [name, f"timesteps/{name}"] if timesteps else [name] for photo, name in names.items()}
    settings = {"weights": weights_hash(network), "nms": nms, "megapixels": megapixels}
    output = Output(out, "predict", settings, [name for each in written.values() for name in each], overwrite)
    if clash := {(output.folder / name).resolve() for name in names.values()} & {
        each.resolve() for each in names
    }:
        raise ValueError(f"The photo {clash.pop()} would be replaced by a map. Choose another --out.")

    with progress_bars() as progress:
        for done, (path, name) in enumerate(names.items(), 1):
            source = file_hash(path)
            if not all(output.is_done(each, source) for each in written[path]):
                photo = read_rgb(path)
                contours = predict_contours(network, photo, int(1e6 * megapixels), timesteps)
                if timesteps:
                    from analyses.figures.timecourse import timecourse_figure

                    with output.writing(written[path][1], source) as file:
                        timecourse_figure(photo, contours).savefig(file)
                    contours = contours[-1]
                if nms:
                    from networks.tasks.contours.nms import suppress

                    contours = suppress(contours)
                with output.writing(name, source) as file:
                    Image.fromarray(np.rint(255 * contours).astype(np.uint8)).save(file, compress_level=3)
            progress("Predicting", done, len(names))
    print(f"{len(names)} contour map{'s are' if len(names) > 1 else ' is'} in {output.folder}")


def _output_names(photos: Sequence[Path]) -> dict[Path, str]:
    """NAME.png. Where names clash: the suffix is kept, as in a.jpg.png, and then a number is added."""
    stems = Counter(photo.stem.casefold() for photo in photos)
    names: dict[Path, str] = {}
    taken = set()
    for photo in photos:
        name = base = photo.stem if stems[photo.stem.casefold()] == 1 else photo.name
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{base}-{number}"
        taken.add(name.casefold())
        names[photo] = f"{name}.png"
    return names


if __name__ == "__main__":
    run(main)

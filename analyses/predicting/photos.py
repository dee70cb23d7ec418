"""A contour map for each photo."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from analyses.cli import progress_bars
from analyses.output import Output, file_hash
from decoders.threads import threaded_map
from networks.images import find_images, read_rgb
from networks.models.network import Network
from networks.tasks.contours.prediction import predict_contours


def predict_photos(
    network: Network,
    inputs: Sequence[str],
    claim: Callable[..., Output],
    nms: bool,
    timesteps: bool,
    megapixels: float,
) -> None:
    """`claim(settings, made_from)` gives the output folder, from the input of each file's name."""
    names = _output_names(find_images(inputs))
    written = {photo: [name, f"timesteps/{name}"] if timesteps else [name] for photo, name in names.items()}
    made_from = {name: str(photo.resolve()) for photo, each in written.items() for name in each}
    output = claim({"nms": nms, "megapixels": megapixels}, made_from)
    output.refuse_replacing(names, names.values())
    drawing = Lock()  # Matplotlib is not safe in threads.

    def predict(path: Path) -> None:
        source = file_hash(path)
        if all(output.is_done(each, source) for each in written[path]):
            return
        photo = read_rgb(path)
        contours = predict_contours(network, photo, int(1e6 * megapixels), timesteps)
        if timesteps:
            from analyses.figures.timecourse import timecourse_figure

            with drawing, output.writing(written[path][1], source) as file:
                timecourse_figure(photo, contours).savefig(file)
            contours = contours[-1]
        if nms:
            from networks.tasks.contours.nms import suppress

            contours = suppress(contours)
        with output.writing(names[path], source) as file:
            Image.fromarray(np.rint(255 * contours).astype(np.uint8)).save(file, compress_level=3)

    at_once = len(names) if next(network.parameters()).is_cpu else 1
    with progress_bars() as progress, threaded_map(at_once) as run_all:
        for done, _ in enumerate(run_all(predict, names), 1):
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

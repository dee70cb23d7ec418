"""Finding the images and labels of a data set: SNEMI3D, CREMI, VESICLE's, or folders named as theirs are."""

from pathlib import Path
from typing import NamedTuple

from networks.volumes.reading import (
    NAMES,
    Volume,
    check_same_shape,
    is_container,
    open_volume,
    split_folders,
)


class Labelled(NamedTuple):
    images: Volume
    labels: Volume

    def part(self, span: slice) -> "Labelled":
        return Labelled(self.images.part(span), self.labels.part(span))


def find_labelled(path: Path | str, kind: str) -> tuple[Labelled, Labelled | None]:
    """The training volume for `kind`, membranes or synapses, and what the data set itself holds out.

    Where sections are in folders, all those after `train` are held out. Where each split is a file, the
    next one is.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"The data folder {path} does not exist.")
    if is_container(path):
        return _pair(path, path, kind), None
    inner = {each.stem.lower(): each for each in sorted(path.glob("[!.]*"))}
    images, labels = (next((inner[n] for n in NAMES[key] if n in inner), None) for key in ("images", kind))
    if images and labels:
        whole, splits = _pair(images, labels, kind), split_folders(images)
        if len(splits) < 2:
            return whole, None
        count = len(open_volume(splits[0]))
        return whole.part(slice(count)), whole.part(slice(count, None))
    if splits := split_folders(path):
        training, *others = (find_labelled(each, kind)[0] for each in splits[:2])
        return training, next(iter(others), None)
    nested = [each for each in inner.values() if each.is_dir() or is_container(each)]
    if len(nested) == 1 and not (images or labels):
        return find_labelled(nested[0], kind)
    raise FileNotFoundError(
        f"{path} does not hold one labelled volume. Name an HDF5 or Zarr file, or a folder with images "
        f"(called {' or '.join(NAMES['images'])}) and {kind} ({' or '.join(NAMES[kind])})."
    )


def _pair(images: Path, labels: Path, kind: str) -> Labelled:
    pair = Labelled(open_volume(images), open_volume(labels, kind))
    check_same_shape(*pair)
    return pair

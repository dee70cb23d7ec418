"""Finding the images and labels of a data set: SNEMI3D, CREMI, VESICLE's, or folders named as theirs are."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from networks.volumes.reading import (
    HDF5,
    NAMES,
    SPLITS,
    TIFF,
    UnnamedVolumeError,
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


class Splits(NamedTuple):
    """A data set with no splits of its own is all `train`."""

    train: Labelled
    validation: Labelled | None = None
    test: Labelled | None = None


def find_labelled(path: Path | str, kind: str) -> Splits:
    """The images and the labels of `kind`, membranes or synapses."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"The data folder {path} does not exist.")
    if is_container(path):
        return Splits(_pair(path, path, kind))
    volumes = (
        each for each in sorted(path.glob("[!.]*")) if each.is_dir() or each.suffix.lower() in TIFF + HDF5
    )
    inner = {each.stem.lower(): each for each in volumes}
    images, labels = (next((inner[n] for n in NAMES[key] if n in inner), None) for key in ("images", kind))
    if images and labels:
        whole, folders = _pair(images, labels, kind), split_folders(images)
        ends = accumulate((len(open_volume(each)) for each in folders), initial=0)
        parts = {
            each.name: whole.part(slice(*span)) for each, span in zip(folders, pairwise(ends), strict=True)
        }
        return _named(parts, images) if parts else Splits(whole)
    if "train" in inner:
        return _named(
            {name: find_labelled(inner[name], kind).train for name in SPLITS if name in inner}, path
        )
    nested = [each for each in inner.values() if each.is_dir() or is_container(each)]
    if len(nested) == 1 and not (images or labels):
        return find_labelled(nested[0], kind)
    raise FileNotFoundError(f"{path} does not hold one labelled volume. {_advice(kind)}")


def _named(parts: Mapping[str, Labelled], where: Path) -> Splits:
    found = {
        "validation" if name.lower().startswith("val") else name.lower(): part for name, part in parts.items()
    }
    if "train" not in found:
        raise FileNotFoundError(f"{where} has {' and '.join(parts)}, but no train.")
    return Splits(**found)


def _pair(images: Path, labels: Path, kind: str) -> Labelled:
    try:
        pair = Labelled(open_volume(images), open_volume(labels, kind))
    except UnnamedVolumeError:
        pair = None
    if pair is None or (images == labels and pair.images.dataset == pair.labels.dataset):
        raise ValueError(f"Cannot find both images and {kind} in {labels}. {_advice(kind)}")
    check_same_shape(*pair)
    return pair


def _advice(kind: str) -> str:
    return (
        f"Name an HDF5 or Zarr file, or a folder, with images (called {' or '.join(NAMES['images'])}) "
        f"and {kind} ({' or '.join(NAMES[kind])})."
    )

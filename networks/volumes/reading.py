"""Opening a stack of sections without reading it: a folder, a multi-page TIFF, HDF5 or Zarr."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from networks.images import MAX_PIXELS, find_images, read_pixels
from networks.volumes.sections import Section, grey
from networks.volumes.tiff import tiff_sections

TIFF, HDF5 = (".tif", ".tiff"), (".h5", ".hdf", ".hdf5")
SPLITS = ("train", "val", "validate", "validation", "test")
# What data sets call each kind of volume, in order of preference.
NAMES = {
    "images": ("raw", "image", "images", "train-input"),
    "membranes": ("membranes", "neuron_ids", "train-labels", "segmentation", "labels"),
    "synapses": ("synapse", "synapses", "clefts"),
    "probabilities": ("probabilities",),
}
MAX_VOXELS = 2**30  # Of a volume that has to be in memory at once, as in training.


class UnnamedVolumeError(ValueError):
    pass


@dataclass(frozen=True)
class Volume:
    """Indexing reads one section as it is stored. It holds no open file, so it can go to other processes."""

    path: Path
    form: Literal["folder", "tiff", "hdf5", "zarr"]
    sections: tuple[Section, ...]
    plane: tuple[int, ...]
    files: tuple[Path, ...] = ()  # A folder's, one a section.
    dataset: str = ""  # Where it is in an HDF5 or Zarr file.
    first: int = 0  # The number of the first section, if this is a part of a volume.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.plane)

    def __len__(self) -> int:
        return len(self.sections)

    def __getitem__(self, z: int) -> np.ndarray:
        read, where = (
            self.sections[z],
            self.files[z] if self.files else f"section {self.first + z} of {self.path}",
        )
        with _reading(where):
            section = read()
        if section.shape != self.plane:
            raise ValueError(
                f"{where} is {size(section.shape)}, but the first section is {size(self.plane)}."
            )
        if section.dtype.kind not in "buif" or not np.isfinite(section).all():
            raise ValueError(f"{where} holds NaN, infinity or values that are not numbers.")
        return section

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def part(self, span: slice) -> "Volume":
        if not 0 <= (span.start or 0) < (stop := len(self) if span.stop is None else span.stop) <= len(self):
            raise ValueError(f"{self.path} has sections 0:{len(self)}, not {span.start or 0}:{stop}.")
        return replace(
            self, sections=self.sections[span], files=self.files[span], first=self.first + (span.start or 0)
        )

    def load(self, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Every section, after `convert`, in one array."""
        if math.prod(self.shape) > MAX_VOXELS:
            raise ValueError(f"{self.path} has over {MAX_VOXELS:,} voxels, the limit here. Use a part of it.")
        return np.stack([convert(section) for section in self])


def size(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def check_same_shape(one: Volume, other: Volume) -> None:
    if one.shape != other.shape:
        raise ValueError(f"{one.path} is {size(one.shape)}, but {other.path} is {size(other.shape)}.")


def is_container(path: Path) -> bool:
    """Whether `path` is HDF5 or Zarr, which can hold several volumes."""
    return path.suffix.lower() in (*HDF5, ".zarr")


def split_folders(folder: Path) -> list[Path]:
    """Those of `train`, `validation`, `test` and the like that `folder` has, in that order."""
    inner = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()} if folder.is_dir() else {}
    return [inner[name] for name in SPLITS if name in inner]


def open_volume(name: str | Path, kind: str = "images") -> Volume:
    """The volume at a path, or at `FILE.h5:DATASET`. In HDF5 and Zarr, `kind` says which to look for."""
    outer, _, dataset = str(name).rpartition(":")
    path, dataset = (Path(outer), dataset) if is_container(Path(outer)) else (Path(name), "")
    if not path.exists():
        raise FileNotFoundError(f"No file or folder {path}. Check the path.")
    path = path.absolute()
    if is_container(path):
        volume = _open_container(path, dataset.strip("/"), kind)
    elif path.suffix.lower() in TIFF and path.is_file():
        volume = _open_tiff(path)
    else:
        files = tuple(find_images(split_folders(path) or path))
        sections = tuple(partial(_image, file) for file in files)
        volume = Volume(path, "folder", sections, sections[0]().shape, files)
    if not 0 < math.prod(volume.plane) <= MAX_PIXELS or not len(volume):
        raise ValueError(f"{path} is {size(volume.shape)}. A section must have 1 to {MAX_PIXELS:,} pixels.")
    return volume


@contextmanager
def _reading(where: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each codec meets damage with an error of its own.
        raise ValueError(
            f"Cannot read {where}: {str(error).removeprefix(f'Cannot read {where}: ')}"
        ) from error


def _image(path: Path) -> np.ndarray:
    if path.suffix.lower() in TIFF:
        stack = _open_tiff(path)
        if len(stack) > 1:
            raise ValueError(f"{path} is a volume of its own, not one section. Name it, not its folder.")
        return stack.sections[0]()
    return grey(read_pixels(path, backdrop="black"))


def _open_tiff(path: Path) -> Volume:
    with _reading(path):
        return Volume(path, "tiff", *tiff_sections(path))


@contextmanager
def _container(path: Path) -> Iterator[Any]:
    if path.suffix.lower() in HDF5:
        import h5py

        with h5py.File(path, "r") as file:
            yield file
    else:
        import zarr

        yield zarr.open(path, mode="r")


def _shapes(node: Any, name: str = "") -> dict[str, tuple[int, ...]]:
    if hasattr(node, "shape"):
        return {name: node.shape} if len(node.shape or ()) == 3 else {}
    return {
        inner: shape
        for key in node
        for inner, shape in _shapes(node[key], f"{name}/{key}".strip("/")).items()
    }


def _open_container(path: Path, dataset: str, kind: str) -> Volume:
    with _reading(path), _container(path) as root:
        shapes = _shapes(root)
    known = [key for name in NAMES[kind] for key in shapes if key.rpartition("/")[2].lower() == name]
    taken = {name for other, names in NAMES.items() if other != kind for name in names}
    only = [key for key in shapes if len(shapes) == 1 and key.rpartition("/")[2].lower() not in taken]
    found = [key for key in shapes if key == dataset] if dataset else known or only
    if not found or sum(key.rpartition("/")[2] == found[0].rpartition("/")[2] for key in found) > 1:
        listed = ", ".join(shapes) or "none"
        raise UnnamedVolumeError(
            f"Cannot tell where {path} keeps its {kind}. Its 3D arrays: {listed}. Name one as {path}:NAME."
        )
    depth, *plane = shapes[found[0]]
    sections = tuple(partial(_slice, path, found[0], z) for z in range(depth))
    return Volume(
        path, "hdf5" if path.suffix.lower() in HDF5 else "zarr", sections, tuple(plane), dataset=found[0]
    )


def _slice(path: Path, dataset: str, z: int) -> np.ndarray:
    with _container(path) as root:
        return np.asarray((root[dataset] if dataset else root)[z])

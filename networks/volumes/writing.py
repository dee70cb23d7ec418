"""Writing probabilities, a section at a time, in the format of the volume they are for."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from networks.atomic import atomic
from networks.volumes.reading import NAMES, TIFF, Volume

DATASET = NAMES["probabilities"][0]
CHUNK = 1024


def probabilities_name(like: Volume) -> str:
    """The volume's own name. A lone picture becomes a PNG."""
    path = like.path.resolve()
    return f"{path.stem}.png" if like.form == "folder" and path.is_file() else path.name


def record_name(name: str) -> str:
    """Of the file beside a prediction that says what made it, and from which section it starts."""
    return f"{Path(name).stem}-prediction.json"


def write_volume(volume: Volume, path: Path | str) -> None:
    """As float32 in the volume's own format, or as 8-bit PNG where that is a folder of ordinary pictures."""
    with atomic(Path(path)) as draft:
        _write(iter(volume), volume, draft)


def _write(sections: Iterable[np.ndarray], like: Volume, path: Path) -> None:
    import tifffile

    chunks = (1, *(min(side, CHUNK) for side in like.plane))
    if like.form == "tiff":
        large = 4 * math.prod(like.shape) > 2**32 - 2**25
        tifffile.imwrite(
            path, iter(sections), shape=like.shape, dtype="f4", photometric="minisblack", bigtiff=large
        )
    elif like.form == "hdf5":
        import h5py

        # With a file or a cache of its own, HDF5 crashes on a full disk.
        with path.open("w+b") as raw, h5py.File(raw, "w", rdcc_nbytes=0) as file:
            array = file.create_dataset(DATASET, like.shape, "f4", chunks=chunks)
            for z, section in enumerate(sections):
                array[z] = section
    elif like.form == "zarr":
        import zarr

        version = 3 if (like.path / "zarr.json").exists() else 2
        array = zarr.create_array(path, shape=like.shape, dtype="f4", chunks=chunks, zarr_format=version)  # type: ignore[arg-type]
        for z, section in enumerate(sections):
            array[z] = section
    else:
        for name, section in zip(_section_names(like), sections, strict=True):
            target = path if like.path.is_file() else path / name
            target.parent.mkdir(exist_ok=True)
            if target.suffix.lower() in TIFF:
                tifffile.imwrite(target, section)
            else:
                Image.fromarray(np.rint(255 * section).astype(np.uint8)).save(target, compress_level=3)


def _section_names(like: Volume) -> list[str]:
    """Numbered first, where the names alone would clash or come from several folders."""
    names = [file.name if file.suffix.lower() in TIFF else f"{file.stem}.png" for file in like.files]
    if len({name.lower() for name in names}) < len(names) or len({file.parent for file in like.files}) > 1:
        return [f"{z:04}-{name}" for z, name in enumerate(names)]
    return names

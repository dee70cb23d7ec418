"""Finding the sections in a TIFF. Tifffile makes the best of a damaged file, which would lose some unseen."""

import math
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from networks.images import MAX_PIXELS
from networks.volumes.sections import Section, grey

CUT_SHORT = "it is cut short. Copy it again."


def tiff_sections(path: Path) -> tuple[tuple[Section, ...], tuple[int, int]]:
    """What reads each section, and the rows and columns of the first."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        plane = (page.imagelength, page.imagewidth)
        if math.prod(plane) > MAX_PIXELS:
            raise ValueError(f"a section has more than {MAX_PIXELS:,} pixels. Crop it.")
        stacked = [side for side, axis in zip(series.shape, series.axes, strict=True) if axis not in "YXS"]
        if sum(side > 1 for side in stacked) > 1:
            raise ValueError(f"its axes are {series.axes}. Save one channel, as sections×rows×columns.")
        # Three or four sections are often written as the colour planes of one page.
        if page.axes in ("SYX", "ZYX") and len(file.pages) == 1:
            sections = [partial(_page, path, page.offset, z) for z in range(page.shape[0])]
        elif series.is_truncated and series.dataoffset:  # ImageJ lists only the first page of a large stack.
            dtype, count = series.dtype.newbyteorder(file.byteorder), math.prod(stacked)
            sections = [partial(_stored, path, series.dataoffset, dtype, plane, z) for z in range(count)]
        else:
            sections = [partial(_page, path, each.offset) for each in file.pages]
            lost = len(sections) < math.prod(stacked) or file.is_shaped != (series.kind == "shaped")
            if lost or _goes_on(file):
                raise ValueError(CUT_SHORT)
    return tuple(sections), plane


def _goes_on(file: Any) -> bool:
    """Whether more should follow the last page that tifffile finds."""
    last, width = file.pages[-1], file.tiff.offsetsize
    file.filehandle.seek(file.pages.next_page_offset)
    if file.filehandle.read(width) != bytes(width):
        return True
    # A section split from an ImageJ stack may keep the stack's count, but has no further pixels.
    unlisted = (file.imagej_metadata or {}).get("images", 1) > len(file.pages)
    return unlisted and file.filehandle.size >= last.dataoffsets[0] + 2 * last.nbytes


def _page(path: Path, offset: int, z: int | None = None) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        file.filehandle.seek(offset)
        page = tifffile.TiffPage(file, index=0)
        # Tifffile would fill in what is missing with zeros.
        if max(map(add, page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise ValueError(CUT_SHORT)
        pixels = page.asarray()
    return grey(np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels) if z is None else pixels[z]


def _stored(path: Path, offset: int, dtype: np.dtype, plane: tuple[int, int], z: int) -> np.ndarray:
    count = math.prod(plane)
    return np.fromfile(path, dtype, count, offset=offset + z * count * dtype.itemsize).reshape(plane)

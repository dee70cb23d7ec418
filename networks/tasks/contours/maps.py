"""Reading contour maps and their truth, and refusing those that would earn a wrong score."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.io import loadmat

from networks.images import MAX_PIXELS, SUFFIXES, find_images, read_pixels

MAP_SUFFIXES = (*SUFFIXES, ".npy", ".mat")


def read_map(path: str | Path) -> np.ndarray:
    """Contour strengths, H×W in [0, 1], from an image, a `.npy` file, or a `.mat` file (`ucm2` too)."""
    path = Path(path)
    values = _map_among(_read_mat(path), path) if path.suffix.lower() == ".mat" else _read_array(path)
    return check_range(as_strengths(values, str(path)), path)


def check_range(strengths: np.ndarray, path: object) -> np.ndarray:
    """Refuse integers that run from 0 to 1, which would score zero."""
    if 0 < strengths.max() <= np.float32(1 / 255):
        raise ValueError(
            f"{path} is nowhere stronger than 1/255. Scale it to its type's full range: "
            "255 for 8 bits, 65535 for 16 bits, 1 for floats."
        )
    return strengths


def read_truth(path: str | Path) -> np.ndarray:
    """Boundaries as bool, annotators×H×W, from a BSDS `groundTruth` file, a binary image or a `.npy` file."""
    path = Path(path)
    if path.suffix.lower() != ".mat":
        return as_boundaries(_read_array(path), str(path))
    variables = _read_mat(path)
    try:
        drawn = np.stack([cell["Boundaries"].item() for cell in variables["groundTruth"].ravel()])
    except (LookupError, ValueError, AttributeError):
        raise ValueError(
            f"{path} holds {', '.join(variables) or 'nothing'}, but truth needs `groundTruth`, a cell of "
            "structs with `Boundaries` of one size. Give a BSDS groundTruth file or a binary PNG."
        ) from None
    return as_boundaries(drawn, str(path))


def pair_files(predictions: str | Path, truth: str | Path) -> dict[str, tuple[Path, Path]]:
    """Each image's map and truth, paired by name, in the official order (file names as strings).

    A folder of maps must cover all the truth. A single map is scored alone.
    """
    maps, truths = _by_name(predictions), _by_name(truth)
    if not Path(predictions).is_dir():
        [name] = maps
        if Path(truth).is_dir() and name not in truths:
            raise FileNotFoundError(f"No truth named {name} in {truth}. Give a map the name of its truth.")
        return {name: (maps[name], truths.get(name, Path(truth)))}
    if missing := [name for name in truths if name not in maps]:
        raise FileNotFoundError(
            f"{predictions} has no map for {len(missing)} of the {len(truths)} images in {truth}: "
            f"{', '.join(missing[:5])}{'…' * (len(missing) > 5)}. Give each map the name of its truth, "
            "or give a folder with only the truth to score against."
        )
    return {name: (maps[name], path) for name, path in truths.items()}


def as_strengths(values: ArrayLike, name: str) -> np.ndarray:
    """A map as H×W floats in [0, 1]. Unsigned 8-bit and 16-bit values are divided by their maximum."""
    array = np.asarray(values)
    shape = array.shape
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim != 2 or not array.size or array.dtype.kind not in "buif":
        raise ValueError(f"{name} is {array.dtype} of shape {shape}. Give one H×W array of numbers.")
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array / np.iinfo(array.dtype).max
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{name} holds NaN or infinite values. Check the detector that made it.")
    if low < -1e-6 or high > 1 + 1e-6:  # Resizing and averaging overshoot by a rounding error.
        raise ValueError(
            f"{name} runs from {low:g} to {high:g}, but a map must lie in [0, 1]. "
            "Apply a sigmoid to logits, divide 0–255 values by 255, or clip an overshoot."
        )
    return array.astype(np.float64 if array.itemsize > 4 else np.float32).clip(0, 1)


def as_boundaries(values: ArrayLike, name: str) -> np.ndarray:
    """Truth as bool, annotators×H×W, from one binary map or a stack of them."""
    array = np.asarray(values)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}. Give H×W or annotators×H×W truth.")
    boundaries = array > 0
    if not np.array_equal(array, boundaries * array.max()):
        raise ValueError(
            f"{name} is not binary, so it may be a detector's map, region labels or an average over "
            "annotators. Give truth that is 0 off the boundaries and one value on them."
        )
    if not is_thin(boundaries):
        raise ValueError(
            f"{name} marks areas, where truth must mark lines one pixel wide, bright on black. "
            "Invert it, thin it, or take the outlines of its regions."
        )
    return boundaries.reshape(-1, *array.shape[-2:])


def check_pair(strengths: np.ndarray, boundaries: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Refuse a map of the wrong size or polarity for its truth."""
    if strengths.shape != boundaries.shape[1:]:
        sizes = ["×".join(map(str, array.shape[-2:])) for array in (strengths, boundaries)]
        raise ValueError(
            f"{name} is {sizes[0]} (rows×columns) but its truth is {sizes[1]}. "
            "Predict at the size and orientation of the original image."
        )
    if np.mean(strengths > 0.5) > 0.5:
        drawn = boundaries.any(axis=0)
        darker_on_truth = drawn.any() and strengths[drawn].mean() < strengths.mean() - 0.01
        if darker_on_truth or np.median(strengths) > 0.95:
            raise ValueError(f"{name} has dark contours on white. Invert it, so that contours are bright.")
    return strengths, boundaries


def is_thin(binary: np.ndarray) -> bool:
    """Whether at most a quarter of the pixels that are on have all eight neighbours on."""
    inside = binary[..., :-2] & binary[..., 1:-1] & binary[..., 2:]
    inside = inside[..., :-2, :] & inside[..., 1:-1, :] & inside[..., 2:, :]
    return bool(4 * np.count_nonzero(inside) <= np.count_nonzero(binary))


def _by_name(path: str | Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted(find_images(path, MAP_SUFFIXES), key=lambda file: file.name):
        if files.setdefault(file.stem, file) != file:
            raise ValueError(f"{files[file.stem]} and {file} are both for image {file.stem}. Move one away.")
    return files


def _read_array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"Cannot read {path} ({error}). Save a plain array with numpy.save.") from None
        if array.size > MAX_PIXELS:
            raise ValueError(f"{path} has more than {MAX_PIXELS // 10**6} million values. Shrink or crop it.")
        return np.array(array)
    pixels = read_pixels(path, backdrop="black", dtype=np.float64)
    if pixels.ndim == 2:
        return pixels
    if (pixels != pixels[..., :1]).any():
        raise ValueError(f"{path} is in colour, like a photo or a plot. Save contours as a grey image.")
    return pixels[..., 0]


def _read_mat(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            variables = loadmat(file)
        except Exception as error:  # SciPy meets a damaged file with whatever its parser trips over.
            raise ValueError(f"Cannot read {path} ({error}). Save it again, with -v7 in MATLAB.") from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _map_among(variables: dict[str, Any], path: Path) -> np.ndarray:
    matrices = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "buif" and value.squeeze().ndim >= 2
    }
    if "ucm2" in matrices:  # It lies on the grid of pixels and the cracks between them.
        return matrices["ucm2"][2::2, 2::2]
    if len(matrices) != 1:
        raise ValueError(
            f"{path} holds {', '.join(variables) or 'nothing'}, but a map must be `ucm2` or the only full "
            "matrix. Save the map alone, and check that predictions and truth are not swapped."
        )
    return matrices.popitem()[1]

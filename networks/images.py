"""Finding photos and reading them as a viewer would show them."""

import io
import re
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

MAX_PIXELS = 64_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm")
# Pillow goes by content, not by suffix, and would hand a PostScript file to Ghostscript.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


def find_images(paths: str | Path | Iterable[str | Path], suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """The files named and the images directly inside the folders named, each once.

    A folder's images come in numeric order (2.png before 10.png), without hidden files such as `._x.png`.
    """
    found: dict[Path, Path] = {}
    for path in [Path(paths)] if isinstance(paths, str | Path) else map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(f"No file or folder {path}. Check the path.")
        for file in _images_in(path, suffixes) if path.is_dir() else [path]:
            found.setdefault(file.parent.resolve() / file.name, file)
    return list(found.values())


def read_rgb(path: str | Path) -> np.ndarray:
    """A photo as float32, H×W×3, in [0, 1]. See `read_pixels`."""
    pixels = read_pixels(path)
    return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)


def read_pixels(path: str | Path, backdrop: str = "white", dtype: type = np.float32) -> np.ndarray:
    """An image as floats in [0, 1]: H×W if it is stored as plain grey, otherwise H×W×3.

    It is turned upright by its EXIF tag, and `backdrop` shows where it is transparent. An image of more
    than `MAX_PIXELS` is refused before it is decoded.
    """
    too_large = f"it has more than {MAX_PIXELS // 10**6} million pixels. Shrink or crop it."
    with Path(path).open("rb") as file:
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(too_large)
            # The later frames of a phone's JPEG (MPO) are previews and depth maps.
            if getattr(image, "is_animated", False) and image.format != "MPO":
                raise ValueError("it holds several frames. Save each as a file of its own.")
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _intensities(image, backdrop, dtype)
        except Image.DecompressionBombError:
            problem = too_large
        except UnidentifiedImageError:
            problem = f"it is not an image in a known format. Save it as one of {', '.join(_FORMATS)}."
        except (OSError, SyntaxError, ImageCms.PyCMSError) as error:  # A bad PNG chunk is a SyntaxError.
            problem = f"it is damaged ({error}). Copy or save it again."
        except ValueError as error:
            problem = str(error)
    raise ValueError(f"Cannot read {path}: {problem}")


def _intensities(image: Image.Image, backdrop: str, dtype: type) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        white = 1 if image.mode == "F" else 65535
        values: np.ndarray = np.asarray(image).astype(dtype)
        low, high = values.min(), values.max()
        if not 0 <= low <= high <= white:
            raise ValueError(f"its values run from {low:g} to {high:g}. Scale them to between 0 and {white}.")
        return values / white
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        image = ImageCms.buildTransform(inks, ImageCms.createProfile("sRGB"), "CMYK", "RGB").apply(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, backdrop), image.convert("RGBA"))
    return np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")).astype(dtype) / 255


def _images_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    images = [path for path in visible if path.suffix.lower() in suffixes and not path.is_dir()]
    if not images:
        inner = sorted(path.name for path in visible if path.is_dir())
        advice = f"Name one of the folders in it: {', '.join(inner[:8])}." if inner else "Check the path."
        raise FileNotFoundError(f"No {', '.join(suffixes)} files in {folder}. {advice}")
    return sorted(
        images, key=lambda path: (re.sub(r"\d+", lambda number: number[0].zfill(20), path.name), path.name)
    )

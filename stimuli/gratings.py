"""Centre–surround gratings (Linsley et al. 2020, Appendix C)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CANVAS = 500
MAX_SIZE = 4096
LENGTHS = ("radius", "wavelength", "surround_wavelength", "gap", "edge")
_BAND_PIXELS = 30_000  # Drawn at a time, so that temporary arrays stay in the processor's cache.
_Wave = tuple[NDArray[np.float32], NDArray[np.float32]]


@dataclass(frozen=True)
class Grating:
    """A disc of sinusoidal grating on mid-grey, or a centre inside a surround.

    Lengths are in pixels of the 500 px canvas, whatever size it is drawn at. Angles and phases are in
    degrees; orientation 0 is vertical and positive is clockwise. A `surround_…` left as None is the centre's.
    """

    radius: float
    """Of the whole stimulus. With a surround, the centre has half of it."""
    wavelength: float
    orientation: float
    phase: float = 0.0
    delta: float | None = None
    """Surround minus centre orientation. None is a single grating that fills `radius`."""
    surround_phase: float | None = None
    contrast: float = 1.0
    """Michelson contrast."""
    surround_contrast: float | None = None
    surround_wavelength: float | None = None
    gap: float = 0.0
    """Width of a grey ring, taken from the surround's inner side."""
    edge: float = 0.0
    """Width of the raised cosine that straddles each border. 0 is a hard edge."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                continue
            if not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, not {value}.")
            if name.endswith("contrast") and not 0 <= value <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {value:g}.")
            if name in ("gap", "edge") and value < 0:
                raise ValueError(f"{name} must be 0 or more, not {value:g}.")
            if name.endswith(("radius", "wavelength")) and value <= 0:
                raise ValueError(f"{name} must be more than 0, not {value:g}.")
        if self.delta is not None and self.gap >= self.radius / 2:
            raise ValueError(
                f"A gap of {self.gap:g} leaves no surround. "
                f"Keep it under half the radius, {self.radius / 2:g}."
            )
        if self.edge > 2 * self.centre_radius:
            raise ValueError(
                f"An edge of {self.edge:g} would fade the middle of the grating. "
                f"Keep it within the centre's diameter, {2 * self.centre_radius:g}."
            )

    @property
    def centre_radius(self) -> float:
        return self.radius if self.delta is None else self.radius / 2


def check_drawable(grating: Grating, size: int) -> None:
    """Refuse a grating that `size` × `size` pixels cannot show as specified."""
    if not 1 <= size <= MAX_SIZE or size != int(size):
        raise ValueError(f"size must be a whole number of pixels from 1 to {MAX_SIZE}, not {size}.")
    if grating.radius + grating.edge / 2 > CANVAS / 2:
        raise ValueError(
            f"A radius of {grating.radius:g} px with an edge of {grating.edge:g} px does not fit the "
            f"{CANVAS} px canvas. Keep radius + edge/2 within {CANVAS // 2}."
        )
    pixel = CANVAS / size
    wavelength = grating.wavelength
    if grating.delta is not None:
        wavelength = min(wavelength, _or(grating.surround_wavelength, wavelength))
    if wavelength <= 2 * pixel:
        raise ValueError(
            f"A wavelength of {wavelength:g} px would alias when the canvas is drawn at {size} px: a cycle "
            f"needs more than two pixels. Use a wavelength over {2 * pixel:.4g} or a larger size."
        )
    if grating.centre_radius < pixel:
        raise ValueError(
            f"The centre's radius of {grating.centre_radius:g} px is under one pixel when the canvas is "
            f"drawn at {size} px. Use a larger radius or size."
        )


def render(grating: Grating, size: int = CANVAS) -> NDArray[np.float32]:
    """Draw the canvas at `size` × `size` pixels, as luminance in [0, 1] with row 0 at the top."""
    check_drawable(grating, size)
    x = (np.arange(size) - (size - 1) / 2) * (CANVAS / size)
    image = np.full((size, size), 0.5, np.float32)
    centre = _wave(x, grating.wavelength, grating.orientation, grating.phase, grating.contrast)
    _add_region(image, x, centre, 0, grating.centre_radius, grating.edge)
    if grating.delta is not None:
        surround = _wave(
            x,
            _or(grating.surround_wavelength, grating.wavelength),
            grating.orientation + grating.delta,
            _or(grating.surround_phase, grating.phase),
            _or(grating.surround_contrast, grating.contrast),
        )
        _add_region(image, x, surround, grating.centre_radius + grating.gap, grating.radius, grating.edge)
    return image.clip(0, 1, out=image)


def to_grey_levels(image: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Round values in [0, 1] to eight bits."""
    return np.rint(image * 255).astype(np.uint8)


def _wave(
    x: NDArray[np.float64], wavelength: float, orientation: float, phase: float, contrast: float
) -> _Wave:
    """Return two matrices whose product is contrast/2 · cos(2π(x cos θ − y sin θ)/λ − φ), with y up.

    The wave has rank two, as cos(a + b) = cos a cos b − sin a sin b.
    """
    theta, frequency = math.radians(orientation), 2 * math.pi / wavelength
    across = frequency * math.cos(theta) * x - math.radians(phase)
    down = frequency * math.sin(theta) * x
    rows = np.array([np.cos(down), -np.sin(down)], dtype=np.float32)
    columns = (contrast / 2 * np.array([np.cos(across), np.sin(across)])).astype(np.float32)
    return rows.T, columns


def _add_region(
    image: NDArray[np.float32], x: NDArray[np.float64], wave: _Wave, inner: float, outer: float, edge: float
) -> None:
    """Add the wave between two radii, touching only the square that holds them."""
    start = int(np.searchsorted(x, -outer - edge / 2))
    box = slice(start, len(x) - start)
    square, rows, columns = image[box, box], wave[0][box], wave[1][:, box]
    x_squared = np.square(x[box], dtype=np.float32)
    height = _BAND_PIXELS // len(square)
    for band in (slice(top, top + height) for top in range(0, len(square), height)):
        squared_distance = x_squared[band, None] + x_squared
        signal = _disc(squared_distance, outer, edge)
        if inner:
            signal -= _disc(squared_distance, inner, edge)
        signal *= rows[band] @ columns
        square[band] += signal


def _disc(squared_distance: NDArray[np.float32], radius: float, edge: float) -> NDArray[np.float32]:
    """Return 1 inside `radius` and 0 outside."""
    if edge == 0:
        return (squared_distance <= np.float32(radius**2)).astype(np.float32)
    outside = np.sqrt(squared_distance) - float(radius)
    return 0.5 - 0.5 * np.sin(math.pi * (outside / float(edge)).clip(-0.5, 0.5))


def _or(value: float | None, default: float) -> float:
    return default if value is None else value

"""Visual degrees on a monitor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from stimuli.gratings import CANVAS, LENGTHS, MAX_SIZE, Grating, check_drawable


@dataclass(frozen=True)
class Monitor:
    """The picture's `width` and the viewing `distance` in centimetres, and its width in `pixels`."""

    width: float
    distance: float
    pixels: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise ValueError(f"The monitor's {name} must be more than 0, not {value}.")

    @property
    def pixels_per_degree(self) -> float:
        """At the line of sight, and applied to the whole screen, as in PsychoPy's "deg" units."""
        return math.radians(self.distance) * self.pixels / self.width

    def to_canvas(self, parameters: Mapping[str, float], size: int) -> dict[str, float]:
        """Turn a grating's lengths from degrees into canvas pixels, for a canvas shown `size` px wide."""
        scale = self.pixels_per_degree * CANVAS / size
        return {name: value * scale if name in LENGTHS else value for name, value in parameters.items()}

    def fit_canvas(self, **degrees: float) -> tuple[Grating, int]:
        """Return the grating with these lengths in degrees, and the size in screen pixels to draw it at."""
        asked = Grating(**degrees)
        diameter = (2 * asked.radius + asked.edge) * self.pixels_per_degree
        if diameter > min(self.pixels, MAX_SIZE - 3):
            raise ValueError(f"A grating {diameter:.0f} px across is too large. Use a smaller radius.")
        size = 2 * math.floor(diameter / 2 + 1.5)
        grating = Grating(**self.to_canvas(degrees, size))
        finest = min(asked.wavelength, asked.surround_wavelength or math.inf)
        if finest * self.pixels_per_degree <= 2:
            raise ValueError(
                f"A wavelength of {finest:g}° would alias on this monitor: a cycle needs more than two "
                f"pixels. Use a wavelength over {2 / self.pixels_per_degree:.3g}° or sit further away."
            )
        check_drawable(grating, size)
        return grating, size

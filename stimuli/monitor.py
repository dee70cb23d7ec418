"""Visual degrees on a monitor."""

import math
from dataclasses import dataclass

from stimuli.gratings import CANVAS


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

    def canvas_per_degree(self, size: int) -> float:
        """Canvas pixels in a degree, when the canvas is drawn at `size` and shown pixel for pixel."""
        return self.pixels_per_degree * CANVAS / size

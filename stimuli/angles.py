"""Arithmetic on circular features."""

from typing import Any


def wrap[Angle: Any](angle: Angle, period: float = 180.0) -> Angle:
    """Bring a number or an array into [−period/2, period/2)."""
    # The second modulo catches a tiny negative number, whose first rounds up to the period itself.
    return (angle + period / 2) % period % period - period / 2

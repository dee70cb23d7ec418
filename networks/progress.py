"""How long work tells its caller how far it has come."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]  # What is being done, how much of it is done, and the total.

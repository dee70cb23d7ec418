"""The look that all figures share."""

import matplotlib
from matplotlib.figure import Figure

# The Okabe–Ito colours, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # Text stays editable, as journals ask.
        "text.parse_math": False,  # A $ in a user's model name is a $.
    }
)


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches, which needs no display."""
    return Figure(figsize=(width, height), dpi=200, layout="constrained")

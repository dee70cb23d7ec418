"""Loops compiled by numba for what torch does slowly on a CPU. Each agrees with torch to rounding."""

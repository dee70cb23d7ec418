"""The commands. `python -m analyses` lists them."""

"""Object contours in photographs (BSDS500)."""

"""Parameters to pixels, and tables of conditions."""

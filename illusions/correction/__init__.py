"""Training the illusion away, and measuring what that costs (Linsley et al. 2020, Section 5)."""

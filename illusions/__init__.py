"""Experiments, with their statistics and verdicts."""

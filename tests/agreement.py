"""Comparing a fast path with torch's own operations."""

import torch


def shaken(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return module


def assert_agree(found, expected, inputs, exact_inputs=None, tolerance=2e-5):
    """The outputs, and their gradients by every input."""
    above = torch.randn_like(found)
    gradients = torch.autograd.grad(found, inputs, above)
    exact = torch.autograd.grad(expected, exact_inputs or inputs, above.double())
    for ours, theirs in zip((found, *gradients), (expected, *exact), strict=True):
        assert (ours - theirs).abs().max() < tolerance * theirs.abs().max()

"""Cross-entropy against the share of annotators who marked each pixel. A negative share is ignored."""

from torch import Tensor
from torch.nn.functional import softplus


def _weighted(logits: Tensor, on: Tensor, off: Tensor) -> Tensor:
    return (on * softplus(-logits) + off * softplus(logits)).mean()


def balanced_loss(logits: Tensor, consensus: Tensor, threshold: float = 0.5) -> Tensor:
    """The papers' loss: each image's two classes weigh about the same, and doubtful pixels nothing."""
    positive, negative = consensus >= threshold, consensus == 0
    p, q = (mask.sum((1, 2, 3), keepdim=True) for mask in (positive, negative))
    total = (p + q).clamp(min=1)
    return _weighted(logits, positive * q / total, negative * 1.1 * p / total)


def consensus_loss(logits: Tensor, consensus: Tensor, contour_weight: float) -> Tensor:
    """Every annotator's mark counts. Unlike `balanced_loss`, it also learns from a crop with no contour."""
    return _weighted(logits, contour_weight * consensus.clamp(min=0), (1 - consensus) * (consensus >= 0))

"""Link potentials: two [links, topics] tensors in, one log score for each link out."""

from torch import Tensor

__all__ = ["dirichlet", "quadratic"]


def dirichlet(source: Tensor, target: Tensor) -> Tensor:
    """The paper's potential (Eq 6): the target's proportions are pseudo-counts for the source."""
    return (target * source.log()).sum(-1)


def quadratic(source: Tensor, target: Tensor) -> Tensor:
    """NetPLSA's potential (Eq 12): minus half the squared distance."""
    return -0.5 * (source - target).square().sum(-1)

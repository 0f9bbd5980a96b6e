"""Closed-form expectations, which spare `vb` its draws.

A potential may carry an attribute `expected(source, target, **link_columns)`. It is given two
`Moments` and returns the potential's mean for each link, with the two ends independent.
"""

from typing import Any, Protocol

import torch
from torch import Tensor


class Moments(Protocol):
    """Entry-by-entry expectations of some rows, each [links, topics]."""

    @property
    def mean(self) -> Tensor: ...

    @property
    def log(self) -> Tensor: ...

    @property
    def square(self) -> Tensor: ...


def log(site: Tensor, *index: Any) -> Tensor:
    """`site[..., *index].log()`, or under `vb` its expectation: for terms linear in it only."""
    moments = getattr(site, "moments", None)
    if moments is not None:
        return moments.log[..., *index].to(site.dtype)
    return site[..., *index].clamp(min=torch.finfo(site.dtype).tiny).log()


def bilinear(potential: Any) -> Any:
    """Mark a potential as linear in each of its two ends, which also makes its sum cheaper."""
    potential.bilinear = True
    potential.expected = lambda source, target: potential(source.mean, target.mean)
    return potential


def dirichlet(source: Moments, target: Moments) -> Tensor:
    return (target.mean * source.log).sum(-1)


def quadratic(source: Moments, target: Moments) -> Tensor:
    return (source.mean * target.mean - 0.5 * (source.square + target.square)).sum(-1)

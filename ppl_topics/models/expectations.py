"""Closed-form expectations, which spare `vb` its draws.

A potential may carry an attribute `expected(source, target, **link_columns)`. It is given two
`Moments` and returns the potential's mean for each link, with the two ends independent.
"""

from typing import Any, Protocol

from torch import Tensor

from ppl_topics.models import potentials


class Moments(Protocol):
    """Entry-by-entry expectations of some rows, each [links, topics]."""

    @property
    def mean(self) -> Tensor: ...

    @property
    def log(self) -> Tensor: ...

    @property
    def square(self) -> Tensor: ...


def log(site: Tensor) -> Tensor:
    """`site.log()`, or under `vb` its expectation: only for terms that are linear in it."""
    moments = getattr(site, "moments", None)
    return site.log() if moments is None else moments.log.to(site.dtype)


def bilinear(potential: Any) -> Any:
    """Mark a potential as linear in each of its two ends, which also makes its sum cheaper."""
    potential.bilinear = True
    potential.expected = lambda source, target: potential(source.mean, target.mean)
    return potential


def _dirichlet(source: Moments, target: Moments) -> Tensor:
    return (target.mean * source.log).sum(-1)


def _quadratic(source: Moments, target: Moments) -> Tensor:
    return (source.mean * target.mean - 0.5 * (source.square + target.square)).sum(-1)


vars(potentials.dirichlet)["expected"] = _dirichlet
vars(potentials.quadratic)["expected"] = _quadratic

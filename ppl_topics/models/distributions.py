"""Pyro's Dirichlet, factor and plate as the blocks use them, and expectations for `vb`."""

from typing import Any, Protocol

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.data import DocumentNetwork

# The product of two is still a normal number.
_LEAST_LOG = {torch.float32: -40.0, torch.float64: -340.0}


def unexpanded(tensor: Tensor) -> Tensor:
    """`tensor` with every broadcast dimension cut back to size 1."""
    if tensor.requires_grad:
        return tensor
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def log_normaliser(concentration: Tensor) -> Tensor:
    """-log B(concentration) in float64, computed once for each distinct row."""
    distinct = unexpanded(concentration).double()
    repeats = concentration.shape[-1] // distinct.shape[-1]
    return (distinct.sum(-1) * repeats).lgamma() - distinct.lgamma().sum(-1) * repeats


class Dirichlet(dist.Dirichlet):
    """Pyro's Dirichlet, without a log-gamma call for each entry of a broadcast concentration."""

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Dirichlet":
        if tuple(batch_shape) == self.batch_shape:
            return self
        return Dirichlet(self.concentration.expand(*batch_shape, -1), validate_args=False)

    def precise_log_prob(self, value: Tensor) -> Tensor:
        """`log_prob` in float64, whatever the precision of `value`."""
        pseudo_counts = unexpanded(self.concentration) - 1
        # Where a softmax has underflowed, zero times -inf must not become NaN.
        logs = value.clamp(min=torch.finfo(value.dtype).tiny).log()
        terms = (pseudo_counts * logs).sum(-1, dtype=torch.float64)
        return terms + log_normaliser(self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.precise_log_prob(value).to(value.dtype)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """In log space: far below 1, Gamma draws underflow, and leave uniform rows."""
        return from_logs(self.log_rsample(sample_shape))

    def log_rsample(self, sample_shape: Any = ()) -> Tensor:
        # Gamma(a) is distributed as Gamma(a + 1) U^(1/a).
        shape = self.concentration.expand(self.shape(torch.Size(sample_shape)))
        boosted = dist.Gamma(shape + 1, 1.0, validate_args=False).rsample()
        logs = boosted.log() + torch.rand_like(shape).neg_().log1p_() / shape
        return logs.log_softmax(-1)


def from_logs(logs: Tensor) -> Tensor:
    return logs.clamp(min=_LEAST_LOG[logs.dtype]).exp()


class Factor(dist.Unit):
    """A sum held in float64. Pyro's samplers take on its precision, so they see the model's."""

    def __init__(self, log_factor: Tensor, dtype: torch.dtype) -> None:
        super().__init__(log_factor, validate_args=False)
        self.dtype = dtype

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Factor":
        return Factor(self.log_factor.expand(batch_shape), self.dtype)

    def precise_log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value)

    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value).to(self.dtype)


class DocumentPlate(str):
    """The name of a plate that runs over documents."""


def documents(net: DocumentNetwork, name: str) -> pyro.plate:
    """A plate over the documents, for a site of your own with a value for each.

    New documents and minibatches then get their own rows of that site.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    name : str
        The name of the site, from which the plate's own is made.

    Returns
    -------
    pyro.plate
        To use in a `with` statement.

    Examples
    --------
    >>> with blocks.documents(net, "popularity"):
    ...     popularity = pyro.sample("popularity", dist.Gamma(3.0, 2.0))
    >>> popularity.shape
    torch.Size([60])
    """
    return pyro.plate(DocumentPlate(f"{name}_documents"), len(net), dim=-1)


# Closed-form expectations, which spare `vb` its draws.
#
# A potential may carry an attribute `expected(source, target, **link_columns)`. It is given two
# `Moments` and returns the potential's mean for each link, with the two ends independent.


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


def derived(name: str, value: Tensor, declared: dict[str, Any]) -> None:
    """`pyro.deterministic`, with the axes that tables and ArviZ label it by."""
    fn = dist.Delta(value, event_dim=len(declared["axes"])).mask(False)
    infer: Any = _compat.DETERMINISTIC | declared
    pyro.sample(name, fn, obs=value, infer=infer)

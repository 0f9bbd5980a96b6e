"""The RTM's link probabilities, each with the sites that hold its coefficients.

Absent links are unobserved, so the observed ones alone would drive every probability to 1. Chang
and Blei add `rho` pseudo-observations of a non-link, shared among the pairs of topics as two
documents drawn from the prior would share them.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_amount
from ppl_topics.models import distributions, priors, tensors
from ppl_topics.models.distributions import Dirichlet, unexpanded
from ppl_topics.models.links import Potential
from ppl_topics.models.priors import Concentration
from ppl_topics.models.settings import chosen

_COEFFICIENT_SCALE = 10.0


def non_links(net: DocumentNetwork, topics: int, alpha: Concentration, rho: float | None) -> Tensor:
    """[topics, topics]: `rho` shared out by the prior's mean.

    Unset, it is the links times the topics. A topic has about 1 / K of the links but 1 / K² of the
    non-links, so with fewer its probability sits near 1 and the links barely shape the topics.
    """
    if rho is None:
        rho = chosen("rho", _default_rho, net, topics)
    require_amount("rho", rho, finite=True)
    shares = torch.full((topics,), 1 / topics)
    if alpha is not None and not isinstance(alpha, Real):
        alpha = priors.by_label("alpha", alpha, net.ids, axis=0)
        rows = unexpanded(priors.dirichlet("alpha", alpha, (len(net), topics)).concentration)
        shares = (rows / rows.expand(-1, topics).sum(-1, keepdim=True)).mean(0).expand(topics)
    return float(rho) * torch.outer(shares, shares)


def _default_rho(net: DocumentNetwork, topics: int) -> float:
    links = sum(s.matrix.sum() / (1 if s.directed else 2) for s in net.link_sets.values())
    return float(links * topics)


def exponential(non_links: Tensor, directed: bool) -> Potential:
    """log p = Σ_k c_k source_k target_k + nu, or source · C target for directed links.

    The sites hold [link, no link] probabilities: "same_topic" is exp(c + nu), "other_topics" is
    exp(nu), and "topic_pairs" is exp(C). The regulariser is then a conjugate prior, so an ordinary
    EM step lands on its closed-form maximum.
    """
    if directed:
        pairs = _log_chance("topic_pairs", non_links, ("topic", "target_topic"), smoothing=1.0)
        return distributions.bilinear(_form(pairs, True))
    same = _log_chance("same_topic", non_links.diagonal(), ("topic",))
    other = _log_chance("other_topics", _off_diagonal(non_links), ())
    return distributions.bilinear(_form(same - other[..., None], False, other))


def sigmoid(non_links: Tensor, directed: bool) -> Potential:
    """logit p = Σ_k c_k source_k target_k + nu, or source · C target + nu for directed links."""
    axes = ("topic", "target_topic") if directed else ("topic",)
    prior = dist.Normal(0.0, _COEFFICIENT_SCALE)
    infer: Any = {"axes": axes}
    shape = non_links.shape[: len(axes)]
    coefficients = pyro.sample("link_coefficients", prior.expand(shape).to_event(), infer=infer)
    coefficients = tensors.shared(coefficients, len(axes))
    intercept = tensors.shared(pyro.sample("link_intercept", prior), 0)
    pure_pairs = (coefficients if directed else coefficients.diag_embed()) + intercept[
        ..., None, None
    ]
    absent = (non_links * logsigmoid(-pure_pairs.double())).sum((-2, -1))
    pyro.factor("non_links", absent[..., None] if absent.dim() else absent)
    logit = _form(coefficients, directed, intercept)

    def log_probability(source: Tensor, target: Tensor) -> Tensor:
        return logsigmoid(logit(source, target))

    return log_probability


def _form(coefficients: Tensor, directed: bool, intercept: Tensor | None = None) -> Potential:
    offset = 0.0 if intercept is None else intercept[..., None]

    def log_probability(source: Tensor, target: Tensor) -> Tensor:
        if directed:
            return ((source @ coefficients) * target).sum(-1) + offset
        return tensors.weighted_sum(source * target, coefficients) + offset

    return log_probability


def _log_chance(
    name: str, non_links: Tensor, axes: tuple[str, ...], smoothing: float = 0.0
) -> Tensor:
    concentration = torch.stack([torch.zeros_like(non_links), non_links], -1) + (1 + smoothing)
    prior = Dirichlet(concentration, validate_args=False).to_event(len(axes))
    infer: Any = {"axes": (*axes, "outcome")}
    return tensors.shared(distributions.log(pyro.sample(name, prior, infer=infer), 0), len(axes))


def _off_diagonal(matrix: Tensor) -> Tensor:
    return (matrix.sum() - matrix.trace()).clamp(min=0)


def named(link: Any) -> Callable[[Tensor, bool], Potential]:
    known = {"exponential": exponential, "sigmoid": sigmoid}
    if not callable(link) and (not isinstance(link, str) or link.lower() not in known):
        raise InputError(f'link must be "exponential" or "sigmoid", not {link!r}.')
    return link if callable(link) else known[link.lower()]

"""The RTM's link probabilities, each with the sites that hold its coefficients.

By default the links are observed as choices, and the coefficients are effect sizes. In Chang and
Blei's form absent links are unobserved, so the observed ones alone would drive every probability
to 1. They add `rho` pseudo-observations of a non-link, shared among the pairs of topics as two
documents drawn from the prior would share them.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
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
_PAIRS = 2000  # drawn at random, to find the intercept


def effect_sizes(net: DocumentNetwork, zbar: Tensor, link: Any) -> Potential:
    """The score of a link less its intercept, which a choice among alternatives does not need.

    The sites that `link` would have are derived, with the intercept that gives the links' density.
    """
    topics, directed = zbar.shape[-1], net.directed
    axes = ("topic", "target_topic") if directed else ("topic",)
    scale = 1 + 4 * torch.eye(topics) if directed else torch.full((topics,), 5.0)
    infer: Any = {"axes": axes, "initial": torch.zeros(())}
    prior = dist.Normal(0.0, scale).to_event()
    coefficients = tensors.shared(pyro.sample("link_coefficients", prior, infer=infer), len(axes))
    score = _form(coefficients, directed)
    with torch.no_grad():
        rows = tensors.cached(
            net, "pairs", lambda: np.random.default_rng(0).integers(len(net), size=(2, _PAIRS))
        )
        by_chance = score(zbar[..., rows[0], :], zbar[..., rows[1], :]).logsumexp(-1) - np.log(
            _PAIRS
        )
        intercept = priors.default("link_density", _log_density, net) - by_chance
        if link is sigmoid:
            distributions.derived("link_intercept", intercept, {"axes": ()})
        else:
            logs = coefficients + intercept.reshape(intercept.shape + (1,) * len(axes))
            _derive_chance("topic_pairs" if directed else "same_topic", logs, axes)
            if not directed:
                _derive_chance("other_topics", intercept, ())
    return distributions.bilinear(score)


def _log_density(net: DocumentNetwork) -> float:
    return float(np.log((net.links.nnz + 0.5) / len(net) ** 2))


def _derive_chance(name: str, logs: Tensor, axes: tuple[str, ...]) -> None:
    outcomes = torch.stack([logs.exp(), (-logs.expm1()).clamp(min=0)], -1)
    distributions.derived(name, outcomes, {"axes": (*axes, "outcome")})


def non_links(net: DocumentNetwork, topics: int, alpha: Concentration, rho: float | None) -> Tensor:
    """[topics, topics]: `rho` shared out by the prior's mean.

    For a user's own link function it is by default the links times the topics, since a topic has
    about 1 / K of the links but 1 / K² of the non-links.
    """
    if rho is None:
        rho = chosen("rho", default_rho, net, topics)
    require_amount("rho", rho, finite=True)
    shares = torch.full((topics,), 1 / topics)
    if alpha is not None and not isinstance(alpha, Real):
        alpha = priors.by_label("alpha", alpha, net.ids, axis=0)
        rows = unexpanded(priors.dirichlet("alpha", alpha, (len(net), topics)).concentration)
        shares = (rows / rows.expand(-1, topics).sum(-1, keepdim=True)).mean(0).expand(topics)
    return float(rho) * torch.outer(shares, shares)


def default_rho(net: DocumentNetwork, topics: int) -> float:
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

    def weighted_product(source: Tensor, target: Tensor) -> Tensor:
        if directed:
            return ((source @ coefficients) * target).sum(-1) + offset
        return tensors.weighted_sum(source * target, coefficients) + offset

    return weighted_product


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

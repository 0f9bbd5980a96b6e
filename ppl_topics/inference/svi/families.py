"""The default guide's distributions: a Dirichlet for a simplex, else a transformed normal."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.inference.guides import Family
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, base_support
from ppl_topics.inference.svi.natural import LOG_RANGE
from ppl_topics.models.distributions import Dirichlet, from_logs, unexpanded

_FIRST_SPREAD = 0.05


class _WithLogs(Dirichlet):
    """A draw carries its `logs`, which may lie far below the least value that it can hold."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        value = from_logs(logs := self.log_rsample(sample_shape))
        vars(value)["logs"] = logs
        return value


def _dirichlet(log_shares: Tensor, log_size: Tensor, kind: Any = Dirichlet) -> Dirichlet:
    # The size is redundant, but lets a user's optimiser sharpen or spread a row in one move.
    return kind((log_shares + log_size).clamp(*LOG_RANGE).exp(), validate_args=False)


def _normal(support: constraints.Constraint, loc: Tensor, log_scale: Tensor) -> Any:
    onto, base = biject_to(support), dist.Normal(loc, log_scale.exp())
    support = base_support(support)
    if support is constraints.real:
        return base
    if biject_to(support).domain.event_dim == 0:  # keeps the documents a batch dimension
        onto = biject_to(support)
    return dist.TransformedDistribution(base, [onto])


def distribution(site: Latent, arguments: Mapping[str, Tensor]) -> Any:
    simplex = partial(_dirichlet, kind=_WithLogs)
    fn = simplex(**arguments) if site.is_simplex else _normal(site.support, **arguments)
    return fn.to_event(site.event_dim - fn.event_dim)


def family(site: Latent, arguments: Mapping[str, Tensor]) -> Family:
    make = _dirichlet if site.is_simplex else partial(_normal, site.support)
    return make, {name: (value, constraints.real) for name, value in arguments.items()}


def argument_names(site: Latent) -> tuple[str, str]:
    return ("log_shares", "log_size") if site.is_simplex else ("loc", "log_scale")


def first_arguments(
    problem: Problem, site: Latent, latents: Mapping[str, Tensor], lengths: Tensor
) -> dict[str, Tensor]:
    """Centred on the start. A Dirichlet is as sharp as the words behind it make it."""
    value, theta = latents[site.name].detach(), problem.structure.theta
    if not site.is_simplex:
        loc = biject_to(site.support).inv(value).clone()
        return {"loc": loc, "log_scale": torch.full_like(loc, _FIRST_SPREAD).log()}
    if site.per_document:
        words = lengths.reshape(-1, *[1] * (value.dim() - 1))
    elif site.name == problem.structure.beta and theta:
        words = (lengths @ latents[theta])[:, None]
    else:
        words = lengths.sum() / (value.numel() // value.shape[-1])
    prior = 1.0 if site.concentration is None else unexpanded(site.concentration)
    log_shares = (value * words).add_(prior).log_().contiguous()
    return {"log_shares": log_shares, "log_size": torch.zeros_like(log_shares[..., :1])}

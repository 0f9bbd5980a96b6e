"""The default guide's distributions, and natural-gradient steps for its Dirichlets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.inference.method import Family
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, base_support
from ppl_topics.models.distributions import Dirichlet, from_logs, unexpanded

LOG_RANGE = -12.0, 25.0
_LEAST_RATIO = 0.3
_LONGEST_MOVE = 0.3  # as a share of a row's counts
_MOST_RESCALING = 0.5  # of a whole row, whose total the draws say little about
# A row whose successive gradients have a cosine below this has overshot, and is slowed.
_REVERSAL = -0.5
_RECOVERY = 0.9


def _shortfall(concentration: Tensor) -> Tensor:
    """a - 1 / trigamma(a), to 4%. Sums of this do not cancel, as those of 1 / trigamma would."""
    product = concentration * (concentration + 1)
    return product / (2 * product + 1)


class NaturalGradient:
    """At a rate of 1, and without noise, a step is the mean-field update (Hoffman et al., 2013).

    It has what `PyroOptim` asks of an optimiser. Torch's base class takes a second to import.
    """

    def __init__(self, params: list[Tensor], lr: float) -> None:
        (self.leaf,) = params
        self.param_groups: list[dict[str, Any]] = [{"lr": lr}]

    @torch.no_grad()
    def step(self) -> None:
        leaf, (state,) = self.leaf, self.param_groups
        if leaf.grad is None or leaf.shape[-1] == 1:  # a row's size moves with its entries
            return
        # The inverse Fisher information is diagonal, plus rank one.
        a = leaf.exp()
        shortfall = _shortfall(a)
        diagonal = (2 * a + 1) * shortfall / (a + 1)  # 1 / trigamma(a), as a share of a
        counts = -leaf.grad * diagonal
        total = a.sum(-1, keepdim=True)
        rest = shortfall.sum(-1, keepdim=True) - _shortfall(total)
        rate = state["lr"] / self._damping(state, counts * (a * diagonal).rsqrt())
        rate = rate.minimum(_LONGEST_MOVE * total / counts.abs().sum(-1, keepdim=True))
        shared = rate * counts.sum(-1, keepdim=True) / rest.clamp(min=1e-12)
        shared = shared.clamp_(-_MOST_RESCALING, _MOST_RESCALING)
        ratio = counts.div_(a).mul_(rate).addcmul_(shared, diagonal).add_(1)
        leaf.add_(ratio.clamp_(min=_LEAST_RATIO).log_()).clamp_(*LOG_RANGE)

    @staticmethod
    def _damping(state: dict[str, Any], whitened: Tensor) -> Tensor:
        heading = whitened / whitened.square().sum(-1, keepdim=True).sqrt().clamp(min=1e-20)
        cosine = (heading * state.get("heading", 0)).sum(-1, keepdim=True)
        change = (_REVERSAL - cosine).mul_(2).exp_().clamp_(min=_RECOVERY)
        state.update(heading=heading, damping=(change * state.get("damping", 1)).clamp_(1, 1e4))
        return state["damping"]

    def state_dict(self) -> dict[str, Any]:
        return {"param_groups": self.param_groups}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.param_groups[0].update(saved["param_groups"][0])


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

"""The guides that fits hand out, and the distributions that `vb` and `svi` give each site."""

import warnings
import weakref
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.params.param_store import module_from_param_with_module_name
from pyro.poutine.runtime import am_i_wrapped, effectful
from torch import Tensor
from torch.distributions import biject_to, constraints, transform_to
from torch.nn import Parameter

from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, base_support
from ppl_topics.inference.tracing import in_turn
from ppl_topics.models.distributions import Dirichlet, from_logs, unexpanded

LOG_RANGE = -12.0, 25.0  # of a Dirichlet's concentrations
_FIRST_SPREAD = 0.05  # of a normal

# A distribution's constructor, and a value and constraint for each of its arguments.
Family = tuple[Callable[..., Any], Mapping[str, tuple[Tensor, constraints.Constraint]]]


@effectful(type="param")
def _own_param(key: str, leaf: Tensor, constraint: constraints.Constraint) -> Tensor:
    value = transform_to(constraint)(leaf)
    value.unconstrained = weakref.ref(leaf)
    return value


class Guide:
    """An independent distribution for each latent site. It ignores its arguments.

    `SVI` can train it further. It never touches the global parameter store, so guides from
    several fits can be used side by side, and training one leaves its `Fit` unchanged.
    """

    def __init__(self, latents: Mapping[str, Latent], families: Mapping[str, Family]) -> None:
        self.latents, self.families = latents, families
        self.leaves = {
            (site, argument): transform_to(constraint).inv(value).detach().clone().requires_grad_()
            for site, (_, arguments) in families.items()
            for argument, (value, constraint) in arguments.items()
        }

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        with in_turn():
            return self._sample()

    def _sample(self) -> dict[str, Tensor]:
        frames = {frame.name: frame for site in self.latents.values() for frame in site.plates}
        plates = {n: pyro.plate(n, f.size, dim=f.dim) for n, f in frames.items() if f.vectorized}
        drawn = {}
        for name, site in self.latents.items():
            fn = self._distribution(name)
            with ExitStack() as stack:
                for frame in site.plates:
                    if frame.vectorized:
                        stack.enter_context(plates[frame.name])
                drawn[name] = pyro.sample(name, fn.to_event(site.event_dim - fn.event_dim))
        return drawn

    def _distribution(self, site: str) -> Any:
        make, arguments = self.families[site]
        values = {}
        for argument, (_, constraint) in arguments.items():
            key = f"guide.{site}.{argument}"
            values[argument] = _own_param(key, self.leaves[site, argument], constraint, name=key)
        return make(**values)


class WithParams:
    """A guide that hands the model's fitted `pyro.param` values to the model that runs after it.

    Under `SVI` or `Predictive` the model would put its unfitted values in the parameter store, so
    these go there first. A value that the user has in the store is left alone.
    """

    def __init__(self, guide: Callable[..., Any], module_params: Collection[str]) -> None:
        state = pyro.get_param_store().get_state()
        self.guide, self.constraints = guide, state["constraints"]
        self.params = {name: Parameter(x.detach().clone()) for name, x in state["params"].items()}
        modules = {name: module_from_param_with_module_name(name) for name in self.params}
        self.unread = [m for name, m in modules.items() if m != name and name not in module_params]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with in_turn():
            if am_i_wrapped():
                self._store()
            return self.guide(*args, **kwargs)

    def _store(self) -> None:
        store = pyro.get_param_store()
        held = dict(store.named_parameters())
        for name, leaf in self.params.items():
            if name not in held or hasattr(held[name], "from_a_fit"):
                vars(leaf)["from_a_fit"] = True
                constraint = self.constraints[name]
                store.set_state({"params": {name: leaf}, "constraints": {name: constraint}})
        if self.unread:
            warnings.warn(
                f"pyro.module({self.unread[0]!r}, ...) runs on the module's own, unfitted weights, "
                "unless the model passes it update_module_params=True.",
                stacklevel=3,
            )


def point_guide(latents: Mapping[str, Latent], values: Mapping[str, Tensor]) -> Guide:
    """A point mass at each value."""
    families = {n: (dist.Delta, {"v": (values[n], site.support)}) for n, site in latents.items()}
    return Guide(latents, families)


class DrawGuide(Guide):
    """Picks one stored draw at random, so the sites keep their joint distribution."""

    def __init__(self, latents: Mapping[str, Latent], draws: Mapping[str, Tensor]) -> None:
        super().__init__(latents, {})
        self.draws = draws

    def _sample(self) -> dict[str, Tensor]:
        like = next(iter(self.draws.values()))
        pick = dist.Categorical(like.new_ones(like.shape[:2].numel()))
        index = pyro.sample("guide.draw", pick, infer={"is_auxiliary": True})
        self.picked = index // like.shape[1], index % like.shape[1]
        return super()._sample()

    def _distribution(self, site: str) -> Any:
        latent = self.latents[site]
        # Under a plate of particles the index is [particles, 1, ...]; the ones are the site's.
        leading = self.picked[0].dim() - (len(latent.shape) - latent.event_dim)
        shape = self.picked[0].shape[: max(leading, 0)] + latent.shape
        return dist.Delta(self.draws[site][self.picked].reshape(shape))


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

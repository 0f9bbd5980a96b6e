"""What a method needs of a model, such as a mode, checked before it starts."""

from typing import Any

import pyro
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import base_support, find_tables, spread_of

_FAR = 12.0  # in unconstrained space
_VANISHED = 1e-3  # of a scale's central value


def below_one(problem: Problem) -> list[str]:
    """Dirichlet sites with a constant concentration below 1, whose density is unbounded."""
    return [
        name
        for name, site in problem.structure.latents.items()
        if site.concentration is not None and site.may_lack_mode
    ]


def collapsing(problem: Problem) -> dict[str, str]:
    """Site -> the fitted value that can make its prior a spike, and the log joint infinite.

    That is a scale that can reach 0, or a concentration that can fall below 1. A few values, such
    as a weight for each topic, are held by that value's own prior and are left out.
    """
    structure = problem.structure
    suspects = [
        name
        for name, site in structure.latents.items()
        if site.learns_spread
        if site.per_document or site.is_simplex or site.shape.numel() > structure.topics**2
    ]
    if not suspects:
        return {}
    run, found = tracked_run(problem), {}
    extremes = [_far_run(problem, side) for side in (-_FAR, _FAR)]
    for name in suspects:
        kind, spread = spread_of(run.sites[name]["fn"])
        limit = 1.0 if kind == "concentration" else _VANISHED * spread.min()
        if any(x is None or not spread_of(x.sites[name]["fn"])[1].min() >= limit for x in extremes):
            found[name] = sources(spread, run)[0]
    return found


def rescaled(problem: Problem) -> list[str]:
    """Per-document real sites that reach theta along with a fitted scale, as in `scale * normal`.

    At the joint mode such rows shrink, and the scale grows as far as its own prior allows.
    """
    latents = problem.structure.latents
    rows = [n for n, site in latents.items() if site.per_document and _is_real(site.support)]
    if not rows or problem.structure.theta:
        return []
    run = tracked_run(problem)
    behind = sources(find_tables(run, *problem.net.counts.shape)[0], run)
    supports = pyro.get_param_store().get_state()["constraints"]
    supports |= {name: site.support for name, site in latents.items() if not site.per_document}
    scaled = any(_is_scale(supports[name]) for name in behind if name in supports)
    return [name for name in rows if name in behind and scaled]


def _is_real(support: Any) -> bool:
    return base_support(support) is constraints.real


def _is_scale(support: Any) -> bool:
    return vars(base_support(support)).keys() == {"lower_bound"}


def tracked_run(problem: Problem) -> tracing.Replay:
    """A run at the priors' central values, with every latent site a leaf."""
    latents = problem.structure.latents
    leaves = {name: site.initial.clone().requires_grad_() for name, site in latents.items()}
    with torch.enable_grad():
        return problem.replay(Point(leaves, {}))


def sources(value: Tensor, run: tracing.Replay) -> list[str]:
    """The latent sites and parameters that a value of a `tracked_run` is computed from."""
    leaves = {**run.latents, **dict(pyro.get_param_store().named_parameters())}
    leaves = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
    if not value.requires_grad:
        return []
    found = torch.autograd.grad(value.sum(), [*leaves.values()], None, True, allow_unused=True)
    return [name for name, gradient in zip(leaves, found, strict=True) if gradient is not None]


@torch.no_grad()
def _far_run(problem: Problem, shift: float) -> tracing.Replay | None:
    """A run with every value far to one side. None if a covariance is then singular."""
    latents, before = {}, problem.params()
    for name, site in problem.structure.latents.items():
        onto = biject_to(site.support)
        latents[name] = onto(onto.inv(site.initial) + shift)
    try:
        return problem.replay(Point(latents, {name: x + shift for name, x in before.items()}))
    except torch.linalg.LinAlgError:
        return None
    finally:
        problem.set_params(before)


def require_mode(problem: Problem) -> None:
    """Refuse a log joint that is unbounded."""
    for name in below_one(problem):
        site = problem.structure.latents[name]
        option, concentration = site.option or "concentration", site.concentration
        assert concentration is not None
        raise InputError(
            f"{option}={concentration.min().item():.4g} is below 1, so {name!r} has no mode to "
            f'find: pass {option} + 1 for the same smoothing, or use method="vem".'
        )
    for name, cause in collapsing(problem).items():
        raise ModelError(
            f"The objective has no maximum: {cause!r} can make the prior of {name!r} a spike. "
            f"Fix or bound it, or leave the method unnamed, which integrates {name!r} out."
        )


def require_deterministic(problem: Problem) -> None:
    """A step cannot be tested on a density that changes from one run of the model to the next."""
    structure = problem.structure
    if structure.subsampled:
        raise ModelError(
            f"The plate {structure.subsampled[0]!r} takes a subsample, but this method needs the "
            "whole density: remove subsample_size, and for minibatches use SVI(batch_size=...)."
        )
    if structure.draws_noise:
        point = Point({name: site.initial for name, site in structure.latents.items()}, {})
        with torch.random.fork_rng([]):
            one, other = problem.shares(point), problem.shares(point)
        if changed := [name for name in one if abs(one[name] - other[name]) > 0]:
            raise ModelError(
                f"The density of {changed[0]!r} changes from run to run at the same values: make "
                'its noise a pyro.sample site, switch dropout off with eval(), or use method="svi".'
            )

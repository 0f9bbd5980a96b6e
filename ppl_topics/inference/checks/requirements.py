"""What some methods need of a model, checked before they start."""

import torch

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.distributions import unexpanded


def require_mode(problem: Problem) -> None:
    """A Dirichlet density with a concentration below 1 is unbounded, so it has no mode."""
    for site in problem.structure.latents.values():
        if (
            site.concentration is not None
            and (least := unexpanded(site.concentration).min().item()) < 1
        ):
            name = site.option or "concentration"
            raise InputError(
                f"{name}={least:.4g} is below 1, so {site.name!r} has no mode to find: "
                f'pass {name} + 1 for the same smoothing, or use method="vb".'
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

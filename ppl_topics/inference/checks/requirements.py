"""What some methods need of a model, checked before they start."""

import torch

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference.checks import modes
from ppl_topics.inference.problem import Point, Problem


def require_mode(problem: Problem) -> None:
    """Refuse a log joint that is unbounded."""
    for name in modes.below_one(problem):
        site = problem.structure.latents[name]
        option, concentration = site.option or "concentration", site.concentration
        assert concentration is not None
        raise InputError(
            f"{option}={concentration.min().item():.4g} is below 1, so {name!r} has no mode to "
            f'find: pass {option} + 1 for the same smoothing, or use method="vem".'
        )
    for name, cause in modes.collapsing(problem).items():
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

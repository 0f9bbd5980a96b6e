"""Draws from a model's own prior, link and node factors included.

Running a model forwards, as `Predictive` does, ignores its factors. Here the prior is the log
joint less its observed data, and a Langevin chain samples the sites that factors tie together.
"""

from collections.abc import Iterator, Mapping
from itertools import repeat

import torch
from pyro.distributions import Unit
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import Langevin, tracing
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.distributions import Dirichlet


def prior_points(problem: Problem, count: int, warmup: int, spacing: int) -> Iterator[Point]:
    """Of an opened problem, at its parameters' values. `warmup` and `spacing` count steps."""
    sites, params = problem.structure.latents, problem.params()
    start = Point(_forward(problem, {}), params)
    data, factors, read = _parts(problem, start)
    exact = {
        name: Dirichlet(site.scale * site.concentration + (1 - site.scale), validate_args=False)
        for name, site in sites.items()
        if site.concentration is not None and name not in read
    }
    tied: Iterator[Mapping[str, Tensor]] = repeat({}, count)
    if factors:
        tied = Langevin().chain(problem, start, warmup, count, spacing, without={*data, *exact})
    for values in tied:
        latents = {**values, **{name: prior.sample() for name, prior in exact.items()}}
        yield Point(latents if len(latents) == len(sites) else _forward(problem, latents), params)


@torch.no_grad()
def _forward(problem: Problem, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    try:
        run = tracing.replay(problem, given)
    except NotImplementedError:
        raise ModelError("The model has an improper prior, which cannot be drawn from.") from None
    return {name: run.sites[name]["value"] for name in problem.structure.latents}


@torch.enable_grad()
def _parts(problem: Problem, point: Point) -> tuple[set[str], set[str], set[str]]:
    """The sites that observe data, the factors that act, and the latent sites that are read.

    A site is read if a factor or another site's prior depends on it.
    """
    leaves = {name: value.clone().requires_grad_() for name, value in point.latents.items()}
    run, structure = tracing.replay(problem, leaves), problem.structure
    data = {site.name for site in ObservedWords(problem, point).sites}
    data |= {name for name, factor in structure.links.items() if factor.likelihood}
    data |= {n for n, s in run.sites.items() if s["is_observed"] and not isinstance(s["fn"], Unit)}
    factors, read = set(), set()
    for name in run.sites.keys() - data:
        if (term := tracing.log_density(run.sites[name])).requires_grad:
            pulls = torch.autograd.grad(term, [*leaves.values()], None, True, allow_unused=True)
            found = {n for n, g in zip(leaves, pulls, strict=True) if g is not None and g.any()}
            read |= found - {name}
            factors |= {name} if found and name not in leaves else set()
    return data, factors, read

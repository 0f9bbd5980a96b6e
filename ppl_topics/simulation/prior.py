"""Draws from a model's own prior, link and node factors included.

Running a model forwards, as `Predictive` does, ignores its factors. Here the prior is the log
joint less its observed data, and NUTS samples the sites that factors tie together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pyro.distributions import Unit
from pyro.infer import MCMC, NUTS
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics._util.checks import require_count
from ppl_topics.errors import ModelError
from ppl_topics.fitting import check_data, split_options
from ppl_topics.inference import tracing
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Model, Point, Problem
from ppl_topics.models import hints
from ppl_topics.models.distributions import Dirichlet
from ppl_topics.network import DocumentNetwork
from ppl_topics.simulation.communities import Simulated

_TREE_DEPTH = 6


def from_prior(
    model: Model,
    net: DocumentNetwork,
    *,
    topics: int,
    seed: int = 0,
    warmup: int = 200,
    **model_options: Any,
) -> Simulated:
    """One data set from the model's prior: its latent sites, then words given them.

    `net` gives the links, the metadata, the vocabulary and each document's length. An unset link
    weight is 1, and parameters keep their initial values.
    """
    with _opened(model, net, topics, seed, model_options) as problem:
        point = next(_draws(problem, 1, warmup))
        theta, beta = problem.tables(point)
        words = ObservedWords(problem, point)
        counts = words.draw(words.run)
    values = {name: value.numpy() for name, value in point.latents.items()}
    drawn = net.with_counts(counts)
    return Simulated(drawn, theta.numpy(), beta.numpy(), theta.numpy().argmax(1), values)


def prior_draws(
    model: Model,
    net: DocumentNetwork,
    *,
    topics: int,
    draws: int = 200,
    seed: int = 0,
    warmup: int = 200,
    **model_options: Any,
) -> np.ndarray:
    """[draws, documents, topics]: successive draws of theta from one chain on the prior.

    Under strong links a chain keeps the topic that it first falls into, so vary `seed` too.
    """
    require_count("draws", draws, 1)
    with _opened(model, net, topics, seed, model_options) as problem:
        return np.stack([problem.tables(p)[0].numpy() for p in _draws(problem, draws, warmup)])


@contextmanager
def _opened(
    model: Model, net: DocumentNetwork, topics: int, seed: int, given: dict[str, Any]
) -> Iterator[Problem]:
    check_data(net, topics)
    options, link_weights, defaults = split_options(model, given)
    options = hints.as_potentials(model, net, options)
    bound = Problem(model, net, topics, options, link_weights, defaults, dtype=torch.float64)
    with bound.opened(seed) as problem:
        yield problem


def _prior_terms(problem: Problem, latents: dict[str, Tensor], skip: Any) -> dict[str, Tensor]:
    """The log density of each latent site and factor."""
    sites = tracing.replay(problem, latents).sites
    return {
        name: tracing.log_density(site)
        for name, site in sites.items()
        if name not in skip and (not site["is_observed"] or isinstance(site["fn"], Unit))
    }


def _lone_dirichlets(problem: Problem) -> dict[str, Dirichlet]:
    """The Dirichlet sites that no other part of the prior reads. They are drawn exactly."""
    sites = problem.structure.latents
    priors = {
        name: Dirichlet(site.scale * site.concentration + (1 - site.scale), validate_args=False)
        for name, site in sites.items()
        if site.concentration is not None
    }
    leaves = {name: site.initial.clone().requires_grad_() for name, site in sites.items()}
    terms = [x for x in _prior_terms(problem, leaves, priors).values() if x.requires_grad]
    if not terms:
        return priors
    found = torch.autograd.grad(terms, list(leaves.values()), allow_unused=True)
    return {n: priors[n] for n, g in zip(leaves, found, strict=True) if n in priors and g is None}


def _draws(problem: Problem, count: int, warmup: int) -> Iterator[Point]:
    require_count("warmup", warmup, 0)
    sites, lone = problem.structure.latents, _lone_dirichlets(problem)
    onto = {name: biject_to(site.support) for name, site in sites.items() if name not in lone}
    centre = {name: site.initial for name, site in sites.items()}

    def energy(free: dict[str, Tensor]) -> Tensor:
        values = {name: onto[name](x) for name, x in free.items()}
        volume = [onto[n].log_abs_det_jacobian(x, values[n]).sum() for n, x in free.items()]
        terms = _prior_terms(problem, {**centre, **values}, lone)
        return -torch.stack([*terms.values(), *volume]).sum()

    chain = {}
    if onto:
        start = {name: onto[name].inv(centre[name]) for name in onto}
        start = {name: x + torch.randn_like(x) for name, x in start.items()}
        if not energy(start).isfinite():
            raise ModelError("The prior's log density is not finite, so it cannot be sampled.")
        # The logits have about one scale, and a short warm-up would estimate it badly.
        kernel = NUTS(potential_fn=energy, adapt_mass_matrix=False, max_tree_depth=_TREE_DEPTH)
        mcmc = MCMC(kernel, count, warmup, start, disable_progbar=True)
        mcmc.run()
        chain = mcmc.get_samples()
    for number in range(count):
        latents = {name: onto[name](x[number]).detach() for name, x in chain.items()}
        yield Point(latents | {name: prior.sample() for name, prior in lone.items()}, {})

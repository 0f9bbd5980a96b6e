"""Data sets and topic proportions drawn from a model's own prior, factors included."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ppl_topics._util.checks import require_count
from ppl_topics.fitting import check_data, split_options
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Model, Point, Problem
from ppl_topics.models import hints
from ppl_topics.network import DocumentNetwork
from ppl_topics.posterior.prior import prior_points
from ppl_topics.simulation.communities import Simulated

_STEPS_A_DRAW = 12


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
    weight is 1, unset concentrations are a posterior's, and parameters keep their initial values.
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
    options, defaults = split_options(model, given)
    options = hints.as_potentials(model, net, options)
    bound = Problem(model, net, topics, options, defaults, torch.float64, for_posterior=True)
    with bound.opened(seed) as problem:
        yield problem


def _draws(problem: Problem, count: int, warmup: int) -> Iterator[Point]:
    require_count("warmup", warmup, 0)
    return prior_points(problem, count, warmup * _STEPS_A_DRAW, _STEPS_A_DRAW)

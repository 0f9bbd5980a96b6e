"""Logistic regression of links against sampled pairs that are not linked."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from ppl_topics.prediction.trials import Trial

_NON_LINKS_PER_LINK = 10
_MOST_NON_LINKS = 60_000
_NEWTON_STEPS = 50

Features = Callable[[np.ndarray, np.ndarray], np.ndarray]  # sources, targets -> [pairs, features]


class Examples(NamedTuple):
    features: np.ndarray
    linked: np.ndarray
    offset: np.ndarray  # log of how much likelier a link was to be sampled than a non-link


def examples(
    trial: Trial, links: sparse.csr_array, features: Features, rng: np.random.Generator
) -> Examples | None:
    """A trial's hidden links, and random pairs that are not in `links`. None if either is empty."""
    if not (found := len(trial.sources)):
        return None
    draws = min(_NON_LINKS_PER_LINK * found, _MOST_NON_LINKS)
    sources, targets = np.sort(rng.choice(trial.askers, draws)), rng.choice(trial.candidates, draws)
    absent = (sources != targets) & (links[sources, targets] == 0)
    if not absent.any():
        return None
    table = features(np.r_[trial.sources, sources[absent]], np.r_[trial.targets, targets[absent]])
    offset = np.log(found / trial.hidden * len(trial.askers) * len(trial.candidates) / draws)
    return Examples(table, np.arange(len(table)) < found, np.full(len(table), offset))


def coefficients(parts: Iterable[Examples | None], prior: np.ndarray, pull: float) -> np.ndarray:
    """The posterior mode under a normal prior around `prior`; the first feature is constant.

    `pull` is the prior's precision for a feature scaled to a standard deviation of 1. A feature
    that hardly varies is held besides, or a handful of links would give it a huge weight.
    """
    if not (found := [part for part in parts if part is not None]):
        return prior
    table, linked, offset = (np.concatenate(column) for column in zip(*found, strict=True))
    precision = pull * table.var(axis=0) + 1 / (1 + abs(prior)) ** 2
    precision[0] = 1e-3

    def cost(weights: np.ndarray) -> float:
        odds = table @ weights + offset
        penalty = precision @ (weights - prior) ** 2 / 2
        return np.logaddexp(0, np.where(linked, -odds, odds)).sum() + penalty

    weights, before = prior, cost(prior)
    for _ in range(_NEWTON_STEPS):
        chance = expit(table @ weights + offset)
        gradient = (chance - linked) @ table + precision * (weights - prior)
        curvature = (table.T * (chance * (1 - chance))) @ table + np.diag(precision)
        step = np.linalg.solve(curvature, gradient)
        while (after := cost(weights - step)) > before:
            step /= 2
        weights, gain, before = weights - step, before - after, after
        if gain < 1e-4:
            break
    return weights

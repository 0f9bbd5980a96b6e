"""Simulated document networks whose truth is known."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_amount, require_count, require_share
from ppl_topics.fitting import bind, require_options_used
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Model, Point, Problem
from ppl_topics.results.arviz import prior_points

__all__ = ["Simulated", "from_prior", "planted", "prior_draws"]


@dataclass(frozen=True)
class Simulated:
    """A simulated network, with the truth that it was drawn from.

    Attributes
    ----------
    net : DocumentNetwork
        The documents and links.
    theta, beta : ndarray
        The true [documents, topics] proportions and [topics, words] probabilities.
    communities : ndarray
        Each document's main topic.
    values : dict
        From `from_prior`, the value of each of the model's latent sites.

    Examples
    --------
    >>> truth = pt.simulation.planted(documents=40, topics=2)
    >>> len(truth.net), truth.theta.shape, truth.communities[:4].tolist()
    (40, (40, 2), [0, 1, 0, 1])
    """

    net: DocumentNetwork
    theta: np.ndarray  # [documents, topics]
    beta: np.ndarray  # [topics, words]
    communities: np.ndarray  # [documents]: each one's main topic
    values: dict[str, np.ndarray] = field(default_factory=dict)  # a model's sites, by name


def planted(
    documents: int = 300,
    topics: int = 4,
    words: int = 200,
    *,
    length: float = 60,
    degree: float = 6,
    homophily: float = 0.9,
    purity: float = 0.8,
    directed: bool = False,
    affinity: Any = None,
    seed: int = 0,
) -> Simulated:
    """Make a network whose communities each favour one topic, to test what a model recovers.

    Parameters
    ----------
    documents, topics, words : int
        The sizes. There is one community for each topic.
    length : float
        The mean number of words in a document.
    degree : float
        The mean number of links that a document has, or that it makes if they are directed.
    homophily : float
        The chance that a link is made within its community. The others go anywhere.
    purity : float
        The least share of its community's topic that a document has.
    directed : bool
        Whether the links have a direction.
    affinity : array, optional
        [topics, topics], in place of `homophily`: links from community k to community l are drawn
        in proportion to `affinity[k, l]`.
    seed : int
        The same seed gives the same network.

    Returns
    -------
    Simulated
        The network and its truth.

    Examples
    --------
    >>> truth = pt.simulation.planted(documents=90, topics=3, words=60)
    >>> pt.metrics.nmi(truth.communities, pt.fit(pt.models.itopic, truth.net, topics=3)) > 0.9
    True
    """
    for name, count in {"documents": documents, "topics": topics, "words": words}.items():
        require_count(name, count, 1)
    require_amount("length", length, finite=True)
    require_amount("degree", degree, finite=True)
    require_share("homophily", homophily, inclusive=True)
    require_share("purity", purity, inclusive=True)
    rng = np.random.default_rng(seed)
    communities = np.arange(documents) % topics
    beta = rng.dirichlet(np.full(words, 0.1), topics)
    theta = (1 - purity) * rng.dirichlet(np.ones(topics), documents)
    theta[np.arange(documents), communities] += purity
    counts = sparse.csr_array(rng.multinomial(rng.poisson(length, documents), theta @ beta))
    sources = rng.integers(documents, size=int(degree * documents / (1 if directed else 2)))
    targets = rng.integers(documents, size=len(sources))
    if affinity is None:
        alike = rng.random(len(sources)) < homophily
        targets[alike] += communities[sources[alike]] - communities[targets[alike]]
    else:
        pairs = rng.choice(topics**2, len(sources), p=_pair_shares(affinity, topics))
        sources += pairs // topics - communities[sources]
        targets += pairs % topics - communities[targets]
    keep = (sources != targets) & (sources < documents) & (targets < documents)
    pairs = np.column_stack([sources, targets])[keep]
    net = DocumentNetwork.from_counts(counts, pairs if len(pairs) else None, directed=directed)
    return Simulated(net, theta, beta, communities)


def _pair_shares(affinity: Any, topics: int) -> np.ndarray:
    rates = np.asarray(affinity, float)
    if rates.shape != (topics, topics) or not (rates.min() >= 0 and 0 < rates.sum() < np.inf):
        raise InputError(f"affinity must be a [{topics}, {topics}] matrix of rates of 0 or more.")
    return rates.ravel() / rates.sum()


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
    """Draw one data set from a model: its latent sites from the prior, and then words given them.

    Unlike Pyro's `Predictive`, it heeds link factors, by running the Langevin sampler on the prior.

    Parameters
    ----------
    model : callable
        Any model. Its parameters keep their initial values.
    net : DocumentNetwork
        Gives the links, the metadata, the vocabulary and each document's length.
    topics : int
        How many topics there are.
    seed : int
        The same seed gives the same draw.
    warmup : int
        How many draws, of 12 steps each, are dropped first.
    **model_options
        For the model. An unset link weight is 1, and unset concentrations are a sampler's.

    Returns
    -------
    Simulated
        The same documents and links with new words, and the values that they were drawn from.

    Examples
    --------
    >>> drawn = pt.simulation.from_prior(pt.models.itopic, net, topics=3, link_weight=0.3, warmup=5)
    >>> sorted(drawn.values)
    ['beta', 'theta']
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
    """Draw theta from a model's prior, to see what its link factor assumes.

    Parameters
    ----------
    model, net, topics, warmup, **model_options
        As in `from_prior`.
    draws : int
        How many successive draws to take from one chain.
    seed : int
        Under strong links a chain keeps the topic that it first falls into, so try several.

    Returns
    -------
    ndarray
        [draws, documents, topics].

    Examples
    --------
    >>> pt.simulation.prior_draws(pt.models.itopic, net, topics=3, draws=4, warmup=5).shape
    (4, 60, 3)
    """
    require_count("draws", draws, 1)
    with _opened(model, net, topics, seed, model_options) as problem:
        return np.stack([problem.tables(p)[0].numpy() for p in _draws(problem, draws, warmup)])


@contextmanager
def _opened(
    model: Model, net: DocumentNetwork, topics: int, seed: int, given: dict[str, Any]
) -> Iterator[Problem]:
    with bind(model, net, topics, given, torch.float64).opened(seed) as problem:
        require_options_used(problem)
        yield problem.with_priors("posterior")


def _draws(problem: Problem, count: int, warmup: int) -> Iterator[Point]:
    require_count("warmup", warmup, 0)
    return prior_points(problem, count, warmup * _STEPS_A_DRAW, _STEPS_A_DRAW)

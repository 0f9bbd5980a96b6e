"""Folds of the training links, and the logistic regression that is learned on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from ppl_topics.data.matrices import compact, entry_rows, kept_entries

_FOLDS = 10
_ENOUGH_LINKS = 5_000
_MOST_LINKS = 20_000
_MOST_LINKS_IN_ALL_FOLDS = 2_000_000  # each fold works through the whole network

_NON_LINKS_PER_LINK = 10
_MOST_NON_LINKS = 60_000
_NEWTON_STEPS = 50

Features = Callable[[np.ndarray, np.ndarray], np.ndarray]  # sources, targets -> [pairs, features]


@dataclass(frozen=True)
class Fold:
    """Some links are hidden, to be predicted from the others."""

    visible: sparse.csr_array  # the links that the features may use
    sources: np.ndarray  # the two ends of the hidden links, or of a sample of them
    targets: np.ndarray
    possible_sources: np.ndarray
    possible_targets: np.ndarray
    hidden: int  # how many links were hidden, before any sampling


def hiding_documents(links: sparse.csr_array) -> Iterator[Fold]:
    """Each fold treats some documents as new: all their links are hidden, in and out."""
    rng, size = np.random.default_rng(0), links.shape[0]
    sources, targets = entry_rows(links), links.indices
    numbers = rng.permutation(size) % _FOLDS
    for number in range(_folds_needed(links)):
        new = numbers == number
        held_out = new[sources] & ~new[targets]
        visible = ~new[sources] & ~new[targets]
        yield _fold(links, visible, held_out, np.flatnonzero(new), np.flatnonzero(~new), rng)


def hiding_links(links: sparse.csr_array, directed: bool) -> Iterator[Fold]:
    rng, everyone = np.random.default_rng(0), np.arange(links.shape[0])
    folds = links.astype(np.int8)
    folds.data = rng.permutation(links.nnz).astype(np.int64) % _FOLDS + 1
    if not directed:
        folds = sparse.triu(folds, format="csr")
        folds = folds + folds.T
        folds.sort_indices()
    for fold in range(_folds_needed(links, 1 if directed else 2)):
        hidden = folds.data == fold + 1
        yield _fold(links, ~hidden, hidden, everyone, everyone, rng)


def whole_network(links: sparse.csr_array) -> Fold:
    """A fold that hides every link."""
    everyone, every_link = np.arange(links.shape[0]), np.ones(links.nnz, bool)
    return _fold(links, ~every_link, every_link, everyone, everyone, np.random.default_rng(0))


def _folds_needed(links: sparse.csr_array, copies: int = 1) -> int:
    if not links.nnz:
        return 0
    wanted = -(-_ENOUGH_LINKS * copies * _FOLDS // links.nnz)
    affordable = _MOST_LINKS_IN_ALL_FOLDS // (links.nnz + 20 * links.shape[0])
    return int(np.clip(min(wanted, affordable), 1, _FOLDS // 2))


def _fold(
    links: sparse.csr_array,
    visible: np.ndarray,
    held_out: np.ndarray,
    possible_sources: np.ndarray,
    possible_targets: np.ndarray,
    rng: np.random.Generator,
) -> Fold:
    entries = np.flatnonzero(held_out)
    chosen = np.sort(rng.choice(entries, min(len(entries), _MOST_LINKS), replace=False))
    ends = entry_rows(links)[chosen], links.indices[chosen]
    return Fold(
        compact(kept_entries(links, visible)),
        *ends,
        possible_sources,
        possible_targets,
        len(entries),
    )


class Examples(NamedTuple):
    features: np.ndarray
    linked: np.ndarray
    offset: np.ndarray  # log of how much likelier a link was to be sampled than a non-link


def examples(
    fold: Fold, links: sparse.csr_array, features: Features, rng: np.random.Generator
) -> Examples | None:
    """A fold's hidden links, and random pairs that are not in `links`. None if either is empty."""
    if not (found := len(fold.sources)):
        return None
    draws = min(_NON_LINKS_PER_LINK * found, _MOST_NON_LINKS)
    sources, targets = (
        np.sort(rng.choice(fold.possible_sources, draws)),
        rng.choice(fold.possible_targets, draws),
    )
    absent = (sources != targets) & (links[sources, targets] == 0)
    if not absent.any():
        return None
    table = features(np.r_[fold.sources, sources[absent]], np.r_[fold.targets, targets[absent]])
    offset = np.log(
        found / fold.hidden * len(fold.possible_sources) * len(fold.possible_targets) / draws
    )
    return Examples(table, np.arange(len(table)) < found, np.full(len(table), offset))


def coefficients(
    parts: Iterable[Examples | None], prior: np.ndarray, shrinkage: float
) -> np.ndarray:
    """The posterior mode under a normal prior around `prior`; the first feature is constant.

    `shrinkage` is the prior's precision for a feature scaled to a standard deviation of 1.
    1 / (1 + |prior|)² is added to it, or a feature that hardly varies would get a huge weight.
    """
    if not (found := [part for part in parts if part is not None]):
        return prior
    table, linked, offset = (np.concatenate(column) for column in zip(*found, strict=True))
    precision = shrinkage * table.var(axis=0) + 1 / (1 + abs(prior)) ** 2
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

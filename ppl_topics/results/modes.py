"""The modes that a sampler's chains have settled in: how they differ, and how much each counts.

Chains seldom cross between modes, so the number of chains in one says little about its mass. They
are weighed by how well they predict instead, which is stacking (Yao, Vehtari and Gelman, 2022).
"""

from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import softmax
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.inference import Langevin, Stop
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Point
from ppl_topics.inference.sampling.sampler import (
    LEAST_DRAWS,
    MOST_ENTRY_RHAT,
    each_draw,
    means,
    rhat,
)
from ppl_topics.results.describing import summary_of
from ppl_topics.results.posterior import Posterior, State, posterior_of
from ppl_topics.results.scores import split_words
from ppl_topics.results.state import FittedState

_HELD_SHARE = 0.1  # of the words
_WARMUP, _DRAWS, _SPACING = 160, 100, 4  # enough to forget those words, too few to leave the mode
_STACKING_STEPS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Modes(Generic[State]):
    """The modes of a posterior, as `Fit.modes` returns them.

    Attributes
    ----------
    table : DataFrame
        A row for each mode: its `chains`, the worst `r_hat` of their prevalences, its `held_out`
        log probability for a word, how far that is `behind` the best mode's with the standard
        error `behind_se`, and its stacking `weight`.
    words, documents : DataFrame
        What the modes dispute, most first. Each row moves between a `topic` and an `other`, and
        `mode_0`, `mode_1` and so on give its share in the first. `moved` is the largest gap
        between them, which for a word is counted in its uses.
    fits : list of Fit
        Each mode, with only its own chains.
    stacked : Fit
        One chain of draws from all the modes, in proportion to their weights.
    """

    table: pd.DataFrame
    words: pd.DataFrame
    documents: pd.DataFrame
    fits: list[State]
    stacked: State

    def __repr__(self) -> str:
        disputed = ", ".join(map(str, self.words.index[:10])) or "none"
        return f"{self.table.round(4)}\nWords most in dispute: {disputed}"


def modes(fit: State) -> Modes[State]:
    sampled = posterior_of(fit)
    return sampled.memo(Modes, lambda: _modes(sampled))


def _modes(fit: State) -> Modes[State]:
    prevalence = _prevalences(fit)
    groups = _grouped(prevalence)
    fits = [_with_draws(fit, (chains,), prevalence[chains]) for chains in groups]
    held = split_words(fit.net, _HELD_SHARE, fit.seed)[1]
    shown = fit.problem.on(fit.net.with_counts(fit.net.counts - held))
    scores = np.array([_held_out(replace(each, problem=shown), held) for each in fits])
    weights, words = stacking_weights(scores), max(held.sum(), 1)
    behind = scores[scores.sum(1).argmax()] - scores
    columns = {
        "chains": groups,
        "r_hat": [_worst_rhat(prevalence[chains]) for chains in groups],
        "held_out": scores.sum(1) / words,
        "behind": behind.sum(1) / words,
        "behind_se": behind.std(1) * np.sqrt(len(fit.net)) / words,
        "weight": weights,
    }
    lengths, uses = fit.net.counts.sum(axis=1), fit.net.counts.sum(axis=0)
    by_word = np.array([each.beta.T * (lengths @ each.theta) for each in fits])
    by_word /= by_word.sum(2, keepdims=True)
    by_document = np.array([each.theta for each in fits])
    documents = _disputes(fit, by_document, 1, fit.net.ids.rename("document"))
    if fit.net.titles is not None:
        documents["title"] = fit.net.titles.reindex(documents.index)
    return Modes(
        pd.DataFrame(columns).rename_axis("mode"),
        _disputes(fit, by_word, uses, fit.net.vocabulary.rename("word")),
        documents,
        fits,
        _stacked(fit, groups, weights, prevalence) if len(fits) > 1 else fit,
    )


def _prevalences(fit: FittedState) -> Tensor:
    """[chains, draws, topics]"""
    with fit.opened() as problem:
        posterior, params = Posterior(fit, problem), fit.estimate.point.params
        if (count := next(iter(posterior.samples.values())).shape[1]) < LEAST_DRAWS:
            raise InputError(f"Telling modes apart needs at least {LEAST_DRAWS} draws a chain.")
        found = posterior.collect(
            lambda draw: {0: problem.tables(Point(dict(draw), params))[0].mean(0)}, np.arange(count)
        )
    return torch.from_numpy(found[0])


def _worst_rhat(draws: Tensor) -> float:
    return float(np.fmax.reduce(rhat(draws), initial=1))


def _grouped(prevalence: Tensor) -> list[list[int]]:
    """Each chain joins the first group whose prevalences it agrees with."""
    groups: list[list[int]] = []
    for chain in range(len(prevalence)):
        for group in groups:
            if _worst_rhat(prevalence[[*group, chain]]) < MOST_ENTRY_RHAT:
                group.append(chain)
                break
        else:
            groups.append([chain])
    return groups


def _held_out(mode: FittedState, held: sparse.csr_array) -> np.ndarray:
    """By document. The mode's problem lacks these words, and is sampled again from the mode."""
    point = mode.estimate.point
    sampler = mode.method if isinstance(mode.method, Langevin) else Langevin()
    with mode.opened() as problem:
        draws = sampler.chain(problem, point, _WARMUP, _DRAWS, _SPACING)
        return ObservedWords(problem, means(problem, draws, point.params)[0]).log_likelihood(held)


def stacking_weights(scores: np.ndarray) -> np.ndarray:
    """The mixture of the modes that best predicts, by EM from [modes, documents] log probabilities.

    One added document for each mode keeps the weights even where the scores cannot tell them apart.
    """
    chances, weights = softmax(scores, 0), np.full(len(scores), 1 / len(scores))
    for _ in range(_STACKING_STEPS):
        weights = (1 + weights * (chances @ (1 / (weights @ chances)))) / sum(scores.shape)
    return weights


def _disputes(
    fit: FittedState, shares: np.ndarray, sizes: np.ndarray | int, labels: pd.Index
) -> pd.DataFrame:
    """From [modes, rows, topics]: the two topics between which each row moves most."""
    rows, names = np.arange(len(labels)), np.array(summary_of(fit).names, object)
    topic = np.ptp(shares, axis=0).argmax(1)
    own = shares[:, rows, topic]
    other = (shares[own.argmin(0), rows] - shares[own.argmax(0), rows]).argmax(1)
    columns = {"topic": topic, "name": names[topic], "other": other, "other_name": names[other]}
    columns |= {f"mode_{mode}": share for mode, share in enumerate(own)}
    table = pd.DataFrame(columns | {"moved": np.ptp(own, axis=0) * sizes}, labels)
    return table[table["moved"] > 0].sort_values("moved", ascending=False, kind="stable")


def _stacked(fit: State, groups: list[list[int]], weights: np.ndarray, prevalence: Tensor) -> State:
    """One chain: evenly spaced draws of each mode in turn, as many as can be without repeats."""
    length = prevalence.shape[1]
    have = length * np.array([len(chains) for chains in groups])
    counts = (weights * (have / weights).min()).round().astype(int)
    places = [np.arange(count) * n // max(count, 1) for count, n in zip(counts, have, strict=True)]
    chain = np.concatenate(
        [np.array(x)[at // length] for x, at in zip(groups, places, strict=True)]
    )
    index = chain[None], np.concatenate(places)[None] % length
    mode = torch.from_numpy(np.repeat(np.arange(len(groups)), counts)[None])
    used = [prevalence[chains] for chains, count in zip(groups, counts, strict=True) if count]
    stacked = _with_draws(fit, index, max(used, key=_worst_rhat))
    stacked.estimate.sample_stats["mode"] = mode
    return stacked


def _with_draws(fit: State, index: tuple[Any, ...], judged: Tensor) -> State:
    """A fit of some of the draws. It has converged if these prevalences have mixed."""
    old, worst = fit.estimate, _worst_rhat(judged)
    draws, stats = (
        {n: x[index] for n, x in part.items()} for part in (old.draws, old.sample_stats)
    )
    new = replace(old, draws=draws, sample_stats=stats)
    if old.stop is not Stop.INACCURATE:
        new.stop = Stop.CONVERGED if worst < MOST_ENTRY_RHAT else Stop.UNMIXED
        new.detail = f"R-hat reaches {worst:.2f} within a mode, so raise min_steps"
    with fit.opened() as problem:
        new.point, new.tables = means(problem, each_draw(draws), old.point.params)
        result = fit.of(problem, fit.method, new, fit.seed)
    summary_of(result).rename(summary_of(fit).own_names)
    return result

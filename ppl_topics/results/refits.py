"""Refits on halves of the documents: which topics come back, and how far their shares move.

The documents are split at random into two halves, and each half is fitted from scratch with the
fit's own model, method and settings. Let a and b be what the two refits change in an estimate. A
half has twice the variance of the whole, so (a - b) / 2 varies as the fit's own error does. What
halving does to both alike, such as thinning the links, cancels.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ppl_topics import _terminal, metrics
from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.data.repeats import copy_groups
from ppl_topics.errors import InputError
from ppl_topics.inference import tracing
from ppl_topics.inference.init.initialiser import Initialiser
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.sampling.langevin_chains import runner
from ppl_topics.inference.sampling.sampler import Sampler, centre
from ppl_topics.inference.structure import find_tables, word_likelihoods
from ppl_topics.kernels import threads
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.report.summary import TOP_WORDS
from ppl_topics.report.trends import Refits
from ppl_topics.results import rankings
from ppl_topics.results.state import FittedState, as_table

SPLITS = 6
_MOST_DOCUMENTS = 10_000  # a larger corpus is refitted on a sample
_DRAWS = 40  # of a posterior, over all its chains
MEASURES = ("reproducibility", "similarity", "top_words", "documents")


class Task(NamedTuple):
    rows: np.ndarray  # of the fit's documents
    seed: int
    init: str = "spectral"
    change: Callable[[DocumentNetwork, int], DocumentNetwork] | None = None  # given the seed


class Refit(NamedTuple):
    """Its topics are in the order of the fit's."""

    shares: np.ndarray  # [the task's rows, topics]
    agreement: np.ndarray  # [MEASURES, topics]


def work_out(fit: FittedState) -> Refits | None:
    """None for a fit that was loaded without the user's own code."""
    try:
        with fit.opened() as problem:
            if fit.estimate.draws:
                shares, shifts = _from_draws(fit, problem)
            else:
                shares = measured_shares(problem, fit.estimate.point, fit.theta)
    except InputError:
        return None
    tasks = halves(fit, 2 * SPLITS)
    refits = run(fit, tasks)
    rows = np.union1d(tasks[0].rows, tasks[1].rows)
    if fit.estimate.draws:
        rows = np.arange(len(fit.net))
    else:
        shifts = np.zeros((SPLITS, len(rows), fit.topics), np.float16)
        for number, (task, refit) in enumerate(zip(tasks, refits, strict=True)):
            change = refit.shares - shares[task.rows]
            shifts[number // 2, rows.searchsorted(task.rows)] = change * (-1) ** number
    agreement = np.stack([refit.agreement for refit in refits])
    return Refits(shares.astype(np.float32), rows, shifts, agreement)


def halves(fit: FittedState, count: int) -> list[Task]:
    """Each two in a row are disjoint. Copies count once, and the rows' order plays no part."""
    net, rng = fit.net, np.random.default_rng(fit.seed)
    size = min(pieces.sample_size(net), max(_MOST_DOCUMENTS, 40 * fit.topics))
    rows = pieces.sample(net, size, np.random.default_rng(fit.seed))
    counts = net.counts[rows]
    order = np.lexsort((net.ids[rows], counts @ rng.random(counts.shape[1])))
    rows = rows[order[np.unique(copy_groups(counts[order]))]]
    splits = (np.array_split(rng.permutation(rows), 2) for _ in range(-(-count // 2)))
    parts = [np.sort(half) for split in splits for half in split][:count]
    return [Task(half, int(rng.integers(2**31))) for half in parts]


def run(fit: FittedState, tasks: Sequence[Task]) -> list[Refit]:
    """Side by side on the cores, with the results that they would have in turn."""
    found, step, problem = list[Refit](), 2 * threads.available(), fit.described
    with (
        runner((fit, problem), len(tasks), problem.device) as each,
        _terminal.bar("Refits", len(tasks), problem.progress, "fit") as bar,
    ):
        for first in range(0, len(tasks), step):
            found += each(_refit, [(task,) for task in tasks[first : first + step]])
            bar.update(len(found) - bar.n)
    return found


def _refit(shared: tuple[FittedState, Problem], task: Task) -> Refit:
    (fit, problem), rows = shared, task.rows
    net = fit.net.subset(rows)
    if len(net) < fit.topics or not net.counts.nnz:  # too few documents to find any topic again
        return Refit(np.full((len(net), fit.topics), 1 / fit.topics), np.zeros((4, fit.topics)))
    net = task.change(net, task.seed) if task.change else net
    try:
        theta, beta, shares = _fitted(fit, problem.on(net, rows), task)
    except (IndexError, RuntimeError, ValueError):
        # A model that holds arrays of its own needs every document. The others lose their words.
        counts = fit.net.counts * np.isin(np.arange(len(fit.net)), rows)[:, None]
        theta, beta, shares = _fitted(fit, problem.on(fit.net.with_counts(counts)), task)
        theta, shares = theta[rows], shares[rows]
    order, agreement = _matched(fit, rows, theta, beta)
    return Refit(shares[:, order], agreement)


def _fitted(fit: FittedState, problem: Problem, task: Task) -> tuple[np.ndarray, ...]:
    """theta, beta and the measured shares. For a sampler, they are those of its starting mode."""
    problem = replace(problem, encodings=dict(problem.encodings), progress=False, outlined=False)
    with warnings.catch_warnings(action="ignore"), problem.opened(task.seed) as opened:
        climb = centre if isinstance(fit.method, Sampler) else fit.method.run
        estimate = climb(opened, Initialiser(opened, task.init, task.seed))
        if estimate.interrupted:
            raise KeyboardInterrupt
        theta, beta = map(as_table, estimate.tables or opened.tables(estimate.point))
        return theta, beta, measured_shares(opened, estimate.point, theta)


def _matched(
    fit: FittedState, rows: np.ndarray, theta: np.ndarray, beta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The refit's topic for each of the fit's, matched by their documents, and how they agree."""
    from scipy.optimize import linear_sum_assignment

    own = fit.theta[rows]
    one, other = (x - x.mean(0) for x in (own, theta))
    scales = np.outer(np.linalg.norm(one, axis=0), np.linalg.norm(other, axis=0))
    correlation = one.T @ other / (scales + 1e-12) if fit.topics > 1 else np.ones((1, 1))
    order = linear_sum_assignment(correlation, maximize=True)[1]
    theta, beta = theta[:, order], beta[order]
    ours, theirs = (
        rankings.top_words(fit.net, shares, words, TOP_WORDS, None).to_numpy()
        for shares, words in ((fit.theta, fit.beta), (theta, beta))
    )
    measures = [
        correlation[:, order].diagonal().clip(0, 1),
        metrics.topic_similarity(fit.beta, beta).diagonal(),
        [len(set(a) & set(b)) / len(a) for a, b in zip(ours, theirs, strict=True)],
        np.minimum(own, theta).sum(0) / np.maximum(own, theta).sum(0),
    ]
    return order, np.stack(measures)


def _from_draws(fit: FittedState, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the measured shares over evenly spaced draws, and each draw's shift from it."""
    draws = {name: values.flatten(0, 1) for name, values in fit.estimate.draws.items()}
    total = len(next(iter(draws.values())))
    found = np.empty((min(total, _DRAWS), *fit.theta.shape), np.float32)
    for place in range(len(found)):
        draw = {n: x[place * total // len(found)].to(problem.device) for n, x in draws.items()}
        found[place] = measured_shares(problem, Point(draw, fit.estimate.point.params))
    mean = found.mean(0, dtype=float)
    return mean - mean.mean(0) + fit.theta.mean(0), (found - mean).astype(np.float16)


@torch.no_grad()
def measured_shares(problem: Problem, point: Point, theta: np.ndarray | None = None) -> np.ndarray:
    """[documents, topics]: the outcome of every regression. Its mean is that of theta.

    A fitted theta is pulled towards its prior and its neighbours, which distorts the effect of any
    column that the model did not know. Where words come from a mixture, their frequencies f have
    the mean theta @ beta, and weighted least squares undoes the pull: with W = 1 / the mean
    frequencies, f W betaᵀ (beta W betaᵀ)⁻¹ is unbiased for theta, given beta. So a document's
    shares sum to 1, but may stray outside 0 to 1.
    """
    with tracing.SkipLinks():
        run = problem.replay(point)
    fitted = find_tables(run, *problem.net.counts.shape)[0]
    theta = as_table(fitted) if theta is None else theta
    shares = theta.copy()
    for name, words in word_likelihoods(run).items():
        is_whole = words.net is problem.net and run.sites[name]["mask"] is None
        if is_whole and isinstance(words, WordMixture) and torch.equal(words.theta, fitted):
            _unshrink(shares, words)
            break
    return shares - shares.mean(0) + theta.mean(0)


def _unshrink(theta: np.ndarray, words: WordMixture) -> None:
    counts, lengths = words.net.counts, words.counts.lengths.double().cpu().numpy()
    tables = words.beta.double().cpu().numpy().reshape(-1, *words.beta.shape[-2:])
    for group, beta in enumerate(tables):
        rows = (lengths > 0) & (words.groups is None or words.groups.codes == group)
        if rows.any():
            mean = theta[rows].mean(0) @ beta
            weighted = (beta / np.where(mean > 0, mean, 1)).T
            frequencies = (counts @ weighted)[rows] if rows.all() else counts[rows] @ weighted
            residuals = frequencies / lengths[rows, None] - theta[rows] @ (beta @ weighted)
            # Between topics that words cannot tell apart, the fitted shares stand.
            theta[rows] += residuals @ np.linalg.pinv(beta @ weighted, 1e-6, hermitian=True)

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
from scipy import sparse
from scipy.special import betainc, expit, logit, ndtr, ndtri

from ppl_topics import _terminal, metrics
from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.data.repeats import copy_groups
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.inference import tracing
from ppl_topics.inference.init.initialiser import Initialiser
from ppl_topics.inference.link_sites import FittedStarts, link_sites
from ppl_topics.inference.method import Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.sampling.langevin_chains import runner
from ppl_topics.inference.sampling.sampler import Sampler, centre
from ppl_topics.inference.structure import find_tables, word_likelihoods
from ppl_topics.models.hints import HELD
from ppl_topics.models.likelihoods import BurstyWords, WordMixture
from ppl_topics.report.summary import TOP_WORDS
from ppl_topics.report.trends import LEAST_REPRODUCIBILITY, Refits
from ppl_topics.results import rankings
from ppl_topics.results.state import FittedState, as_table

SPLITS = 6
_MOST_DOCUMENTS = 10_000  # a larger corpus is refitted on a sample
_DRAWS = 40  # of a posterior, over all its chains
_STRETCHES = np.geomspace(2 / 3, 3 / 2, 33)
_CONFLICT = 20  # nats lost by giving two edges one factor; real texts lose hundreds
_LEAST_USES = 20  # of a word, for its topics to be measured
_MODEL_FAILURES = (LookupError, RuntimeError, ValueError)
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


def refits_or_none(fit: FittedState) -> Refits | None:
    """None if the model cannot be run: the fit's own tables must not be lost for that."""
    try:
        with fit.opened():
            pass
    except InputError:  # it was loaded without the user's own code
        return None
    try:
        return _refits(fit)
    except _MODEL_FAILURES as error:
        text = f"The model cannot be refitted, so its topics have no reproducibility: {error}"
        warnings.warn(text, DataWarning, stacklevel=2)
        return None


def _refits(fit: FittedState) -> Refits:
    with fit.opened() as problem:
        shares = measured_shares(problem, fit.estimate.point, fit.theta)
        is_plain = len(_word_tables(_mixture(problem, fit.estimate.point)[1])) == 1
        shifts = _shifts_of_draws(fit, problem) if fit.estimate.draws else None
    tasks = halves(fit, 2 * SPLITS)
    refits, rows = run(fit, tasks), np.arange(len(fit.net))
    refitted = np.union1d(tasks[0].rows, tasks[1].rows)
    agreement = np.stack([refit.agreement for refit in refits])
    if shifts is None:
        rows, places = refitted, [refitted.searchsorted(task.rows) for task in tasks]
        changes = [x.shares - shares[task.rows] for task, x in zip(tasks, refits, strict=True)]
        shifts = shifts_of_halves(changes, places, agreement[:, 0])
    used = refitted[fit.net.counts[refitted].sum(axis=1) >= 2]
    factor = stretch(fit.net.counts[used], fit.theta[used], fit.beta) if is_plain else 1.0
    shares += (factor - 1) * (shares - shares.mean(axis=0))
    # A shift of the mean is the prevalence's own, which no stretch changes.
    shifts += (factor - 1) * (shifts - shifts.mean(axis=1, keepdims=True))
    return Refits(shares, rows, shifts.astype(np.float16), agreement)


def shifts_of_halves(
    changes: list[np.ndarray], places: list[np.ndarray], correlations: np.ndarray
) -> np.ndarray:
    """[splits, documents, topics]: one half's changes in the shares, and minus the other's.

    A half may miss a topic that recurs. That casts doubt on the topic's size, so the mean change
    stands. But what was matched to it is another topic, whose effects say nothing about its own.
    So the half takes the usual changes of the halves that found it, and since only one of the pair
    then varies, their variance is doubled.
    """
    found = (correlations >= LEAST_REPRODUCIBILITY) | (correlations.mean(0) < LEAST_REPRODUCIBILITY)
    shape = len(places[0]) + len(places[1]), found.shape[1]
    totals, counts = np.zeros((2, *shape))
    for change, at, is_found in zip(changes, places, found, strict=True):
        totals[at] += is_found * (change - change.mean(axis=0))
        counts[at] += is_found
    usual, shifts = totals / counts.clip(min=1), np.zeros((len(found) // 2, *shape), np.float32)
    for half, (change, at) in enumerate(zip(changes, places, strict=True)):
        by_one = found[half] != found[half ^ 1]
        own = np.where(by_one & ~found[half], usual[at], change)
        own = (own - own.mean(axis=0)) * np.sqrt(1 + by_one) + change.mean(axis=0)
        shifts[half // 2, at] = own * (-1) ** half
    return shifts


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
    # The documents that a merge or a split holds in place would tell each refit the answer.
    options = {name: x for name, x in fit.problem.options.items() if name != HELD}
    found, problem = list[Refit](), replace(fit.described, options=options)
    with (
        runner((fit, problem), len(tasks), problem.device) as each,
        _terminal.bar("Refits", len(tasks), problem.progress, "fit") as bar,
    ):
        for refit in each(_refit, [(task,) for task in tasks]):
            found.append(refit)
            bar.update()
    return found


def _refit(shared: tuple[FittedState, Problem], task: Task) -> Refit:
    (fit, problem), rows = shared, task.rows
    net = fit.net.subset(rows)
    if len(net) <= fit.topics or not net.counts.nnz:  # too few documents to find any topic again
        even = np.full((len(net), fit.topics), 1 / fit.topics)
        return Refit(even, np.zeros((len(MEASURES), fit.topics)))
    net = task.change(net, task.seed) if task.change else net
    try:
        theta, beta, shares = _fitted(fit, problem.on(net, rows), task)
    except _MODEL_FAILURES:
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
        starts: Starts = Initialiser(opened, task.init, task.seed)
        if held := link_sites(opened, fit.method.is_posterior):  # fitted first, as in `pt.fit`
            opened = opened.with_structure(replace(opened.structure, held=held))
            starts = FittedStarts(opened, starts, task.seed)
        estimate = (centre if isinstance(fit.method, Sampler) else fit.method.run)(opened, starts)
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


def _shifts_of_draws(fit: FittedState, problem: Problem) -> np.ndarray:
    """How far the measured shares lie from their mean, at evenly spaced draws."""
    draws = {name: values.flatten(0, 1) for name, values in fit.estimate.draws.items()}
    total = len(next(iter(draws.values())))
    found = np.empty((min(total, _DRAWS), *fit.theta.shape), np.float32)
    for place in range(len(found)):
        draw = {n: x[place * total // len(found)].to(problem.device) for n, x in draws.items()}
        found[place] = measured_shares(problem, Point(draw, fit.estimate.point.params))
    return (found - found.mean(axis=0)) / 0.6745  # a normal error's median size is then its sd


@torch.no_grad()
def measured_shares(problem: Problem, point: Point, theta: np.ndarray | None = None) -> np.ndarray:
    """[documents, topics]: the outcome of every regression. Its mean is that of theta.

    A fitted theta is pulled towards its prior and its neighbours, which distorts the effect of any
    column that the model did not know. Where words come from a mixture, their frequencies f have
    the mean theta @ beta, and weighted least squares undoes the pull: with W = 1 / the mean
    frequencies, f W betaᵀ (beta W betaᵀ)⁻¹ is unbiased for theta, given beta. So a document's
    shares sum to 1, but may stray outside 0 to 1.
    """
    fitted, words = _mixture(problem, point)
    theta = as_table(fitted) if theta is None else theta
    shares, has_words = theta.copy(), np.diff(problem.net.counts.indptr) > 0
    for group, beta in enumerate(_word_tables(words)):
        rows = has_words & (not words or words.groups is None or words.groups.codes == group)
        if rows.any():
            counts = problem.net.counts if rows.all() else problem.net.counts[rows]
            unmixer = _unmixer(theta[rows].mean(axis=0), beta)
            # Between topics that words cannot tell apart, the fitted shares stand.
            shares[rows] -= theta[rows] @ (beta @ unmixer)
            shares[rows] += counts @ unmixer / counts.sum(axis=1)[:, None]
    shares[has_words] += (theta - shares)[has_words].mean(axis=0)
    return shares


@torch.no_grad()
def _mixture(problem: Problem, point: Point) -> tuple[torch.Tensor, WordMixture | None]:
    """theta, and the mixture with those weights that all the words come from, if there is one."""
    with tracing.SkipLinks():
        run = problem.replay(point)
    theta = find_tables(run, *problem.net.counts.shape)[0]
    for name, words in word_likelihoods(run).items():
        is_whole = words.net is problem.net and run.sites[name]["mask"] is None
        words = words.as_mixture() if isinstance(words, BurstyWords) else words
        if is_whole and isinstance(words, WordMixture) and torch.equal(words.theta, theta):
            return theta, words
    return theta, None


def _word_tables(words: WordMixture | None) -> list[np.ndarray]:
    """beta, for each group of documents that has its own."""
    return [as_table(x) for x in words.beta.reshape(-1, *words.beta.shape[-2:])] if words else []


def _unmixer(prevalence: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """[words, topics]: its mean over a document's words is unbiased for the shares."""
    mean = prevalence @ beta
    weighted = (beta / np.where(mean > 0, mean, 1)).T
    return weighted @ np.linalg.pinv(beta @ weighted, 1e-6, hermitian=True)


def stretch(counts: sparse.csr_array, theta: np.ndarray, beta: np.ndarray) -> float:
    """The factor by which true shares lie further from their mean than measured ones do.

    Topics t times nearer to their mean, with shares t times further from theirs, predict the very
    same words. So in a fit the priors and links set t, and with it the size of every effect. The
    data fix it at two edges: no document has less than none of a topic, and no topic less than
    none of a word. Both kinds of share are measured here with known noise, and t is the likeliest
    if each kind is Dirichlet or logit-normal, with a spread of its own.
    """
    lengths, uses = counts.sum(axis=1)[:, None], counts.sum(axis=0)[:, None]
    common = uses[:, 0] >= _LEAST_USES
    if len(beta) < 2 or min(common.sum(), len(lengths)) < _LEAST_USES:
        return 1.0
    prevalence = theta.mean(axis=0)
    unmixer = _unmixer(prevalence, beta)
    unmixer += prevalence - (counts @ unmixer / lengths).mean(axis=0)
    shares = counts @ unmixer / lengths
    noise = (theta @ (beta @ unmixer**2) - theta**2) / lengths
    by_documents = _edge_likelihood(shares, noise, prevalence, 1 / _STRETCHES)
    # A word's topics, by regression on the shares that the other words of its documents give.
    rest = lengths - 1
    others = counts.T @ (shares * lengths / rest) - unmixer * (counts.T @ (1 / rest))
    in_tokens = (shares * lengths).sum(axis=0) / lengths.sum()
    solver = np.linalg.pinv(unmixer.T @ others / lengths.sum()) * in_tokens
    first, second = ((counts.T @ (shares @ solver) ** n)[common] / uses[common] for n in (1, 2))
    topics, noise = others[common] @ solver / uses[common], (second - first**2) / uses[common]
    by_words = _edge_likelihood(topics, noise, in_tokens, _STRETCHES)
    both = by_documents + by_words
    if by_documents.max() + by_words.max() - both.max() > _CONFLICT:
        # No factor suits both edges, as in real text. The one between them nearest to 1 is taken.
        return float(np.median([1, *_STRETCHES[[by_documents.argmax(), by_words.argmax()]]]))
    return float(np.average(_STRETCHES, weights=np.exp(both - both.max())))


def _edge_likelihood(
    values: np.ndarray, noise: np.ndarray, means: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """For each factor, the log likelihood of values = means + factor (shares - means) + noise.

    `noise` is a variance. Each topic is scored alone, at evenly spaced ranks of its values.
    """
    edges = np.linspace(0, 1, 33) ** 2  # of bins of the true share; finer near 0
    size, total = min(len(values), max(40, 1200 // len(means))), 0
    ranks = ((np.arange(size) + 0.5) * len(values) / size).astype(int)
    for column, variances, mean in zip(values.T, noise.T, means.clip(1e-6, 1 - 1e-6), strict=True):
        rows = np.argsort(column)[ranks]
        centres = mean + np.outer(factors, (edges[1:] + edges[:-1]) / 2 - mean)[:, None]
        spread = variances[rows, None].clip(min=1e-6) + np.diff(edges) ** 2 / 4
        density = np.exp(-((column[rows, None] - centres) ** 2 / spread / 2).clip(max=50))
        mixed = density / np.sqrt(spread) @ np.diff(_share_distributions(edges, mean), axis=0)
        total += np.log(mixed + 1e-3).sum(axis=1)  # the floor bounds an outlier's say
    return np.max(total, axis=1) * len(values) / size


def _share_distributions(edges: np.ndarray, mean: float) -> np.ndarray:
    """[edges, candidates]: distribution functions of a share with this mean.

    Logit-normal shares keep clear of 0. Read as beta ones, they would be stretched to reach it.
    """
    concentrations, spreads = np.geomspace(0.05, 60, 24), np.geomspace(0.3, 6, 12)
    logits, quantiles = np.linspace(-25, 25, 101), ndtri((np.arange(40) + 0.5) / 40)
    means = expit(logits[:, None] + spreads[:, None, None] * quantiles).mean(axis=2)
    centres = [np.interp(mean, each, logits) for each in means]
    beta = betainc(concentrations * mean, concentrations * (1 - mean), edges[:, None])
    return np.c_[beta, ndtr((logit(edges)[:, None] - centres) / spreads)]

"""The topics' shares by group and over time, and the regression behind every slope and effect."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv, stdtr, stdtrit

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import entry_rows, ones_off_diagonal
from ppl_topics.errors import InputError

LEVEL = 0.95
LEAST_REPRODUCIBILITY = 0.5
_FEWEST_DOCUMENTS = 10  # for a line through them to say anything
_TURNS = (0.25, 0.5, 0.75)  # the quantiles of time at which a trend may turn
_CLOSED = 0.75  # the share of its links' weight that a closed community keeps inside
_STANDARD_ERRORS = 3  # by which a count of links must exceed that of chance
_SINGULAR = 1e-9

Variance = tuple[np.ndarray, np.ndarray | float]  # [results, topics], and its degrees of freedom


class Refits(NamedTuple):
    """What `results/refits.py` found, as plain arrays. They are saved with the fit."""

    shares: np.ndarray  # [documents, topics], as regressions take them
    rows: np.ndarray  # the documents that were refitted
    shifts: np.ndarray  # [replicates, rows, topics]: typical errors of `shares`
    agreement: np.ndarray  # [refits, measures, topics]; the first measure is the correlation


class Estimates(NamedTuple):
    """Each is [results, topics]."""

    value: np.ndarray
    error: np.ndarray  # the standard error
    reach: np.ndarray  # half the width of the interval
    p_value: np.ndarray  # two-sided, against 0, for the topics as they were found

    @property
    def excludes_zero(self) -> np.ndarray:
        return np.abs(self.value) > self.reach


class Regression:
    """Estimates `contrasts` [results, terms] of the coefficients of `matrix` [documents, terms]."""

    def __init__(self, matrix: np.ndarray, terms: pd.Index, contrasts: np.ndarray) -> None:
        if len(matrix) <= len(terms):
            raise InputError(
                f"The formula has {len(terms):,} terms, so it needs more than the "
                f"{len(matrix):,} documents that can be used."
            )
        self.basis, triangle = np.linalg.qr(matrix)
        redundant = np.abs(triangle.diagonal()) <= _SINGULAR * np.linalg.norm(matrix, axis=0)
        if redundant.any():
            raise InputError(
                f"The term {terms[redundant.argmax()]!r} is constant, or follows from the terms "
                "before it, so its effect cannot be told apart: simplify the formula."
            )
        # Each result is a weighted sum over the documents: [documents, results].
        self.weights = self.basis @ np.linalg.solve(triangle.T, contrasts.T)

    def estimate(
        self, refits: Refits, rows: np.ndarray, clusters: np.ndarray | None, level: float
    ) -> Estimates:
        """`rows` are the matrix's documents, and those with equal `clusters` may be dependent.

        The variance is that of drawing the documents, plus that of finding the topics.
        """
        shares = refits.shares[rows].astype(float)
        residuals = shares - self.basis @ (self.basis.T @ shares)
        # Few clusters can agree by chance, so the interval is never narrower than without them.
        groupings = [np.arange(len(rows))]
        if clusters is not None and 1 < len(set(clusters)) < len(rows):
            groupings.append(pd.factorize(clusters)[0])
        of_sampling = [self._variances_of_sampling(residuals, groups) for groups in groupings]
        value = self.weights.T @ shares
        errors, freedoms = np.stack([_combined(parts) for parts in of_sampling], axis=1)
        p_value = 2 * stdtr(freedoms, -np.abs(value) / errors).max(axis=0)
        of_topics = self._variance_of_topics(refits, rows), max(len(refits.shifts), 1)
        errors, freedoms = np.stack([_combined([*x, of_topics]) for x in of_sampling], axis=1)
        reach = (errors * stdtrit(freedoms, (1 + level) / 2)).max(axis=0)
        return Estimates(value, errors.max(axis=0), reach, p_value)

    def _variance_of_topics(self, refits: Refits, rows: np.ndarray) -> np.ndarray:
        """The median square of the shifts. A mean would be ruled by the halves that miss a topic,
        which they do far more often than the whole corpus, and which reproducibility reports."""
        places = pd.Index(refits.rows).get_indexer(rows)
        weights, places = self.weights[places >= 0], places[places >= 0]
        if not len(places):
            return np.zeros((weights.shape[1], refits.shares.shape[1]))
        weights *= len(rows) / len(places)  # the refits may be of a sample
        moves = [weights.T @ shift[places].astype(float) for shift in refits.shifts]
        return np.median(np.abs(moves), axis=0) ** 2

    def _variances_of_sampling(self, residuals: np.ndarray, groups: np.ndarray) -> list[Variance]:
        """The cluster sandwich, and the part that it cannot see; each with its degrees of freedom.

        The regression absorbs a share h of a group's mean, its leverage, and leaves no residual of
        that. For a column that marks one group, or a category with one document, h is 1. That share
        is given the variance of a group's mean, tau² + sigma² / size, as all the groups show it.
        """
        members = membership(groups, groups.max() + 1)
        sizes = members.sum(axis=1)
        leverage = (np.square(members @ self.basis).sum(axis=1) / sizes).clip(max=1)
        sandwich = [np.square(members * column @ self.weights).sum(0) for column in residuals.T]
        # A result that rests on part of one group is absorbed just as far as it rests on it.
        own = members @ np.square(self.weights) + 1e-100
        absorbed = np.maximum(leverage[:, None], own / own.sum(axis=0))
        seen = (1 - absorbed) * own + 1e-100
        effective_groups = seen.sum(axis=0) ** 2 / np.square(seen).sum(axis=0)
        free = (1 - leverage).sum()
        sigma2 = _squares(residuals) / (len(groups) - self.basis.shape[1])
        between = np.square(members @ residuals).T @ (1 / sizes)
        if free > 0.5:
            tau2 = (between - free * sigma2).clip(min=0) / ((1 - leverage) @ sizes)
        else:  # the formula tells all the groups apart, so they may differ as much as documents do
            tau2 = sigma2
        totals = np.square(members @ self.weights).T
        unseen = totals * leverage @ (tau2 + sigma2 / sizes[:, None])
        # The mean of part of a group may vary as much as one document does.
        unseen += np.outer((totals * (absorbed.T - leverage)).sum(axis=1), sigma2)
        freedom = (effective_groups[:, None] - 1).clip(min=1)
        return [(np.stack(sandwich, axis=1), freedom), (unseen, max(free, 1))]


def _combined(parts: list[Variance]) -> tuple[np.ndarray, np.ndarray]:
    """The standard error from a sum of variances, and Satterthwaite's degrees of freedom."""
    total = np.sum([variance for variance, _ in parts], axis=0) + 1e-30
    inverses = [(variance / total) ** 2 / freedom + 1e-12 for variance, freedom in parts]
    return np.sqrt(total), 1 / np.sum(inverses, axis=0)


def link_clusters(net: DocumentNetwork, main: np.ndarray) -> np.ndarray:
    """A number for each document, which those of one closed community share.

    A team or a line of citations keeps nearly all its links to itself, and counts as one
    observation. A research field is a community too, but an open one, and its papers count singly.
    So do those of a community that holds most of a topic, going by each document's `main` one: it
    is that topic, and no sample from it. Every network counts alike.
    """
    from ppl_topics.kernels.communities import communities  # slow to import

    parts = [x.matrix / x.matrix.sum() for x in net.link_sets.values() if x.matrix.nnz]
    total, by_id = sum(parts, sparse.csr_array((len(net), len(net)))), net.ids.argsort()
    links = sparse.csr_array(total + total.T)[by_id][:, by_id]  # whatever the rows' order
    labels = communities(links)
    members = membership(labels, labels.max() + 1)
    between = members @ links @ members.T
    is_closed = between.diagonal() >= _CLOSED * between.sum(axis=1)
    by_topic = (members @ membership(main[by_id], main.max() + 1).T).tocoo()
    is_closed[by_topic.row[2 * by_topic.data > np.bincount(main)[by_topic.col]]] = False
    return np.where(is_closed[labels], labels, len(net) + np.arange(len(net)))[by_id.argsort()]


def slopes(
    refits: Refits, years: np.ndarray, clusters: np.ndarray | None, level: float = LEVEL
) -> pd.DataFrame | None:
    """By topic, the straight line of the shares on the finite `years`; None if there are too few.

    A trend is named only if it is significant after Holm's correction for the number of topics.
    Shares sum to 1, so once one topic moves, others must: then a slope whose interval excludes 0
    without that correction is "perhaps" rising or falling. A topic that turns is given its
    overall direction too, so that the words never disagree with the slope beside them.
    """

    def line(rows: np.ndarray) -> Estimates | None:
        if len(rows) < _FEWEST_DOCUMENTS or not np.ptp(years[rows]):
            return None
        matrix = np.c_[np.ones(len(rows)), years[rows] - years[rows].mean()]
        regression = Regression(matrix, pd.Index(["Intercept", "year"]), np.eye(2)[1:])
        found = regression.estimate(
            refits, rows, None if clusters is None else clusters[rows], level
        )
        return Estimates(*(each[0] for each in found))

    if (whole := line(known := np.flatnonzero(np.isfinite(years)))) is None:
        return None
    # Two lines, of opposite and significant slopes (Simonsohn, 2018). A parabola would also find a
    # turn in a topic that only grows ever faster.
    turn = np.full(len(whole.value), "", object)
    for year in np.quantile(years[known], _TURNS):
        before, after = line(known[years[known] <= year]), line(known[years[known] >= year])
        if before and after:
            p_values = np.maximum(before.p_value, after.p_value) / 2 * len(_TURNS)
            turns = _significant(np.where(before.value * after.value < 0, p_values, 1), level)
            turns &= before.excludes_zero & after.excludes_zero
            turn[turns] = np.where(before.value > 0, "rose, then fell", "fell, then rose")[turns]
    is_clear = _significant(whole.p_value, level) & whole.excludes_zero
    direction = np.where(whole.value > 0, "rising", "falling").astype(object)
    direction[~is_clear] = "perhaps " + direction[~is_clear]
    any_topic_moves = is_clear.any() or any(turn)
    direction[~(whole.excludes_zero & any_topic_moves)] = ""
    trend = [
        f"{shape}; {net} overall" if shape and net else shape or net or "no clear trend"
        for shape, net in zip(turn, direction, strict=True)
    ]
    columns = {
        "trend": trend,
        "change_per_year": whole.value,
        "change_lower": whole.value - whole.reach,
        "change_upper": whole.value + whole.reach,
    }
    return pd.DataFrame(columns)


def _significant(p_values: np.ndarray, level: float) -> np.ndarray:
    """After Holm's correction."""
    order, clear = np.argsort(p_values), np.empty(len(p_values), bool)
    clear[order] = np.cumprod(p_values[order] * np.arange(len(p_values), 0, -1) < 1 - level)
    return clear


class Shares(NamedTuple):
    """Each is [groups, topics], and NaN for a group without documents."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def shares(
    theta: np.ndarray,
    codes: np.ndarray,
    groups: int,
    level: float = LEVEL,
    links: sparse.csr_array | None = None,
) -> Shares:
    """Means by group, where a code of -1 is no group, with Korn and Graubard's intervals.

    These are the exact binomial intervals of as many all-or-nothing documents as would give the
    mean its variance. That variance is the group's own or the one pooled over the groups, whichever
    is larger, so that a few documents that happen to agree do not give a narrow interval. It
    grows where `links`, which are symmetric, gather within the groups.
    """
    members = membership(codes, groups)
    sizes = members.sum(axis=1)[:, None]
    filled = sizes[:, 0] > 0
    members, sizes = members[filled], sizes[filled]
    mean = (members @ theta / sizes).clip(0, 1)
    spread = (members @ np.square(theta) - sizes * mean**2).clip(min=0)
    most_spread = (sizes - 1) * mean * (1 - mean) + spread / sizes  # if all were all-or-nothing
    # One further all-or-nothing document keeps the pooled ratio high when there are few.
    overall = (sizes * mean).sum(axis=0) / max(sizes.sum(), 1)
    further = overall * (1 - overall) + 1e-12
    pooled = (spread.sum(axis=0) + further) / (most_spread.sum(axis=0) + further)
    trials = sizes / np.maximum(spread / (most_spread + 1e-12), pooled).clip(1e-6, 1)
    if links is not None:
        trials /= np.minimum(_design_effect(links, codes, theta), sizes)
    hits, misses = (np.maximum(trials * share, 1e-9) for share in (mean, 1 - mean))
    tail = (1 - level) / 2
    lower = np.minimum(betaincinv(hits, misses + 1, tail), mean)
    upper = np.maximum(betaincinv(hits + 1, misses, 1 - tail), mean)
    found = np.full((3, groups, theta.shape[1]), np.nan)
    found[:, filled] = mean, np.where(lower > 1e-12, lower, 0), upper
    return Shares(*found)


def membership(codes: np.ndarray, groups: int) -> sparse.csr_array:
    """[groups, documents], where a code of -1 is no group."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), (groups, len(codes)))


def _design_effect(links: sparse.csr_array, codes: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """[topics]: the design effect of the groups' means, pooled over the groups.

    The papers of one project or special issue cite each other and share their topics, so they count
    for less than as many independent papers. The factor is the larger of two sandwich estimates:
    over linked pairs, and over the links' communities in a group.
    """
    known = np.flatnonzero(codes >= 0)
    codes = np.unique(codes[known], return_inverse=True)[1]
    inside, excess = _inside(ones_off_diagonal(links[known][:, known]), codes)
    if not excess:
        return np.ones(theta.shape[1])
    weights = 1 / np.bincount(codes)[codes]
    residuals = theta[known]
    residuals -= (membership(codes, codes.max() + 1) @ residuals)[codes] * weights[:, None]
    clusters = _communities(inside)
    over_pairs = _squares(residuals) + np.einsum("ik,ik->k", residuals, inside @ residuals)
    totals = np.array([over_pairs, _squares(clusters @ residuals)])
    # Taking off a group's mean hides the part of the variance that its documents share.
    reached = np.array([inside.sum(axis=1) + 1, clusters.T @ clusters.sum(axis=1)])
    freedom = (len(codes) - reached @ weights)[:, None]
    variance = np.where(freedom > 0.5, totals / freedom.clip(min=0.5), 0).max(axis=0)
    effect = variance * (len(codes) - weights.sum()) / _squares(residuals)
    if (freedom <= 0.5).all():  # each group is one clique, and so may be a single observation
        effect[:] = 1 / weights.min()
    return 1 + excess * (effect - 1).clip(min=0)


def _inside(links: sparse.csr_array, codes: np.ndarray) -> tuple[sparse.csr_array, float]:
    """The links inside groups, and the share of those that are more than chance would give.

    Documents also link because they are alike already. That adds no error, and knows no groups.
    """
    rows, columns = entry_rows(links), links.indices
    kept, ends = codes[rows] == codes[columns], np.bincount(codes[rows]).astype(float)
    inside = sparse.csr_array((np.ones(kept.sum()), (rows[kept], columns[kept])), links.shape)
    count, chance = inside.nnz / 2, ends @ ends / max(links.nnz, 1) / 2
    return inside, 1 - chance / count if count > chance + _STANDARD_ERRORS * chance**0.5 else 0


def _communities(links: sparse.csr_array) -> sparse.csr_array:
    from ppl_topics.kernels.communities import communities  # slow to import

    labels = communities(links)
    return membership(labels, labels.max() + 1)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ik,ik->k", values, values) + 1e-300

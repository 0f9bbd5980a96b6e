"""The topics' shares in groups of documents, such as years, with their sampling error."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv, stdtr, stdtrit

from ppl_topics.data.matrices import entry_rows, ones_off_diagonal

# How much the links between documents add to the variance of a sum over them.
#
# The papers of one project or special issue cite each other and share their topics, so they count
# for less than as many independent papers. The factor is the design effect of survey sampling. It
# is the larger of two sandwich estimates: over linked pairs, and over the links' communities in a
# year.

_STANDARD_ERRORS = 3  # by which a count of links must exceed that of chance


def membership(codes: np.ndarray, groups: int) -> sparse.csr_array:
    """[groups, documents], where a code of -1 is no group."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), (groups, len(codes)))


def of_means(links: sparse.csr_array, codes: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """[topics]: the design effect of the groups' means, pooled over the groups."""
    known = np.flatnonzero(codes >= 0)
    codes = np.unique(codes[known], return_inverse=True)[1]
    inside, excess = _inside(_among(links, known), codes)
    if not excess:
        return np.ones(theta.shape[1])
    weights = 1 / np.bincount(codes)[codes]
    residuals = theta[known]
    residuals -= (membership(codes, codes.max() + 1) @ residuals)[codes] * weights[:, None]
    clusters = _communities(inside)
    totals = np.array([_over_pairs(inside, residuals), _squares(clusters @ residuals)])
    # Taking off a group's mean hides the part of the variance that its documents share.
    reached = np.array([inside.sum(axis=1) + 1, clusters.T @ clusters.sum(axis=1)])
    freedom = (len(codes) - reached @ weights)[:, None]
    variance = np.where(freedom > 0.5, totals / freedom.clip(min=0.5), 0).max(axis=0)
    effect = variance * (len(codes) - weights.sum()) / _squares(residuals)
    if (freedom <= 0.5).all():  # each group is one clique, and so may be a single observation
        effect[:] = 1 / weights.min()
    return 1 + excess * (effect - 1).clip(min=0)


def of_slopes(links: sparse.csr_array, years: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[topics]: the design effect of a regression's `scores`, a row for each finite year."""
    known = np.flatnonzero(np.isfinite(years))
    links = _among(links, known)
    inside, excess = _inside(links, np.unique(years[known], return_inverse=True)[1])
    own, total = _squares(scores), _over_pairs(links, scores)
    if excess:
        total = np.maximum(total, own + excess * (_squares(_communities(inside) @ scores) - own))
    return np.maximum(total / own, 1)


def _among(links: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    return ones_off_diagonal(links if len(rows) == links.shape[0] else links[rows][:, rows])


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


def _over_pairs(links: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return _squares(values) + np.einsum("ik,ik->k", values, links @ values)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ik,ik->k", values, values) + 1e-300


LEVEL = 0.95
LEAST_REPRODUCIBILITY = 0.5
_FEWEST_DOCUMENTS = 10  # for a line through them to say anything


class Refits(NamedTuple):
    """What `results/refits.py` found, as plain arrays. They are saved with the fit."""

    shares: np.ndarray  # [documents, topics], as regressions take them
    rows: np.ndarray  # the documents that were refitted
    shifts: np.ndarray  # [replicates, rows, topics]: each is as large as the error of `shares`
    agreement: np.ndarray  # [refits, measures, topics]; the first measure is the correlation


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
        trials /= np.minimum(of_means(links, codes, theta), sizes)
    hits, misses = (np.maximum(trials * share, 1e-9) for share in (mean, 1 - mean))
    tail = (1 - level) / 2
    lower = np.minimum(betaincinv(hits, misses + 1, tail), mean)
    upper = np.maximum(betaincinv(hits + 1, misses, 1 - tail), mean)
    found = np.full((3, groups, theta.shape[1]), np.nan)
    found[:, filled] = mean, np.where(lower > 1e-12, lower, 0), upper
    return Shares(*found)


def slopes(
    theta: np.ndarray,
    years: np.ndarray | None,
    level: float = LEVEL,
    links: sparse.csr_array | None = None,
) -> pd.DataFrame | None:
    """By topic, the straight line of the documents' shares on their years; None if too few.

    The error is the larger of the usual one and HC3, widened for linked documents that vary
    together. `trend` is "rising" or "falling" only where Holm's correction for the number of topics
    leaves the slope significant.
    """
    if years is None or (known := np.isfinite(years)).sum() < _FEWEST_DOCUMENTS:
        return None
    x, y = years[known] - years[known].mean(), theta[known] - theta[known].mean(axis=0)
    if not (squares := x @ x):
        return None
    slope, freedom = x @ y / squares, len(x) - 2
    y -= np.outer(x, slope)
    effect = 1 if links is None else of_slopes(links, years, x[:, None] * y)
    residuals = np.square(y, out=y)
    leverage = (1 / len(x) + x**2 / squares).clip(max=0.99)
    robust = (x / (1 - leverage) / squares) ** 2 @ residuals
    error = np.sqrt(effect * np.maximum(robust, residuals.sum(axis=0) / freedom / squares)) + 1e-12
    chances = 2 * stdtr(freedom, -np.abs(slope) / error)
    order, clear = np.argsort(chances), np.empty(len(slope), bool)
    clear[order] = np.cumprod(chances[order] * np.arange(len(slope), 0, -1) < 1 - level)
    margin = error * stdtrit(freedom, (1 + level) / 2)
    columns = {
        "trend": np.where(clear, np.where(slope > 0, "rising", "falling"), "no clear trend"),
        "change_per_year": slope,
        "change_lower": slope - margin,
        "change_upper": slope + margin,
    }
    return pd.DataFrame(columns)

"""The topics' shares in groups of documents, such as years, with their sampling error."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv, stdtr, stdtrit

from ppl_topics.summaries import dependence

LEVEL = 0.95
_FEWEST_DOCUMENTS = 10  # for a line through them to say anything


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
    members = dependence.membership(codes, groups)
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
        trials /= np.minimum(dependence.of_means(links, codes, theta), sizes)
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
    effect = 1 if links is None else dependence.of_slopes(links, years, x[:, None] * y)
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

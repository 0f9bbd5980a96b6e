"""How much the links between documents add to the variance of a sum over them.

The papers of one project or special issue cite each other and share their topics, so they count
for less than as many independent papers. The factor is the design effect of survey sampling. It is
the larger of two sandwich estimates: over linked pairs, and over the links' communities in a year.
"""

import numpy as np
from scipy import sparse

from ppl_topics.network.matrices import entry_rows, ones_off_diagonal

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

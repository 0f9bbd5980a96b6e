"""The best links of very many sources, without scoring every pair.

Each source is scored exactly against two shortlists. One it shares with other sources on its
topic: the targets that suit their mean best. The other is its own: the targets that its strongest
words and neighbours lead to.
"""

from functools import partial

import numpy as np
from scipy import sparse

from ppl_topics.kernels import sparse_rows, threads
from ppl_topics.network.matrices import entry_rows
from ppl_topics.prediction.evidence import Scorer, dots
from ppl_topics.prediction.search import Best
from ppl_topics.prediction.views import TextViews

EXACT_UP_TO = 10_000  # sources, or targets
_GROUP = 2048  # sources; they share twice as many targets
_LEAST_SHARED = 1000
_WIDTH = 48  # routes from a source; and beyond `top`, targets on a route and on its own list


class Shortlists:
    """For these rows of `left`, or all of them. Nothing is worked out until it is called."""

    def __init__(self, scorer: Scorer, left: TextViews, rows: np.ndarray | slice) -> None:
        self.scorer, self.left, self.rows = scorer, left, rows

    def __call__(self, top: int, known: sparse.csr_array) -> Best | None:
        """None where it is as quick to score every pair."""
        if min(known.shape) <= EXACT_UP_TO or top > _LEAST_SHARED // 10:
            return None
        sums = self.scorer.target_sums()
        own = {name: self.left[name][self.rows] for name in sums}
        thin = [name for name in sums if sparse.issparse(sums[name])]
        self.sparse = [sparse.hstack([x[n] for n in thin], format="csr") for x in (own, sums)]
        self.dense = [np.hstack([x[n] for n in sums if n not in thin]) for x in (own, sums)]
        self.usual = self.sparse[1] @ (self.sparse[0].sum(axis=0) / known.shape[0])
        self.postings = _strongest(sparse.csr_array(self.sparse[1].T), _WIDTH + top)
        self.peaks = self.postings.max(axis=1).toarray()

        first, second = np.argsort(-np.pad(own["topics"], [(0, 0), (0, 1)]), axis=1).T[:2]
        order = np.lexsort((second, first))
        by_topic = np.split(order, np.flatnonzero(np.diff(first[order])) + 1)
        groups = [g for rows in by_topic for g in np.array_split(rows, -(-len(rows) // _GROUP))]
        found = threads.run(partial(self._of_group, top, known), groups)
        values, places = (np.concatenate(x)[order.argsort()] for x in zip(*found, strict=True))
        return values, places

    def _of_group(self, top: int, known: sparse.csr_array, rows: np.ndarray) -> Best:
        thin, dense, barred = self.sparse[0][rows], self.dense[0][rows], known[rows] != 0
        suits = self.dense[1] @ dense.mean(axis=0) + self.usual
        size = min(max(2 * len(rows), _LEAST_SHARED), len(suits))
        shared = np.sort(np.argpartition(-suits, size - 1)[:size])
        scores = dense @ self.dense[1][shared].T
        index = sparse_rows.inverted(self.sparse[1][shared])
        sparse_rows.add_product(sparse_rows.arrays(thin), index, 0, scores)
        scores[barred[:, shared].nonzero()] = -np.inf
        values, places = sparse_rows.largest(scores, top)

        routes = _strongest(sparse.csr_array(thin * self.peaks), _WIDTH)
        routes.data /= self.peaks[routes.indices]
        reached = sparse_rows.pruned_product(routes, self.postings, _WIDTH + top)
        reached.data[np.isin(reached.indices, shared)] = 0
        reached = sparse.csr_array(reached - reached * barred)
        at, ends = entry_rows(reached), reached.indices
        values = np.pad(values, [(0, 0), (0, _WIDTH + top)], constant_values=-np.inf)
        targets = np.pad(shared[places], [(0, 0), (0, _WIDTH + top)])
        slots = at, top + np.arange(reached.nnz) - reached.indptr[at]
        values[slots] = sum(dots(x[0], x[1], rows[at], ends) for x in (self.sparse, self.dense))
        targets[slots] = ends
        values, places = sparse_rows.largest(values, top)
        return values, np.where(places >= 0, np.take_along_axis(targets, places, 1), -1)


def _strongest(matrix: sparse.csr_array, most: int) -> sparse.csr_array:
    """Each row's `most` largest positive entries."""
    itself = sparse.eye_array(matrix.shape[1], dtype=np.float32, format="csr")
    return sparse_rows.pruned_product(matrix.maximum(0), itself, most)

"""Link scores from topics, popularity, word overlap and the graph, weighed on training links."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import entry_rows
from ppl_topics.kernels import sparse_rows, threads
from ppl_topics.results.prediction import folds
from ppl_topics.results.prediction.folds import Fold, hiding_documents, hiding_links
from ppl_topics.results.prediction.topic_links import Best, Block
from ppl_topics.results.prediction.views import Content, Reader, TextViews, Views

Term = tuple[str, str]  # a view of the source, and one of the target
Weights = Mapping[Term, float]

_PAIRS_AT_ONCE = 1 << 16

# Prior means of the weights, in log odds.
FROM_WORDS: Weights = {
    ("one", "one"): -8.0,
    ("words", "words"): 3.0,
    ("words", "near_words"): 5.0,
    ("words", "far_words"): 4.0,
    ("topics", "topics"): 0.5,
    ("topics", "far_topics"): 3.0,
    ("ordinary", "one"): -10.0,
    ("one", "near_ordinary"): 0.0,
    ("one", "links_in"): 0.3,
    ("one", "links_out"): 0.0,
    ("one", "alone"): 0.0,
}
_BETWEEN_LINKED: Weights = {
    ("one", "one"): -8.0,
    ("words", "words"): 2.0,
    ("words", "near_words"): 3.0,
    ("near_words", "words"): 3.0,
    ("near_words", "near_words"): 3.0,
    ("topics", "topics"): 0.5,
    ("far_topics", "far_topics"): 3.0,
    ("neighbours", "neighbours"): 1.0,
    ("walks", "walks"): 1.0,
    ("near_ordinary", "one"): -5.0,
    ("one", "near_ordinary"): -5.0,
    ("links_in", "one"): 0.1,
    ("one", "links_in"): 0.1,
    ("links_in", "links_in"): 0.0,
    ("alone", "one"): 0.0,
    ("one", "alone"): 0.0,
}
_OF_DIRECTION: Weights = {
    ("links_out", "one"): 0.3,
    ("one", "links_out"): 0.0,
    ("links_out", "links_in"): 0.0,
    ("itself", "linked_to"): 1.0,  # the target links back
    ("linked_to", "linked_to"): 0.0,
}

_SHRINKAGE = 10.0  # of the learned weights towards the starting ones

EXACT_UP_TO = 10_000  # sources or targets; with more of both, only shortlists are scored
_GROUP = 2048  # sources that share one shortlist, of twice as many targets
_LEAST_SHARED = 1000  # targets on a shared shortlist
_WIDTH = 48  # sparse features that a source follows, and spare targets that each leads to


def between_linked(directed: bool) -> Weights:
    """The starting weights for a source whose other links are known."""
    return {**_BETWEEN_LINKED, **_OF_DIRECTION} if directed else _BETWEEN_LINKED


def evidence(
    term: Term, left: TextViews, right: Views, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """One term's value for each pair."""
    return dots(left[term[0]], right[term[1]], sources, targets)


def dots(one: Any, other: Any, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """one[source] · other[target] for each pair, of two sparse or two dense views."""
    if sparse.issparse(one):
        return sparse_rows.row_dots(one, other, sources, targets)[0]
    parts = [slice(at, at + _PAIRS_AT_ONCE) for at in range(0, len(sources), _PAIRS_AT_ONCE)]
    found = [np.einsum("pk,pk->p", one[sources[part]], other[targets[part]]) for part in parts]
    return np.concatenate([np.zeros(0), *found])


class Scorer:
    """Log odds of links to the documents in `views`."""

    def __init__(self, weights: Weights, views: Views) -> None:
        self.weights, self.views = weights, views
        self._sources = {source for source, _ in weights}

    def pairs(self, left: TextViews, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(sources))
        for term, weight in self.weights.items():
            scores += weight * evidence(term, left, self.views, sources, targets)
        return scores

    def target_sums(self) -> dict[str, Any]:
        """For each view of a source, the weighted sum of the target views that it meets."""
        sums: dict[str, Any] = {}
        for (source, target), weight in self.weights.items():
            view = np.float32(weight) * self.views[target]
            sums[source] = sums[source] + view if source in sums else view
        return sums

    @cached_property
    def _index(self) -> tuple[dict[str, sparse_rows.Inverted], dict[str, np.ndarray]]:
        sums = self.target_sums()
        postings = {
            name: sparse_rows.inverted(sums.pop(name))
            for name in list(sums)
            if sparse.issparse(sums[name])
        }
        return postings, sums

    @cached_property
    def _dense(self) -> torch.Tensor:
        return torch.from_numpy(np.hstack(list(self._index[1].values())).T.copy())

    def blocks(self, left: TextViews, rows: np.ndarray | None = None) -> Block:
        """Scores from these rows of `left`, or from all of them, to every target."""
        postings, names = self._index
        chosen = {name: left[name] if rows is None else left[name][rows] for name in self._sources}
        lefts = {name: sparse_rows.arrays(chosen[name]) for name in postings}
        dense, right = torch.from_numpy(np.hstack([chosen[name] for name in names])), self._dense

        def block(part: slice) -> np.ndarray:
            scores = (dense[part] @ right).numpy()
            for name, index in postings.items():
                sparse_rows.add_product(lefts[name], index, part.start, scores)
            return scores

        return block


class Combined:
    """What a fit learns, once and on first use, in order to score links."""

    def __init__(self, net: DocumentNetwork, theta: np.ndarray, beta: np.ndarray) -> None:
        self.net = net
        self.reader = Reader.of(net.counts, theta, beta)
        self.views = Views(self.reader.read(net.counts, (theta, beta)), net.links)

    @cached_property
    def from_words(self) -> Scorer:
        """For sources that are known by their words alone."""
        training_folds = hiding_documents(self.net.links)
        terms = [[term] for term in FROM_WORDS]
        return Scorer(self._learned(training_folds, terms, FROM_WORDS), self.views)

    @cached_property
    def from_links(self) -> Scorer:
        """For sources in the network. Without direction, a term and its mirror share a weight."""
        directed = self.net.directed
        prior = between_linked(directed)
        terms = [[(a, b)] if directed or a == b else [(a, b), (b, a)] for a, b in prior]
        terms = [group for group in terms if group[0] == min(group)]
        training_folds = hiding_links(self.net.links, directed)
        return Scorer(self._learned(training_folds, terms, prior), self.views)

    def unlinked(self, counts: sparse.csr_array) -> TextViews:
        return TextViews(self.reader.read(counts), self.views)

    def grown(self, new: Content, links: sparse.csr_array) -> Views:
        """The views of the fitted documents and then new ones; `links` are all those among them."""
        return Views(self.views.content.then(new), links, self.views)

    def _learned(
        self, training_folds: Iterable[Fold], terms: list[list[Term]], prior: Weights
    ) -> Weights:
        def table(views: Views, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
            value = partial(evidence, left=views, right=views, sources=sources, targets=targets)
            return np.column_stack([sum(map(value, group)) for group in terms])

        def examples_of(fold: Fold) -> folds.Examples | None:
            views = Views(self.views.content, fold.visible, self.views)
            return folds.examples(fold, self.net.links, partial(table, views), rng)

        rng, start = np.random.default_rng(0), np.array([prior[group[0]] for group in terms])
        found = folds.coefficients(map(examples_of, training_folds), start, _SHRINKAGE)
        return {term: float(w) for group, w in zip(terms, found, strict=True) for term in group}


class Shortlists:
    """The best links of very many sources, the `rows` of `left`, without scoring every pair.

    Each source is scored exactly against two shortlists. One is shared by a group of sources with
    the same leading topic: the targets with the best mean score. The other is its own: the targets
    that its strongest words and neighbours lead to.
    """

    def __init__(self, scorer: Scorer, left: TextViews, rows: np.ndarray | slice) -> None:
        self.scorer, self.left, self.rows = scorer, left, rows

    def __call__(self, top: int, known: sparse.csr_array) -> Best | None:
        """None where it is as quick to score every pair."""
        if min(known.shape) <= EXACT_UP_TO or top > _LEAST_SHARED // 10:
            return None
        sums = self.scorer.target_sums()
        own = {name: self.left[name][self.rows] for name in sums}
        sparse_views = [name for name in sums if sparse.issparse(sums[name])]
        self.sparse = [
            sparse.hstack([x[n] for n in sparse_views], format="csr") for x in (own, sums)
        ]
        self.dense = [np.hstack([x[n] for n in sums if n not in sparse_views]) for x in (own, sums)]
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
        features, dense, barred = self.sparse[0][rows], self.dense[0][rows], known[rows] != 0
        mean_scores = self.dense[1] @ dense.mean(axis=0) + self.usual
        size = min(max(2 * len(rows), _LEAST_SHARED), len(mean_scores))
        shared = np.sort(np.argpartition(-mean_scores, size - 1)[:size])
        scores = dense @ self.dense[1][shared].T
        index = sparse_rows.inverted(self.sparse[1][shared])
        sparse_rows.add_product(sparse_rows.arrays(features), index, 0, scores)
        scores[barred[:, shared].nonzero()] = -np.inf
        values, places = sparse_rows.largest(scores, top)

        routes = _strongest(sparse.csr_array(features * self.peaks), _WIDTH)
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

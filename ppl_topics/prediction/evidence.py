"""The evidence for a link, as products of views, and scores that are weighted sums of it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.kernels import sparse_rows
from ppl_topics.prediction.search import Block
from ppl_topics.prediction.views import TextViews, Views

Term = tuple[str, str]  # a view of the source, and one of the target
Weights = Mapping[Term, float]

_PAIRS_AT_ONCE = 1 << 16

# Log odds to start from. Training links move them, the further the more links there are.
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

"""How often a network's links join documents on the same topic, without knowing the topics.

Split the vocabulary in two, and guess each document's cluster from either half. One half's guess
agrees with the other's for the same document, and less often with the other's for a neighbour.
Short texts lower both rates alike, so their ratio measures the links alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.inference.init.embedding import Text
from ppl_topics.kernels.products import times
from ppl_topics.network.matrices import entry_rows, with_values

_ROUNDING = 1e-5
_PAIRS, _PAIRS_AT_ONCE = 500, 50
_RARE = 2.3  # the idf of a word in a tenth of the documents


class Agreement(NamedTuple):
    """Cohen's kappa between the two halves' guesses."""

    own: float
    linked: float
    noise: float  # roughly, the standard error of either
    pattern: float  # like linked / own, but for any rule of which topics link to which


class Guesses:
    """Each document's cluster as each half of its words sees it, for some splits of the words."""

    def __init__(self, text: Text, labels: np.ndarray, halves: list[np.ndarray]) -> None:
        self.clusters = labels.max() + 1
        members = np.eye(self.clusters, dtype=np.float32)[labels[text.rows]]
        scale = text.scale(text.idf)
        centres = times(text.by_word, members * scale[text.rows]) * text.idf[:, None]
        inside = text.rows, labels[text.rows]

        def guess(half: np.ndarray) -> np.ndarray:
            """The nearest centre once the document itself is left out; -1 without evidence."""
            weights = text.idf * half
            scores = times(text.logs, centres * weights[:, None]) * scale
            own_part = np.square(scale / text.scale(weights))[text.rows, 0]
            squares = np.square(centres[half]).sum(axis=0)
            without = squares[inside[1]] - 2 * scores[inside] + own_part
            shared = scores[inside] - own_part
            scores /= np.sqrt(squares + _ROUNDING)
            scores[inside] = shared * (shared > _ROUNDING) / np.sqrt(without.clip(min=_ROUNDING))
            return np.where(scores.any(axis=1), scores.argmax(axis=1), -1)

        self.pairs = [(guess(half), guess(~half)) for half in halves]

    def agreement(self, graph: sparse.csr_array) -> Agreement:
        """Over the documents that a symmetric graph links, in proportion to their links."""
        degrees, entries = graph.sum(axis=1), np.diff(graph.indptr)
        own = np.array([self._table(one, other, degrees) for one, other in self.pairs])
        linked = np.array(
            [
                self._table(np.repeat(one, entries), other[graph.indices], graph.data)
                for one, other in self.pairs
            ]
        )
        noise = 0.5 / np.sqrt(np.count_nonzero(degrees) or 1)
        by_chance = 2 * np.square(graph.data).sum() / (degrees.sum() or 1) ** 2
        pattern = np.sqrt(max(0.0, _dependence(linked) - by_chance))
        pattern /= max(np.sqrt(_dependence(own)), noise)
        return Agreement(_kappa(own), _kappa(linked), float(noise), float(pattern))

    def agreement_with(self, other: np.ndarray) -> float:
        """Cohen's kappa between either half's guesses and another's."""
        weights = np.ones(len(other))
        return _kappa(np.array([self._table(x, other, weights) for p in self.pairs for x in p]))

    def _table(self, one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The share of weight on each pair of guesses, among the pairs in which both have one."""
        size = self.clusters + 1
        table = np.bincount((one + 1) * size + other + 1, weights, size * size)
        table = table.reshape(size, size)[1:, 1:]
        return table / (table.sum() or 1)


def _kappa(tables: np.ndarray) -> float:
    """The mean over the tables; 0 for one with nothing to tell apart."""
    chance = (tables.sum(axis=1) * tables.sum(axis=2)).sum(axis=1)
    beyond = tables.trace(axis1=1, axis2=2) - chance
    return float(np.mean(beyond / np.where(chance < 1 - 1e-9, 1 - chance, np.inf)))


def _dependence(tables: np.ndarray) -> float:
    """The mean squared distance of the tables from those of independent guesses."""
    independent = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    return float(np.square(tables - independent).sum() / len(tables))


def shared_text(graph: sparse.csr_array, text: Text, labels: np.ndarray) -> float:
    """The cosine that rare words add between linked documents, over two of one cluster."""
    if not graph.nnz:
        return 0.0
    marks = np.linspace(0, graph.data.sum(dtype=np.float64), _PAIRS + 2)[1:-1]
    entries = graph.data.cumsum(dtype=np.float64).searchsorted(marks)  # in proportion to weight
    sources, targets = graph.indptr.searchsorted(entries, "right") - 1, graph.indices[entries]
    # Another document of each target's cluster: halfway round the cluster from it.
    order, sizes = labels.argsort(kind="stable"), np.bincount(labels)
    first, size = (sizes.cumsum() - sizes)[labels[targets]], sizes[labels[targets]]
    strangers = order[first + (order.argsort()[targets] - first + size // 2) % size]

    def unit(rows: np.ndarray) -> sparse.csr_array:
        logs = text.logs[rows]
        weighted, owners = logs.data * text.idf[logs.indices], entry_rows(logs)
        lengths = np.sqrt(np.bincount(owners, np.square(weighted), len(rows)) + 1e-20)
        # Only rare words count: common ones are shared by a finer topic, too.
        return with_values(logs, weighted * (text.idf[logs.indices] > _RARE) / lengths[owners])

    def excess(part: slice) -> float:
        own = unit(sources[part])
        return float((own * unit(targets[part])).sum() - (own * unit(strangers[part])).sum())

    parts = (slice(at, at + _PAIRS_AT_ONCE) for at in range(0, _PAIRS, _PAIRS_AT_ONCE))
    return sum(map(excess, parts)) / _PAIRS

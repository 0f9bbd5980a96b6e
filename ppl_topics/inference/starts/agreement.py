"""How often a network's links join documents on the same topic, without knowing the topics.

Split the vocabulary in two, and guess each document's cluster from either half. One half's guess
agrees with the other's for the same document, and less often with the other's for a neighbour.
Short texts lower both rates alike, so their ratio measures the links alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.inference.starts.embedding import Text
from ppl_topics.kernels.products import times

_ROUNDING = 1e-5


class Agreement(NamedTuple):
    """Cohen's kappa between the two halves' guesses."""

    own: float
    linked: float
    noise: float  # roughly, the standard error of either


class Guesses:
    """Each document's cluster as each half of its words sees it, for some splits of the words."""

    def __init__(self, text: Text, labels: np.ndarray, halves: list[np.ndarray]) -> None:
        members = np.eye(labels.max() + 1, dtype=np.float32)[labels[text.rows]]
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
        own = [_kappa(one, other, degrees) for one, other in self.pairs]
        linked = [
            _kappa(np.repeat(one, entries), other[graph.indices], graph.data)
            for one, other in self.pairs
        ]
        noise = 0.5 / np.sqrt(np.count_nonzero(degrees) or 1)
        return Agreement(float(np.mean(own)), float(np.mean(linked)), float(noise))


def _kappa(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    """Over the pairs in which both have a guess; 0 if there is nothing to tell apart."""
    size = max(one.max(initial=0), other.max(initial=0)) + 2
    table = np.bincount((one + 1) * size + other + 1, weights, size * size)
    table = table.reshape(size, size)[1:, 1:]
    total, chance = table.sum(), table.sum(axis=0) @ table.sum(axis=1)
    room = total * total - chance
    return float((table.trace() * total - chance) / room) if room > 1e-9 * chance else 0.0

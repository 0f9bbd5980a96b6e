"""Links as the start uses them: tempered, doubted at hubs, and walked along."""

import numpy as np
from scipy import sparse

from ppl_topics.inference.init import tuning
from ppl_topics.kernels.products import times
from ppl_topics.network.matrices import entry_rows, scaled_by_ends


class Smoother:
    """Personalised PageRank on a symmetric graph: Σ_t (reach P)^t. Without a graph, the identity.

    P is the graph with self-links, divided on both sides by the square root of the degrees.
    """

    def __init__(self, graph: sparse.csr_array | None = None, reach: float = 0.0) -> None:
        self.hops = 0
        if graph is not None and graph.nnz:
            self.hops = round(tuning.HOPS * reach**2)
            # A lone document's self-link would raise it to the strength of a whole community.
            loops = sparse.diags_array(
                tuning.SELF_LINK * graph.data.mean() * (np.diff(graph.indptr) > 0)
            )
            self.step = (reach * normalised(sparse.csr_array(graph + loops))).astype(np.float32)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        total = points
        for _ in range(self.hops):
            total = times(self.step, total)
            total += points
        return total


def normalised(graph: sparse.csr_array) -> sparse.csr_array:
    degrees = np.bincount(entry_rows(graph), np.abs(graph.data), graph.shape[0])
    return scaled_by_ends(graph, 1 / np.sqrt(np.where(degrees, degrees, 1)))


def tempered(matrix: sparse.csr_array) -> sparse.csr_array:
    """A symmetric graph, in units of the typical document's strongest link, with none far above."""
    graph = sparse.csr_array(matrix.astype(np.float64) + matrix.T)
    if graph.nnz:
        starts = graph.indptr[:-1][np.diff(graph.indptr) > 0]
        unit = np.median(np.maximum.reduceat(np.abs(graph.data), starts))
        graph.data = (graph.data / unit).clip(-tuning.HEAVY, tuning.HEAVY)
    return graph.astype(np.float32)


def credibility(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each document: how alike its neighbours are, against most documents'.

    A document is doubted only where they are surely under half as alike, as are a random hub's.
    """
    members = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    table, squares = sparse.csr_array(graph @ members), (graph * graph).sum(axis=1)
    pairs = (np.square(table.sum(axis=1)) - squares).clip(min=0)
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    beyond = (table * table).sum(axis=1) - squares - chance * pairs
    votes = 1 / (1 + pairs)  # about one for each document
    expected = pairs * (beyond @ votes) / (pairs @ votes or 1)
    at_most = beyond + 2 * np.sqrt(2 * chance) * squares  # two standard errors
    return np.where(expected > 0, 2 * at_most / expected.clip(min=1e-9), 1).clip(0, 1)


def link_words(graph: sparse.csr_array, credible: np.ndarray) -> sparse.csr_array:
    """[documents, hubs]. What a document links to tells its topic, as a word does."""
    hubs = graph.sum(axis=1) >= tuning.LINK_WORD_DEGREE
    return sparse.csr_array(graph[:, hubs] * credible[hubs].astype(np.float32))

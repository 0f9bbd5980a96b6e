"""Louvain's communities (Blondel and others, 2008).

NetworkX's can circle for ever between moves that tie.
"""

import numpy as np
from scipy import sparse

from ppl_topics.kernels import simd

_MOST_SWEEPS = 30
_LEAST_GAIN = 1e-9  # of a node's degree; above rounding


def communities(links: sparse.csr_array) -> np.ndarray:
    """A number from 0 for each node of a symmetric matrix of weights."""
    found, rng = np.arange(links.shape[0]), np.random.default_rng(0)
    while links.nnz:
        size, degrees = links.shape[0], links.sum(axis=1).astype(float)
        arrays = links.indptr.astype(np.int64), links.indices.astype(np.int64), links.data / 1.0
        labels = np.arange(size)
        _move(*arrays, degrees, rng.permutation(size), labels, degrees.copy(), np.zeros(size))
        kept, labels = np.unique(labels, return_inverse=True)
        if len(kept) == size:
            break
        members = sparse.csr_array((np.ones(size), (np.arange(size), labels)))
        found, links = labels[found], sparse.csr_array(members.T @ links @ members)
    return found


@simd.kernel
def _move(
    pointers: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    volumes: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Move each node to the neighbouring community that gains the most modularity."""
    total = 0.0
    for node in range(len(degrees)):
        total += degrees[node]
    for _ in range(_MOST_SWEEPS):
        moved = False
        for place in range(len(order)):
            node = order[place]
            own, share = labels[node], degrees[node] / total
            for at in range(pointers[node], pointers[node + 1]):
                ties[labels[neighbours[at]]] += weights[at] * (neighbours[at] != node)
            volumes[own] -= degrees[node]
            best = ties[own] - share * volumes[own] + _LEAST_GAIN * degrees[node]
            for at in range(pointers[node], pointers[node + 1]):
                other = labels[neighbours[at]]
                gain = ties[other] - share * volumes[other]
                if gain > best:
                    best = gain
                    labels[node] = other
                ties[other] = 0
            volumes[labels[node]] += degrees[node]
            moved = moved or labels[node] != own
        if not moved:
            return

"""Averaging each document with those that a random walk reaches from it."""

import math

import numpy as np
from scipy import sparse

from ppl_topics.kernels.products import times

_MOST_REACH = 0.85  # the chance that a walk on trusted links takes another step
_ENOUGH_HOPS, _CHEAP_ENTRIES = 6, 10_000_000  # more hops add little, so large graphs go without
_NEGLECTED = 0.06  # the share of walks that are longer than the longest one followed
_HEAVY = 2  # no link counts for more than this many times the typical document's strongest link
# A hub has many times the average number of neighbours, and they are a good share of the corpus.
_HUB_TIMES, _HUB_SHARE = 6, 0.1


class Smoother:
    """Personalised PageRank on a symmetric graph: Σ_t (reach P)^t. Without a graph, the identity.

    P is the graph with self-links, divided on both sides by the square root of the degrees.
    """

    def __init__(self, graph: sparse.csr_array | None = None, reach: float = 0.0) -> None:
        self.hops = 0
        if graph is not None and reach > 0:
            wanted = math.floor(math.log(_NEGLECTED) / math.log(reach))
            self.hops = min(wanted, max(_ENOUGH_HOPS, _CHEAP_ENTRIES // graph.nnz))
            loops = sparse.eye_array(graph.shape[0], dtype=np.float32, format="csr")
            step = (graph + loops * graph.data.mean()).astype(np.float32)
            scale = 1 / np.sqrt(step.sum(axis=1))
            step.data *= np.repeat(reach * scale, np.diff(step.indptr))
            step.data *= scale[step.indices]
            self.step = step

    def __call__(self, points: np.ndarray) -> np.ndarray:
        total = points
        for _ in range(self.hops):
            total = times(self.step, total)
            total += points
        return total


def undirected(matrix: sparse.csr_array) -> sparse.csr_array:
    """Both directions added up, in units of the largest weight."""
    scaled = (matrix / (matrix.data.max(initial=0) or 1)).astype(np.float32)
    return sparse.csr_array(scaled + scaled.T)


def _tempered(graph: sparse.csr_array) -> sparse.csr_array:
    """A symmetric graph in which neither a few heavy links nor a hub's draw all the walks."""
    entries = np.diff(graph.indptr)
    strongest = np.maximum.reduceat(graph.data, graph.indptr[:-1][entries > 0])
    weights = graph.data.clip(max=_HEAVY * np.median(strongest))
    most = _HUB_TIMES * graph.nnz / len(strongest)
    hubs = entries > max(most, _HUB_SHARE * len(entries))
    if hubs.any():
        kept = np.where(hubs, most / entries.clip(min=1), 1).astype(np.float32)
        weights *= np.repeat(kept, entries) * kept[graph.indices]
    return sparse.csr_array((weights, graph.indices, graph.indptr), shape=graph.shape)


def smoother_for(graphs: dict[str, sparse.csr_array], trust: dict[str, float]) -> Smoother:
    """Walks that favour the more trusted graphs, and go on for longer the more trusted they are."""
    shares = {name: value**2 for name, value in trust.items() if value}
    parts = [_tempered(graphs[name]) for name in shares]
    for part, share in zip(parts, shares.values(), strict=True):
        part.data *= np.float32(share / part.data.sum())
    mean_trust = np.average([trust[name] for name in shares], weights=list(shares.values()))
    return Smoother(sum(parts[1:], parts[0]), _MOST_REACH * float(mean_trust))

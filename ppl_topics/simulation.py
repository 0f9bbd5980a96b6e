"""Simulated document networks whose truth is known."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.network import DocumentNetwork


@dataclass(frozen=True)
class Simulated:
    net: DocumentNetwork
    theta: np.ndarray  # [documents, topics]
    beta: np.ndarray  # [topics, words]
    communities: np.ndarray  # [documents]


def planted(
    documents: int = 300,
    topics: int = 4,
    words: int = 200,
    *,
    length: float = 60,
    degree: float = 6,
    homophily: float = 0.9,
    purity: float = 0.8,
    directed: bool = False,
    seed: int = 0,
) -> Simulated:
    """Communities that each favour one topic and link mostly among themselves."""
    rng = np.random.default_rng(seed)
    communities = np.arange(documents) % topics
    beta = rng.dirichlet(np.full(words, 0.1), topics)
    theta = (1 - purity) * rng.dirichlet(np.ones(topics), documents)
    theta[np.arange(documents), communities] += purity
    counts = sparse.csr_array(rng.multinomial(rng.poisson(length, documents), theta @ beta))
    sources = rng.integers(documents, size=int(degree * documents / (1 if directed else 2)))
    targets = rng.integers(documents, size=len(sources))
    alike = rng.random(len(sources)) < homophily
    targets[alike] += communities[sources[alike]] - communities[targets[alike]]
    keep = (sources != targets) & (targets < documents)
    pairs = np.column_stack([sources, targets])[keep]
    net = DocumentNetwork.from_counts(counts, pairs if len(pairs) else None, directed=directed)
    return Simulated(net, theta, beta, communities)

"""Networks with planted communities."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics._util.checks import require_amount, require_count, require_share
from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork


@dataclass(frozen=True)
class Simulated:
    net: DocumentNetwork
    theta: np.ndarray  # [documents, topics]
    beta: np.ndarray  # [topics, words]
    communities: np.ndarray  # [documents]: each one's main topic
    values: dict[str, np.ndarray] = field(default_factory=dict)  # a model's sites, by name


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
    affinity: Any = None,
    seed: int = 0,
) -> Simulated:
    """Communities that each favour one topic and link mostly among themselves.

    `affinity`, a [topics, topics] matrix, replaces `homophily`: links from community k to
    community l are drawn in proportion to affinity[k, l].
    """
    for name, count in {"documents": documents, "topics": topics, "words": words}.items():
        require_count(name, count, 1)
    require_amount("length", length, finite=True)
    require_amount("degree", degree, finite=True)
    require_share("homophily", homophily, inclusive=True)
    require_share("purity", purity, inclusive=True)
    rng = np.random.default_rng(seed)
    communities = np.arange(documents) % topics
    beta = rng.dirichlet(np.full(words, 0.1), topics)
    theta = (1 - purity) * rng.dirichlet(np.ones(topics), documents)
    theta[np.arange(documents), communities] += purity
    counts = sparse.csr_array(rng.multinomial(rng.poisson(length, documents), theta @ beta))
    sources = rng.integers(documents, size=int(degree * documents / (1 if directed else 2)))
    targets = rng.integers(documents, size=len(sources))
    if affinity is None:
        alike = rng.random(len(sources)) < homophily
        targets[alike] += communities[sources[alike]] - communities[targets[alike]]
    else:
        pairs = rng.choice(topics**2, len(sources), p=_pair_shares(affinity, topics))
        sources += pairs // topics - communities[sources]
        targets += pairs % topics - communities[targets]
    keep = (sources != targets) & (sources < documents) & (targets < documents)
    pairs = np.column_stack([sources, targets])[keep]
    net = DocumentNetwork.from_counts(counts, pairs if len(pairs) else None, directed=directed)
    return Simulated(net, theta, beta, communities)


def _pair_shares(affinity: Any, topics: int) -> np.ndarray:
    rates = np.asarray(affinity, float)
    if rates.shape != (topics, topics) or not (rates.min() >= 0 and 0 < rates.sum() < np.inf):
        raise InputError(f"affinity must be a [{topics}, {topics}] matrix of rates of 0 or more.")
    return rates.ravel() / rates.sum()

"""The default start: cluster the text, judge each network by it, smooth, and cluster again."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.inference.init.clusters import FINE, ROUGH, cluster
from ppl_topics.inference.init.embedding import Text
from ppl_topics.inference.init.smoothing import Smoother, smoother_for, undirected
from ppl_topics.inference.init.trust import trust_in

# The share of a document that starts outside its cluster. Links wear soft clusters away.
_DOUBT, _DOUBT_WITH_LINKS = 0.1, 0.002
_RARITY_POWER, _INFORMATION_POWER = 0.9, 0.25


@dataclass(frozen=True)
class Start:
    """`theta` is [documents, topics]. `trust` runs from 0, for a network to ignore, to 1."""

    theta: np.ndarray
    trust: dict[str, float]
    pattern: dict[str, float]  # the trust of a potential that learns which topics link to which


def spectral_start(
    counts: sparse.csr_array,
    networks: dict[str, sparse.csr_array],
    topics: int,
    rng: np.random.Generator,
) -> Start:
    """A start for `topics` topics. Networks that earn no trust leave no trace in it."""
    text, smooth = Text(counts, rng), Smoother()
    points = text.embed(text.idf, smooth, text.noise(topics, rng))
    labels = cluster(points, topics, ROUGH, rng)

    graphs = {name: undirected(matrix) for name, matrix in networks.items()}
    trust, pattern = trust_in(graphs, text, labels, topics, rng.spawn(1)[0])
    if any(trust.values()):
        smooth = smoother_for(graphs, trust)
        points = text.embed(text.idf, smooth, points[text.rows])
        labels = cluster(points, topics, ROUGH, rng)

    # Words that tell these clusters apart count for more in the last round.
    weights = text.idf**_RARITY_POWER * text.information(labels, topics) ** _INFORMATION_POWER
    points = text.embed(weights, smooth, points[text.rows])
    labels = cluster(points, topics, FINE, rng)

    # Unequal doubts keep two empty clusters from staying the same topic for ever.
    doubt = _DOUBT_WITH_LINKS if smooth.hops else _DOUBT
    theta = 0.9 + 0.2 * rng.random((len(labels), topics), dtype=np.float32)
    theta *= doubt / topics
    known = np.flatnonzero(points.any(axis=1))
    theta[known, labels[known]] += 1 - doubt
    theta /= theta.sum(axis=1, keepdims=True)
    return Start(theta, trust, pattern)

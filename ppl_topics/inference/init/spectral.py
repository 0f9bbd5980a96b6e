"""The default start: cluster the text, judge each network by it, smooth, and cluster again."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.inference.init import smoothing, tuning
from ppl_topics.inference.init.clusters import cluster
from ppl_topics.inference.init.embedding import Text
from ppl_topics.inference.init.evidence import Evidence, by_likeness, judge, shares
from ppl_topics.inference.init.smoothing import Smoother
from ppl_topics.inference.init.vectors import Vectors
from ppl_topics.network.matrices import scaled_by_ends


@dataclass(frozen=True)
class Start:
    theta: np.ndarray  # [documents, topics]
    evidence: dict[str, Evidence]
    embedding_weight: float


def spectral_start(
    counts: sparse.csr_array,
    networks: dict[str, sparse.csr_array],
    topics: int,
    rng: np.random.Generator,
    vectors: np.ndarray | None = None,
) -> Start:
    """A start for `topics` topics. Networks without evidence leave no trace in it."""
    text, smooth = Text(counts, rng), Smoother()
    points = text.embed(text.idf, smooth, text.noise(topics, rng))
    labels = cluster(points, topics, 1, rng)

    graphs = {name: smoothing.tempered(matrix) for name, matrix in networks.items()}
    for_links, for_vectors = rng.spawn(2)
    evidence = judge(graphs, text, labels, topics, for_links)
    dense = None if vectors is None else Vectors(vectors, text, labels, topics, for_vectors)
    graph, homophily = _joined(graphs, evidence)
    if graph is not None:
        credible = smoothing.credibility(graph, labels)
        reach = min(tuning.MOST_REACH, tuning.REACH * homophily)
        smooth = Smoother(by_likeness(scaled_by_ends(graph, credible), points), reach)
        text = text.with_words(smoothing.link_words(graph, credible))
        points = text.embed(text.idf, smooth, points[text.rows])

    def both(words: np.ndarray) -> np.ndarray:
        return dense.beside(words, smooth(dense.points)) if dense and dense.worth else words

    if graph is not None or (dense and dense.worth):
        labels = cluster(both(points), topics, 1, rng)
    # Words that tell these clusters apart count for more in the last round.
    weights = text.information(labels, topics) ** tuning.INFORMATION_POWER
    points = both(text.embed(weights * text.idf**tuning.RARITY_POWER, smooth, points[text.rows]))
    runs = min(tuning.MOST_RUNS, -(-tuning.CLUSTERS_TRIED // topics))
    labels = cluster(points, topics, runs, rng)

    # Unequal spreads keep two empty clusters from staying the same topic for ever.
    theta = 0.9 + 0.2 * rng.random((len(labels), topics), dtype=np.float32)
    theta *= tuning.SPREAD / topics
    known = np.flatnonzero(points.any(axis=1))
    theta[known, labels[known]] += 1 - tuning.SPREAD
    theta /= theta.sum(axis=1, keepdims=True)
    weight = dense.weight(labels, np.median(counts.sum(axis=1))) if dense else 0.0
    return Start(theta, evidence, weight)


def _joined(
    graphs: dict[str, sparse.csr_array], evidence: dict[str, Evidence]
) -> tuple[sparse.csr_array | None, float]:
    """One graph of the links that draw documents together, and its homophily."""
    positive = {name: sparse.csr_array(graph * (graph > 0)) for name, graph in graphs.items()}
    # A network that gets only the least weight has nothing to add to the text's clusters.
    useful = (n for n in graphs if positive[n].nnz and evidence[n].homophily > tuning.HOMOPHILY[0])
    used = shares({name: evidence[name].homophily for name in useful})
    if not used:
        return None, 0.0
    size = sum(share * positive[name].sum() for name, share in used.items())
    parts = [
        positive[n] * np.float32(share * size / positive[n].sum()) for n, share in used.items()
    ]
    homophily = sum(share * evidence[name].homophily for name, share in used.items())
    return sum(parts[1:], parts[0]), homophily

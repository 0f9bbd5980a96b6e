"""The default start: cluster the text, judge each network by it, smooth, and cluster again."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.data.matrices import entry_rows, scaled_by_ends, with_values
from ppl_topics.inference.init import embedding
from ppl_topics.inference.init.embedding import (
    CLUSTERS_TRIED,
    HOMOPHILY,
    INFORMATION_POWER,
    MOST_REACH,
    MOST_RUNS,
    RARITY_POWER,
    REACH,
    SPREAD,
    Smoother,
    Text,
    cluster,
    normalised,
    principal_axes,
    unit,
)
from ppl_topics.kernels.products import times

# How often a network's links join documents on the same topic, without knowing the topics.
#
# Split the vocabulary in two, and guess each document's cluster from either half. One half's guess
# agrees with the other's for the same document, and less often with the other's for a neighbour.
# Short texts lower both rates alike, so their ratio measures the links alone.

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


_LINKS_AT_ONCE = 2**12


class Evidence(NamedTuple):
    homophily: float  # how often a link keeps the topic, beyond chance; 0 for links to ignore
    pattern: float  # the same for any rule of which topics link to which
    neighbours: float  # of a linked document, counting weak links as parts of one


def log_odds(homophily: float, topics: int) -> float:
    """In a block model, the log of a link's rate within a topic over its rate across topics."""
    return float(np.log1p(topics * homophily / (1 - homophily)))


def judge(
    graphs: dict[str, sparse.csr_array],
    text: Text,
    labels: np.ndarray,
    topics: int,
    rng: np.random.Generator,
) -> dict[str, Evidence]:
    """The graphs are symmetric. A negative link claims that its ends differ."""
    if not graphs:
        return {}
    halves = [rng.permutation(len(text.idf)) % 2 == 0 for _ in range(2)]
    guesses, seed, found = Guesses(text, labels, halves), rng.integers(2**63), {}
    for name, graph in graphs.items():
        found[name] = _measured(graph, text, labels, guesses, topics)
        is_unused = not found[name].homophily and graph.data.max(initial=0) > 0
        if is_unused and guesses.agreement(abs(graph)).own < embedding.WEAK_TEXT:
            # Text too weak to cluster alone may be clustered with the links; the other half judges.
            again, smooth = np.random.default_rng(seed), Smoother(abs(graph), embedding.MOST_REACH)
            points = text.embed(text.idf * halves[0], smooth, text.noise(topics, again))
            helped = Guesses(text, cluster(points, topics, 1, again), halves[:1])
            second = _measured(graph, text, labels, helped, topics, doubt=1)
            found[name] = second if second.homophily else found[name]
    return found


def _measured(
    graph: sparse.csr_array,
    text: Text,
    labels: np.ndarray,
    guesses: Guesses,
    topics: int,
    doubt: int = 0,
) -> Evidence:
    """`doubt` is how many standard errors to take off the links' agreement."""
    if not graph.nnz:
        return Evidence(0.0, 0.0, 0.0)
    graph = normalised(graph)
    sizes = abs(graph)
    degrees, squares = sizes.sum(axis=1), (sizes * sizes).sum(axis=1)
    neighbours = float(np.mean(degrees[squares > 0] ** 2 / squares[squares > 0]))
    own, linked, noise, pattern = guesses.agreement(sizes)
    if (against := sparse.csr_array(sizes * (graph < 0))).nnz:
        linked -= 2 * against.sum() / sizes.sum() * guesses.agreement(against).linked
    need, (least, most) = min(1.0, embedding.NEED * (1 - own)), embedding.HOMOPHILY
    need *= shared_text(sizes, text, labels) < embedding.COPIED_TEXT

    def counted(share: float) -> float:
        """0 unless a document's links hold a nat between them. They add little to clear text,
        or where they repeat it."""
        share = float(np.clip(share, 0, most))
        is_telling = neighbours * share * log_odds(share, topics) > 1
        return max(need * share, least) if is_telling else 0.0

    keeps = (linked - doubt * noise) / max(own, noise)
    return Evidence(counted(keeps), counted(max(keeps, pattern)), neighbours)


def by_likeness(graph: sparse.csr_array, points: np.ndarray) -> sparse.csr_array:
    """Each link counts for less, the less alike the texts at its two ends are."""
    points = unit(points)
    points = unit(points - points.mean(axis=0)) * points.any(axis=1, keepdims=True)
    sources, cosines = entry_rows(graph), np.empty(graph.nnz, np.float32)
    for first in range(0, graph.nnz, _LINKS_AT_ONCE):
        part = slice(first, first + _LINKS_AT_ONCE)
        cosines[part] = np.einsum("ij,ij->i", points[sources[part]], points[graph.indices[part]])
    return with_values(graph, graph.data * np.exp(cosines))


def shares(homophilies: dict[str, float]) -> dict[str, float]:
    """Networks share one pull, so that a second copy adds nothing; the better ones get more."""
    total = sum(value**2 for value in homophilies.values())
    return {name: value**2 / total for name, value in homophilies.items() if value}


class Vectors:
    """`worth` is their length beside the words' 1, or 0 if the words do not bear them out.

    Clusters are real as far as both views of a document place it in the same one. The vectors are
    worth more, the better their own clusters pass that test than the words' clusters do.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        text: Text,
        labels: np.ndarray,
        topics: int,
        rng: np.random.Generator,
    ) -> None:
        known = np.asarray(vectors.any(axis=1))
        self.rows = text.rows[known[text.rows]]
        self.sample, self.worth = vectors[self.rows], 0.0
        if len(self.rows) <= topics or not self.sample.var(axis=0).any():
            return
        centre = self.sample.mean(axis=0)
        axes = principal_axes(self.sample - centre)[:, : text.width(topics)]
        self.points = unit((vectors @ axes - centre @ axes) * known[:, None])
        # A constant column stands for what all documents share, as the words' first one does.
        own = cluster(np.column_stack([known * np.float32(0.5), self.points]), topics, 1, rng)
        halves = [rng.permutation(len(text.idf)) % 2 == 0]
        ours, theirs = (self._confirmed(Guesses(text, x, halves), x) for x in (own, labels))
        if ours > len(self.rows) ** -0.5:  # two standard errors
            least, most = embedding.VECTOR_WORTH
            advantage = ours / max(theirs, ours / most) - 1
            self.worth = float(np.clip(embedding.WORTH_PER_ADVANTAGE * advantage, least, most))

    def _confirmed(self, guesses: Guesses, labels: np.ndarray) -> float:
        members = np.eye(guesses.clusters, dtype=np.float32)[labels[self.rows]]
        nearest = (self.points @ unit(members.T @ self.points[self.rows]).T).argmax(axis=1)
        return guesses.agreement_with(np.where(self.points.any(axis=1), nearest, -1))

    def beside(self, words: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
        """The leading components of both views."""
        both = np.hstack([unit(words), np.float32(self.worth) * unit(smoothed)])
        return both @ principal_axes(both[self.rows])[:, : words.shape[1]]

    def weight(self, labels: np.ndarray, length: float) -> float:
        """Their precision around the clusters' centres, in the directions in which they do vary.

        That is scaled by their worth and, as a link's pull is, by a typical document's `length`.
        """
        if not self.worth:
            return 0.0
        members = np.eye(labels.max() + 1)[labels[self.rows]]
        centres = members.T @ self.sample / members.sum(axis=0).clip(min=1)[:, None]
        residuals = self.sample - members @ centres
        covariance = residuals.T @ residuals / len(residuals)
        variance = np.square(covariance).sum() / (covariance.trace() or 1)
        variance += self.sample.var(axis=0).sum() / embedding.MOST_VECTOR_NATS
        pull = embedding.PULL_PER_WORD * length + embedding.PULL_BESIDES
        return float(f"{pull * (self.worth / embedding.VECTOR_WORTH[1]) ** 2 / variance:.4g}")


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

    graphs = {name: embedding.tempered(matrix) for name, matrix in networks.items()}
    for_links, for_vectors = rng.spawn(2)
    evidence = judge(graphs, text, labels, topics, for_links)
    dense = None if vectors is None else Vectors(vectors, text, labels, topics, for_vectors)
    graph, homophily = _joined(graphs, evidence)
    if graph is not None:
        credible = embedding.credibility(graph, labels)
        reach = min(MOST_REACH, REACH * homophily)
        smooth = Smoother(by_likeness(scaled_by_ends(graph, credible), points), reach)
        text = text.with_words(embedding.link_words(graph, credible))
        points = text.embed(text.idf, smooth, points[text.rows])

    def both(words: np.ndarray) -> np.ndarray:
        return dense.beside(words, smooth(dense.points)) if dense and dense.worth else words

    if graph is not None or (dense and dense.worth):
        labels = cluster(both(points), topics, 1, rng)
    # Words that tell these clusters apart count for more in the last round.
    weights = text.information(labels, topics) ** INFORMATION_POWER
    points = both(text.embed(weights * text.idf**RARITY_POWER, smooth, points[text.rows]))
    runs = min(MOST_RUNS, -(-CLUSTERS_TRIED // topics))
    labels = cluster(points, topics, runs, rng)

    # Unequal spreads keep two empty clusters from staying the same topic for ever.
    theta = 0.9 + 0.2 * rng.random((len(labels), topics), dtype=np.float32)
    theta *= SPREAD / topics
    known = np.flatnonzero(points.any(axis=1))
    theta[known, labels[known]] += 1 - SPREAD
    theta /= theta.sum(axis=1, keepdims=True)
    weight = dense.weight(labels, np.median(counts.sum(axis=1))) if dense else 0.0
    return Start(theta, evidence, weight)


def _joined(
    graphs: dict[str, sparse.csr_array], evidence: dict[str, Evidence]
) -> tuple[sparse.csr_array | None, float]:
    """One graph of the links that draw documents together, and its homophily."""
    positive = {name: sparse.csr_array(graph * (graph > 0)) for name, graph in graphs.items()}
    # A network that gets only the least weight has nothing to add to the text's clusters.
    useful = (n for n in graphs if positive[n].nnz and evidence[n].homophily > HOMOPHILY[0])
    used = shares({name: evidence[name].homophily for name in useful})
    if not used:
        return None, 0.0
    size = sum(share * positive[name].sum() for name, share in used.items())
    parts = [
        positive[n] * np.float32(share * size / positive[n].sum()) for n, share in used.items()
    ]
    homophily = sum(share * evidence[name].homophily for name, share in used.items())
    return sum(parts[1:], parts[0]), homophily

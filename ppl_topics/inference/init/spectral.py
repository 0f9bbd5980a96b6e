"""The default start: cluster the text, judge each network by it, smooth, and cluster again.

A network is judged by how often its links join documents on the same topic, without knowing the
topics. Split the vocabulary in two, and guess each document's cluster from either half. One half's
guess agrees with the other's for the same document, and less often with the other's for a
neighbour. Short texts lower both rates alike, so their ratio measures the links alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.data.matrices import scaled_by_ends, with_values
from ppl_topics.inference.init import embedding
from ppl_topics.inference.init.embedding import Smoother, Text, cluster, principal_axes, unit
from ppl_topics.kernels.products import times

_PAIRS = 500
_RARE = 2.3  # the idf of a word in a tenth of the documents


class Effort(NamedTuple):
    passes: int  # of subspace iteration
    pooled: int  # clusters in all the runs of the last consensus
    refinements: int

    def runs(self, topics: int) -> int:
        return int(np.clip(self.pooled // topics, 1, embedding.MOST_RUNS))

    def first_runs(self, topics: int) -> int:
        """For the clusters that only prepare the last ones."""
        return max(self.runs(topics) // 8, 1)


# A large corpus is started quickly, unless its links are used: their fit takes longer anyway.
QUICK, THOROUGH = Effort(3, 640, 1), Effort(4, 1200, 2)


class Agreement(NamedTuple):
    """Cohen's kappa between the two halves' labels."""

    own: float
    linked: float
    noise: float  # roughly, the standard error of either
    pattern: float  # like linked / own, but for any rule of which topics link to which


class HalfLabels:
    """Each document's cluster as each half of its words sees it, for some splits of the words."""

    def __init__(self, text: Text, labels: np.ndarray, clusters: int, splits: int) -> None:
        self.labels, self.clusters = labels, clusters

        def guess(half: np.ndarray) -> np.ndarray:
            """The nearest centre, or -1 without evidence."""
            cosines = text.cosines(labels, clusters, text.idf * half)
            return np.where(cosines.any(axis=1), cosines.argmax(axis=1), -1)

        self.pairs = [(guess(half), guess(~half)) for half in text.halves()[:splits]]

    def agreement(self, graph: sparse.csr_array) -> Agreement:
        """Over the documents that a symmetric graph links, in proportion to their links."""
        degrees, entries = graph.sum(axis=1), np.diff(graph.indptr)
        own = np.array([self.table(one, other, degrees) for one, other in self.pairs])
        ends = ((np.repeat(one, entries), other[graph.indices]) for one, other in self.pairs)
        linked = np.array([self.table(source, target, graph.data) for source, target in ends])
        noise = 0.5 / np.sqrt(np.count_nonzero(degrees) or 1)
        by_chance = 2 * np.square(graph.data).sum() / (degrees.sum() or 1) ** 2
        pattern = np.sqrt(max(0.0, _dependence(linked) - by_chance))
        pattern /= max(np.sqrt(_dependence(own)), noise)
        return Agreement(_kappa(own), _kappa(linked), float(noise), float(pattern))

    def table(self, one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The share of weight on each pair of labels, among the pairs in which both have one."""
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
    """The mean squared distance of the tables from those of independent labels."""
    independent = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    return float(np.square(tables - independent).sum() / len(tables))


def shared_text(graph: sparse.csr_array, text: Text, labels: np.ndarray) -> float:
    """The cosine that rare words add between linked documents, over two of one cluster."""
    marks = np.linspace(0, graph.data.sum(dtype=np.float64), _PAIRS + 2)[1:-1]
    entries = graph.data.cumsum(dtype=np.float64).searchsorted(marks)  # in proportion to weight
    sources, targets = graph.indptr.searchsorted(entries, "right") - 1, graph.indices[entries]
    # Another document of each target's cluster: halfway round the cluster from it.
    order, sizes = labels.argsort(kind="stable"), np.bincount(labels)
    first, size = (sizes.cumsum() - sizes)[labels[targets]], sizes[labels[targets]]
    strangers = order[first + (order.argsort()[targets] - first + size // 2) % size]
    # Only rare words count: common ones are shared by a finer topic, too.
    scale, rare = text.scale(text.idf)[:, 0], np.square(text.idf) * (text.idf > _RARE)
    total = 0.0
    for own, *others in np.hsplit(np.array([sources, targets, strangers]), 10):  # to bound memory
        near, far = (text.logs[own] * text.logs[rows] @ rare * scale[rows] for rows in others)
        total += (near - far) @ scale[own]
    return total / _PAIRS


class Evidence(NamedTuple):
    homophily: float  # how often a link keeps the topic, beyond chance; 0 for links to ignore
    pattern: float  # the same for any rule of which topics link to which
    neighbours: float  # of a linked document, counting weak links as parts of one
    overruling: float = 1.0  # a factor on the links' pull, against the text's own clusters


def log_odds(homophily: float, topics: int) -> float:
    """In a block model, the log of a link's rate within a topic over its rate across topics."""
    return float(np.log1p(topics * homophily / (1 - homophily)))


def judge(
    graph: sparse.csr_array, text: Text, halves: HalfLabels, effort: Effort, seed: int
) -> Evidence:
    """By the text's own clusters, and again by clusters that the links have helped to find.

    The text's strongest divisions, such as its languages, may not be those that the links follow.
    The graph is symmetric. A negative link claims that its ends differ.
    """
    if not graph.nnz:
        return Evidence(0.0, 0.0, 0.0)
    signed, topics = embedding.normalised(graph), halves.clusters
    least, most = embedding.HOMOPHILY
    sizes, against = abs(signed), sparse.csr_array(-signed * (signed < 0))
    degrees, squares = sizes.sum(axis=1), (sizes * sizes).sum(axis=1)
    neighbours = float(np.mean(degrees[squares > 0] ** 2 / squares[squares > 0]))

    def measured(halves: HalfLabels) -> tuple[float, float, float, float]:
        """The halves' own agreement; the links' share of it, and its error; and the pattern."""
        own, linked, noise, pattern = halves.agreement(sizes)
        if against.nnz:
            linked -= 2 * against.sum() / sizes.sum() * halves.agreement(against).linked
        own = max(own, noise)
        return own, linked / own, noise / own, pattern

    def is_telling(share: float) -> bool:
        """Whether a document's links hold a nat between them."""
        share = min(share, most)
        return share > 0 and neighbours * share * log_odds(share, topics) > 1

    own, keeps, error, pattern = measured(halves)
    # Any community of links has some words of its own, so clear text must first vouch for them.
    is_used, overruling = is_telling(keeps - 2 * error), 1.0
    if graph.data.max() > 0 and (is_used or own < embedding.WEAK_TEXT):
        # Half of the words find these clusters, so that the other half can judge them.
        half, rng = text.halves()[0], np.random.default_rng(seed)
        smooth = Smoother(abs(graph), embedding.MOST_REACH)
        points = text.embed(text.idf * half, smooth, text.noise(topics, rng), effort.passes)
        # The text's own divisions are the strongest components, so here all count alike.
        labels = cluster(points, topics, effort.first_runs(topics), rng, emphasis=0)
        led = HalfLabels(text, labels, topics, splits=1)
        led_own, led_keeps, led_error, _ = measured(led)
        led_keeps = min(led_keeps - led_error, most)
        if is_telling(led_keeps) and (not is_used or led_keeps > keeps):
            overruling = max(1.0, led_keeps / (keeps + error)) if is_used else 1.0
            own, keeps, is_used = led_own, led_keeps, True
    # Links add little to text that is clear, or that they repeat, unless they overrule it.
    clear = 1.0 if shared_text(sizes, text, halves.labels) > embedding.COPIED_TEXT else own
    need = min(1.0, embedding.NEED * (1 - clear / overruling))
    homophily = max(need * min(keeps, most), least) * is_used
    pattern = max(homophily, max(need * min(pattern, most), least) * is_telling(pattern))
    return Evidence(homophily, pattern, neighbours, overruling**embedding.OVERRULING_POWER)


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
        points = np.column_stack([known * np.float32(0.5), self.points])
        own = cluster(points, topics, THOROUGH.first_runs(topics), rng)
        ours, theirs = (self._confirmed(HalfLabels(text, x, topics, 1), x) for x in (own, labels))
        if ours > len(self.rows) ** -0.5:  # two standard errors
            least, most = embedding.VECTOR_WORTH
            advantage = ours / max(theirs, ours / most) - 1
            self.worth = float(np.clip(embedding.WORTH_PER_ADVANTAGE * advantage, least, most))

    def _confirmed(self, halves: HalfLabels, labels: np.ndarray) -> float:
        centres = embedding.centres(self.points[self.rows], labels[self.rows], halves.clusters)
        nearest = (self.points @ centres).argmax(axis=1)
        nearest, ones = np.where(self.points.any(axis=1), nearest, -1), np.ones(len(nearest))
        return _kappa(np.array([halves.table(half, nearest, ones) for half in halves.pairs[0]]))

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


class Start(NamedTuple):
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
    graphs = {name: embedding.tempered(matrix) for name, matrix in networks.items()}
    order = _content_order(counts, list(graphs.values()), vectors)
    graphs = {name: graph[order][:, order].sorted_indices() for name, graph in graphs.items()}
    text, smooth = Text(counts[order]), Smoother()
    effort = QUICK if len(order) > embedding.POINTS else THOROUGH
    points = text.embed(text.idf, smooth, text.noise(topics, rng), effort.passes)
    labels = cluster(points, topics, effort.first_runs(topics), rng)

    seed, for_vectors = int(rng.integers(2**63)), rng.spawn(1)[0]
    halves = HalfLabels(text, labels, topics, splits=2 if graphs else 0)
    evidence = {name: judge(graph, text, halves, effort, seed) for name, graph in graphs.items()}
    dense = None if vectors is None else Vectors(vectors[order], text, labels, topics, for_vectors)
    graph, homophily = _joined(graphs, evidence)
    if graph is not None:
        effort, credible = THOROUGH, embedding.credibility(graph, labels)
        reach = min(embedding.MOST_REACH, embedding.REACH * homophily)
        smooth = Smoother(scaled_by_ends(graph, credible), reach)
        if (hubs := embedding.link_words(graph, credible)).nnz:
            text = Text(sparse.hstack([counts[order], hubs], format="csr"))
        points = text.embed(text.idf, smooth, points[text.rows], effort.passes)
    smoothed = smooth(dense.points) if dense and dense.worth else None

    def both(words: np.ndarray) -> np.ndarray:
        return words if dense is None or smoothed is None else dense.beside(words, smoothed)

    if graph is not None or smoothed is not None:
        labels = cluster(both(points), topics, effort.first_runs(topics), rng)
    weights = text.telling_weights(labels, topics)
    points = both(text.embed(weights, smooth, points[text.rows], effort.passes))
    labels = cluster(points, topics, effort.runs(topics), rng, text=text)
    # Centres use the whole vocabulary, which the leading components cannot. A large cluster's
    # centre is near every document already, so its size must not count again.
    for _ in range(effort.refinements):
        cosines = text.cosines(labels, topics, text.telling_weights(labels, topics))
        labels = embedding.refined(both(smooth(cosines)), labels, by_size=False)

    # Unequal spreads, alike for copies of a text, keep two empty clusters from staying one topic.
    phases = 1 + counts @ rng.random(counts.shape[1], np.float32)
    theta = 1 + 0.1 * np.sin(np.outer(phases, 100 * rng.random(topics)), dtype=np.float32)
    theta *= embedding.SPREAD / topics
    known = points.any(axis=1)
    theta[order[known], labels[known]] += 1 - embedding.SPREAD
    theta /= theta.sum(axis=1, keepdims=True)
    weight = dense.weight(labels, np.median(counts.sum(axis=1))) if dense else 0.0
    return Start(theta, evidence, weight)


def _content_order(
    counts: sparse.csr_array, graphs: list[sparse.csr_array], vectors: np.ndarray | None
) -> np.ndarray:
    """The rows by a hash of their words and links: an order that is random, yet always the same."""
    rng = np.random.default_rng(0)
    sums = times(counts, rng.random((counts.shape[1], 4), np.float32))
    keys = [sums.view(np.uint32) @ rng.integers(2**64, size=4, dtype=np.uint64)]
    for graph in graphs * 2:  # integer sums, unlike float ones, do not depend on their order
        bits = graph.data.view(np.uint32).astype(np.uint64) | 1
        keys.append(with_values(graph, bits) @ sum(keys))
    if vectors is not None:
        keys.append(vectors.sum(axis=1))
    return np.lexsort(keys[::-1])[::-1]


def _joined(
    graphs: dict[str, sparse.csr_array], evidence: dict[str, Evidence]
) -> tuple[sparse.csr_array | None, float]:
    """One graph of the links that draw documents together, and its homophily."""
    positive = {name: sparse.csr_array(graph * (graph > 0)) for name, graph in graphs.items()}
    # A network that gets only the least weight has nothing to add to the text's clusters.
    useful = (
        n for n in graphs if positive[n].nnz and evidence[n].homophily > embedding.HOMOPHILY[0]
    )
    used = shares({name: evidence[name].homophily for name in useful})
    if not used:
        return None, 0.0
    size = sum(share * positive[name].sum() for name, share in used.items())
    parts = [positive[n] * np.float32(used[n] * size / positive[n].sum()) for n in used]
    homophily = sum(share * evidence[name].homophily for name, share in used.items())
    return sum(parts[1:], parts[0]), homophily

"""Documents as points: components of their word counts, smoothed over links and clustered."""

import copy
import warnings
from functools import cache
from itertools import count
from threading import Lock

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from ppl_topics.data.matrices import entry_rows, scaled_by_ends, with_values
from ppl_topics.kernels import threads
from ppl_topics.kernels.products import gram, times, transformed
from ppl_topics.kernels.simd import LANES

# Documents as points
SAMPLE = 50_000  # documents; enough to find the components of any larger corpus
LEAST_IDF = 0.5  # long documents may all hold a word, and still differ in how often
COMPONENTS_PER_TOPIC, MOST_SPARE_COMPONENTS = 3, 24
PASSES = 4  # of subspace iteration
EMPHASIS = 1.5  # each component counts by its strength to this power
RARITY_POWER, INFORMATION_POWER = 0.8, 0.25  # of a word's weight in the last round
PRIOR_MENTIONS = 7  # spread evenly over the clusters, before a word's own are counted

# Clusters
POINTS = 6_000  # that the clusters are learned from
CLUSTERS_TRIED, MOST_RUNS = 70, 10  # of k-means in the last round; earlier rounds have one run
MIXTURE_STEPS, RIDGE = 10, 1e-3
SPREAD = 0.1  # the share of a document that starts outside its cluster

# Evidence on links
LEADING = 0.7  # a typical document's share in its leading topic, at which potentials are tried
HOMOPHILY = (0.05, 0.9)  # the least and the most that a network in use is credited with
NEED = 5  # links count in full until the text alone is right 1 - 1 / NEED of the time
COPIED_TEXT = 0.25  # linked documents that share this much rare wording only repeat the text
HEAVY = 2  # no link counts for more than this many times the typical document's strongest link
WEAK_TEXT = 0.35  # the halves of a document agree less often than this

# Links in the start
REACH, MOST_REACH = 1.3, 0.85  # a walk takes another step with chance REACH * homophily
SELF_LINK = 1.5  # times the mean link
HOPS = 20  # times the square of that chance
LINK_WORD_DEGREE = 15  # a document with this many links is also a word of its neighbours

# A neighbour's pull for each nat of evidence, in words: a share of a document's own, and some more
PULL_PER_WORD, PULL_BESIDES = 0.08, 1
FIRST_PULL = 0.1  # the share of it that new documents feel until they have settled once

# Sentence embeddings
VECTOR_WORTH = (0.25, 3)  # the least and the most, where the words are worth 1
WORTH_PER_ADVANTAGE = 6
MOST_VECTOR_NATS = 300  # that one vector can hold


class Smoother:
    """Personalised PageRank on a symmetric graph: Σ_t (reach P)^t. Without a graph, the identity.

    P is the graph with self-links, divided on both sides by the square root of the degrees.
    """

    def __init__(self, graph: sparse.csr_array | None = None, reach: float = 0.0) -> None:
        self.hops = 0
        if graph is not None and graph.nnz:
            self.hops = round(HOPS * reach**2)
            # A lone document's self-link would raise it to the strength of a whole community.
            loops = sparse.diags_array(SELF_LINK * graph.data.mean() * (np.diff(graph.indptr) > 0))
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
        graph.data = (graph.data / unit).clip(-HEAVY, HEAVY)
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
    hubs = graph.sum(axis=1) >= LINK_WORD_DEGREE
    return sparse.csr_array(graph[:, hubs] * credible[hubs].astype(np.float32))


class Text:
    """Log counts, to be read under any word weights with each document scaled to unit length."""

    def __init__(self, counts: sparse.csr_array, rng: np.random.Generator) -> None:
        self.is_sampled = counts.shape[0] > SAMPLE
        self.rows = some(np.arange(counts.shape[0]), SAMPLE, rng)
        self._read(_logs(counts))

    def with_words(self, counts: sparse.csr_array) -> "Text":
        """The same documents with further columns."""
        if not counts.nnz:
            return self
        text = copy.copy(self)
        text._read(sparse.hstack([self.logs, _logs(counts)], format="csr"))
        return text

    def _read(self, logs: sparse.csr_array) -> None:
        self.logs = logs
        self.sample = self.logs[self.rows] if self.is_sampled else self.logs
        self.by_word = self.sample.T.tocsr()
        found_in = np.diff(self.by_word.indptr)
        idf = np.log((1 + len(self.rows)) / (0.5 + found_in)).clip(min=LEAST_IDF)
        # A word of a single document makes no two documents alike.
        self.idf = (idf * (found_in > 1)).astype(np.float32)

    def scale(self, weights: np.ndarray) -> np.ndarray:
        """[documents, 1]: what brings each document to unit length under these word weights."""
        squares = with_values(self.logs, np.square(self.logs.data))
        return 1 / np.sqrt(squares @ np.square(weights) + np.float32(1e-20))[:, None]

    def information(self, labels: np.ndarray, clusters: int) -> np.ndarray:
        """How far each word's mentions are from an even spread over the clusters, in nats."""
        found = times(self.by_word, np.eye(clusters, dtype=np.float32)[labels[self.rows]])
        overall = found.sum(0) + np.float32(1)
        overall /= overall.sum()
        spread = found + PRIOR_MENTIONS * overall
        spread /= spread.sum(1, keepdims=True)
        return np.einsum("wk,wk->w", spread, np.log(spread / overall)).clip(min=0)

    def width(self, topics: int) -> int:
        """Enough components for so many topics, and spare ones, as the last converge slowly."""
        width = min(COMPONENTS_PER_TOPIC * topics, topics + MOST_SPARE_COMPONENTS)
        return width + -width % LANES + LANES

    def noise(self, topics: int, rng: np.random.Generator) -> np.ndarray:
        """A first guess for `embed`."""
        return rng.standard_normal((len(self.rows), self.width(topics)), dtype=np.float32)

    def embed(self, weights: np.ndarray, smooth: Smoother, guess: np.ndarray) -> np.ndarray:
        """[documents, components], strongest first, by subspace iteration from `guess`.

        `guess` has a row for each of `self.rows`. The components are not centred.
        """
        scale, squares = self.scale(weights), np.square(weights)
        # A sample has lost its links, but so many documents need no help from them.
        within = Smoother() if self.is_sampled else smooth
        sampled_scale = scale[self.rows]
        for left in reversed(range(PASSES)):
            guess = within(transformed(guess, _whitening(guess, np.float64)))  # squared strengths
            guess *= sampled_scale
            basis = times(self.by_word, guess, squares if left else weights)
            if left:
                guess = within(times(self.sample, basis, sampled_scale))
        whitening = _whitening(basis, np.float32)
        basis *= weights[:, None]
        points = smooth(times(self.logs, basis, scale))
        axes = principal_axes(transformed(points[self.rows], whitening))
        return transformed(points, whitening @ axes)


def unit(points: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.maximum(lengths, np.float32(1e-20))[:, None]


def some(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of the rows, in order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _logs(counts: sparse.csr_array) -> sparse.csr_array:
    return with_values(counts, np.log1p(counts.data, dtype=np.float32))


def _whitening(columns: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """The matrix that makes the columns orthonormal, and any lost to rounding zero."""
    values, vectors = np.linalg.eigh(gram(columns, dtype))
    kept = values > max(1e-12, float(np.finfo(dtype).eps)) * values[-1]
    return (vectors * kept / np.sqrt(np.where(kept, values, 1))).astype(np.float32)


def principal_axes(points: np.ndarray) -> np.ndarray:
    """The directions in which the points reach furthest, in order."""
    return np.linalg.eigh(gram(points, points.dtype).astype(points.dtype))[1][:, ::-1]


def cluster(points: np.ndarray, clusters: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """A label for each row of an embedding: the best of some k-means runs, then a mixture."""
    points = points[:, : COMPONENTS_PER_TOPIC * clusters]
    strengths = np.sqrt(np.einsum("ij,ij->j", points, points))
    # What all documents share must not leave their differences to rounding.
    wanted = np.minimum(strengths, 5 * strengths[1]) ** EMPHASIS
    points = unit(points * (wanted / strengths.clip(min=1e-20)))
    known = np.flatnonzero(points.any(axis=1))
    if len(known) < clusters:
        return rng.permutation(len(points)) % clusters
    sample = points[some(known, max(POINTS, 10 * clusters), rng)]
    slopes, offsets = _shared_shape_mixture(sample, _k_means(sample, clusters, runs, rng))
    return (points @ slopes.T + offsets).argmax(axis=1)


def _k_means(points: np.ndarray, clusters: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.exceptions import ConvergenceWarning

    # Seeding works in float64. Given float32, it converts every point again for each centre.
    wide = (points - points.mean(axis=0)).astype(np.float64)
    state, turn, numbers = np.random.RandomState(rng.integers(2**32)), Lock(), count()

    def run(_: int) -> tuple[float, int, np.ndarray]:
        with turn:  # they draw from one generator
            number, seeds = next(numbers), kmeans_plusplus(wide, clusters, random_state=state)[1]
        with _thread_pools().limit(limits=1, user_api="openmp"):  # or its sums come in any order
            means = KMeans(clusters, init=points[seeds]).fit(points)
        return means.inertia_, number, means.cluster_centers_

    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of documents that are all alike
        return unit(min(threads.run(run, range(runs)))[2])


_thread_pools = cache(ThreadpoolController)


def _shared_shape_mixture(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear scores from EM on Gaussians with one covariance.

    Unlike k-means, it allows clusters of unequal size, and discounts the directions in which
    documents differ within a cluster.
    """
    size, dimensions = points.shape
    slopes, offsets = centres, np.zeros(len(centres), np.float32)
    members = np.eye(len(centres), dtype=np.float32)[(points @ centres.T).argmax(axis=1)].T
    second_moment = points.T @ points / size + RIDGE * np.eye(dimensions)
    for _ in range(MIXTURE_STEPS):
        sizes = members.sum(axis=1)
        if sizes.min() < 1:  # a cluster is about to be lost
            break
        means = members @ points / sizes[:, None]
        covariance = second_moment - (means.T * (sizes / size)) @ means
        slopes = np.linalg.solve(covariance, means.T).T.astype(np.float32)
        offsets = np.log(sizes) - (slopes * means).sum(axis=1) / 2
        members = slopes @ points.T + offsets[:, None]
        members -= members.max(axis=0)
        np.exp(members.clip(min=-30, out=members), out=members)  # denormals are slow
        members /= members.sum(axis=0)
    return slopes, offsets

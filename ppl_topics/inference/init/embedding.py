"""Documents as points: components of their word counts, smoothed over links and clustered."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from ppl_topics.data.matrices import entry_rows, idf, scaled_by_ends, with_values
from ppl_topics.kernels import threads
from ppl_topics.kernels.products import gram, times, transformed
from ppl_topics.kernels.simd import LANES

# Documents as points
SAMPLE = 50_000  # documents; enough to find the components of any larger corpus
LEAST_IDF = 0.5  # long documents may all hold a word, and still differ in how often
COMPONENTS_PER_TOPIC, MOST_SPARE_COMPONENTS = 3, 24
RARITY_POWER, INFORMATION_POWER = 0.8, 0.25  # of a word's weight, once there are clusters
PRIOR_MENTIONS = 7  # spread evenly over the clusters, before a word's own are counted

# Clusters
POINTS = 6_000  # that the clusters are learned from
MOST_TURNS = 100  # of a rotation
MOST_POOLED = 1_000  # clusters in all the runs of a consensus, whose time grows as their cube
SURPLUS = 1.5  # clusters that a rotation proposes, for each that is kept
STEPS = 10  # of k-means, of pruning, and of a mixture
RIDGE = 0.3  # times the points' mean variance
SPREAD = 0.1  # the share of a document that starts outside its cluster

# Evidence on links
LEADING = 0.7  # a typical document's share in its leading topic, at which potentials are tried
HOMOPHILY = (0.05, 0.9)  # the least and the most that a network in use is credited with
NEED = 5  # links count in full until the text alone is right 1 - 1 / NEED of the time
COPIED_TEXT = 0.25  # linked documents that share this much rare wording only repeat the text
WEAK_TEXT = 0.35  # the halves of a document agree less often than this
OVERRULING_POWER = 1.5  # of the links' homophily on their own clusters over that on the text's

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

_ROUNDING = 1e-5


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
    """A symmetric graph, with no link above 1: the typical document's strongest link."""
    graph = sparse.csr_array(matrix.astype(np.float64) + matrix.T)
    if graph.nnz:
        starts = graph.indptr[:-1][np.diff(graph.indptr) > 0]
        unit = np.median(np.maximum.reduceat(np.abs(graph.data), starts))
        graph.data = (graph.data / unit).clip(-1, 1)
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
    """Log counts, to be read under any word weights with each document scaled to unit length.

    The documents come in random order, so the first ones are a sample.
    """

    def __init__(self, counts: sparse.csr_array) -> None:
        self.is_sampled = counts.shape[0] > SAMPLE
        self.rows = np.arange(min(counts.shape[0], SAMPLE))
        self.logs = with_values(counts, np.log1p(counts.data, dtype=np.float32))
        self.sample = self.logs[self.rows] if self.is_sampled else self.logs
        self.by_word = self.sample.T.tocsr()
        found_in = np.diff(self.by_word.indptr)
        rarity = idf(found_in, len(self.rows)).clip(min=LEAST_IDF)
        # A word of a single document makes no two documents alike.
        self.idf = (rarity * (found_in > 1)).astype(np.float32)

    def halves(self) -> list[np.ndarray]:
        """Two ways to split the vocabulary in half, each even in common words and in rare ones."""
        rank = self.idf.argsort(kind="stable").argsort()
        return [rank % 2 == 0, (rank + 1) % 4 < 2]

    def scale(self, weights: np.ndarray) -> np.ndarray:
        """[documents, 1]: what brings each document to unit length under these word weights."""
        squares = with_values(self.logs, np.square(self.logs.data)) @ np.square(weights)
        return 1 / np.sqrt(np.where(squares > 1e-20, squares, np.inf))[:, None]

    def cosines(self, labels: np.ndarray, clusters: int, weights: np.ndarray) -> np.ndarray:
        """[documents, clusters]: with each cluster's centre, once the document is left out."""
        scale, inside = self.scale(weights), (self.rows, labels[self.rows])
        members = np.eye(clusters, dtype=np.float32)[labels[self.rows]]
        centres = times(self.by_word, members * scale[self.rows], weights)
        dots = times(self.logs, centres * weights[:, None], scale)
        squares = np.square(centres).sum(axis=0)
        shared = dots[inside] - 1
        without = squares[inside[1]] - 2 * shared - 1
        dots /= np.sqrt(squares + _ROUNDING)
        dots[inside] = shared * (shared > _ROUNDING) / np.sqrt(without.clip(min=_ROUNDING))
        return dots

    def telling_weights(self, labels: np.ndarray, clusters: int) -> np.ndarray:
        """Word weights that grow with how unevenly a word is spread over the clusters."""
        found = times(self.by_word, np.eye(clusters, dtype=np.float32)[labels[self.rows]])
        overall = found.sum(0) + np.float32(1)
        overall /= overall.sum()
        spread = found + PRIOR_MENTIONS * overall
        spread /= spread.sum(1, keepdims=True)
        nats = np.einsum("wk,wk->w", spread, np.log(spread / overall)).clip(min=0)
        return nats**INFORMATION_POWER * self.idf**RARITY_POWER

    def width(self, topics: int) -> int:
        """Enough components for so many topics, and spare ones, as the last converge slowly."""
        width = min(COMPONENTS_PER_TOPIC * topics, topics + MOST_SPARE_COMPONENTS)
        return width + -width % LANES + (LANES if len(self.rows) > POINTS else 5 * LANES)

    def noise(self, topics: int, rng: np.random.Generator) -> np.ndarray:
        """A first guess for `embed`."""
        return rng.standard_normal((len(self.rows), self.width(topics)), dtype=np.float32)

    def embed(
        self, weights: np.ndarray, smooth: Smoother, guess: np.ndarray, passes: int
    ) -> np.ndarray:
        """[documents, components]: the leading ones, by subspace iteration from `guess`.

        `guess` has a row for each of `self.rows`. The components are not centred.
        """
        scale, squares = self.scale(weights), np.square(weights)
        # A sample has lost its links, but so many documents need no help from them.
        within = Smoother() if self.is_sampled else smooth
        sampled_scale = scale[self.rows]
        for left in reversed(range(passes)):
            axes = transformed(guess, _whitening(guess, np.float64))  # of squared strengths
            guess = within(axes) * sampled_scale
            basis = times(self.by_word, guess, squares if left else weights)
            if left:
                guess = within(times(self.sample, basis, sampled_scale))
                # A shift of half the least eigenvalue in view nearly halves the passes needed.
                guess -= axes * (np.linalg.eigvalsh(axes.T @ guess)[0] / 2)
        whitening = _whitening(basis, np.float32)
        basis *= weights[:, None]
        return transformed(smooth(times(self.logs, basis, scale)), whitening)


def unit(points: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.maximum(lengths, np.float32(1e-20))[:, None]


def _whitening(columns: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """The matrix that makes the columns orthonormal, weakest first, and any lost to rounding 0."""
    values, vectors = np.linalg.eigh(gram(columns, dtype))
    kept = values > max(1e-12, float(np.finfo(dtype).eps)) * values[-1]
    return (vectors * kept / np.sqrt(np.where(kept, values, 1))).astype(np.float32)


def principal_axes(points: np.ndarray) -> np.ndarray:
    """The directions in which the points reach furthest, in order."""
    return np.linalg.eigh(gram(points, np.float64))[1][:, ::-1].astype(points.dtype)


def cluster(points: np.ndarray, clusters: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """A label for each row of an embedding: by a rotation, then k-means, then a mixture.

    Several `runs` each cluster a random half of the rows, and their consensus is taken.
    """
    rows = _sample(points, clusters)
    if len(rows) < clusters:
        return rng.permutation(len(points)) % clusters
    # Unit length comes first, or a few tightly linked groups would set the axes.
    points = unit(points)
    points = unit(transformed(points, principal_axes(points[rows])[:, : 2 * clusters]))
    sample = points[rows]

    def run(rng: np.random.Generator) -> np.ndarray:
        half = sample[np.sort(rng.permutation(len(rows))[: max(len(rows) // 2, 10 * clusters)])]
        return (sample @ centres(half, _pruned(half, clusters, rng), clusters)).argmax(axis=1)

    if (runs := min(runs, MOST_POOLED // clusters)) > 1:
        labels = _consensus(threads.run(run, rng.spawn(runs)), clusters, rng)
    else:
        labels = _pruned(sample, clusters, rng)
    for _ in range(STEPS):
        labels = (sample @ centres(sample, labels, clusters)).argmax(axis=1)
    labels = (points @ centres(sample, labels, clusters)).argmax(axis=1)
    return refined(points, labels, by_size=True)


def centres(points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
    """[components, clusters], each of unit length."""
    return unit(np.eye(clusters, dtype=np.float32)[labels].T @ points).T


def _pruned(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Labels from too many clusters, less those whose points lose least by moving to another.

    The strongest components alone miss small, distinct subjects, and split broad ones.
    """
    most = min(round(SURPLUS * clusters), points.shape[1])
    labels = _varimax(points, most, rng)
    for size, kept in pairwise(np.unique(np.linspace(clusters, most, STEPS, dtype=int))[::-1]):
        cosines = points @ centres(points, labels, size)
        second, best = np.partition(cosines, -2)[:, -2:].T
        losses = np.bincount(cosines.argmax(axis=1), best - second, size)
        labels = cosines[:, losses.argsort()[-kept:]].argmax(axis=1)
    return labels


def _consensus(runs: list[np.ndarray], clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster the points anew, taking them to be alike as far as the runs put them together."""
    columns = (np.column_stack(runs) + clusters * np.arange(len(runs))).ravel()
    rows = np.arange(len(columns)) // len(runs)
    members = sparse.csr_array((np.bincount(columns)[columns] ** -0.5, (rows, columns)))
    axes = np.linalg.eigh((members.T @ members).toarray())[1][:, -clusters:]
    return _varimax(times(members, axes), clusters, rng)


def _sample(points: np.ndarray, clusters: int) -> np.ndarray:
    return np.flatnonzero(points.any(axis=1))[: max(POINTS, 10 * clusters)]


def _varimax(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Each point's nearest axis, once the leading axes are turned to lie along the clusters.

    Unlike k-means, varimax has few local optima. See Rohe and Zeng (2023).
    """
    points, best = unit(points @ _whitening(points, np.float64)[:, -clusters:]), -np.inf
    rotation = np.linalg.qr(rng.standard_normal((points.shape[1],) * 2, np.float32))[0]
    for _ in range(MOST_TURNS):
        turned = points @ rotation
        squares = np.square(turned)
        squares -= squares.mean(axis=0)
        left, gains, right = np.linalg.svd(points.T @ (turned * squares))
        if gains.sum() <= best * (1 + 1e-4):
            break
        rotation, best = left @ right, gains.sum()
    signs = np.sign(np.einsum("ij,ij,ij->j", turned, turned, turned))
    return (turned * signs).argmax(axis=1)


def refined(points: np.ndarray, labels: np.ndarray, *, by_size: bool) -> np.ndarray:
    """The labels after EM on a mixture of Gaussians with one covariance. Zero rows keep theirs.

    Unlike k-means, it discounts the directions in which documents differ within a cluster.
    With `by_size`, a doubtful document goes to the larger cluster.
    """
    known, rows = points.any(axis=1), _sample(points, labels.max() + 1)
    if not len(rows):
        return labels
    points = unit(points)
    points -= points[rows].mean(axis=0)
    sample, present = points[rows], np.unique(labels[rows])
    members = (labels[rows] == present[:, None]).astype(np.float32)
    spread = gram(sample, np.float32) / len(rows)
    spread += (RIDGE * spread.diagonal().mean() + 1e-12) * np.eye(len(spread))
    for _ in range(STEPS):
        sizes = members.sum(axis=1)
        if sizes.min() < 1:  # a cluster is about to be lost
            break
        means = members @ sample / sizes[:, None]
        covariance = spread - (means.T * (sizes / len(rows))) @ means
        slopes = np.linalg.solve(covariance, means.T).T.astype(np.float32)
        offsets = by_size * np.log(sizes) - (slopes * means).sum(axis=1) / 2
        members = slopes @ sample.T + offsets[:, None]
        members -= members.max(axis=0)
        np.exp(members.clip(min=-30, out=members), out=members)  # denormals are slow
        members /= members.sum(axis=0)
    return np.where(known, present[(points @ slopes.T + offsets).argmax(axis=1)], labels)

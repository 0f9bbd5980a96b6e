"""Documents as points: components of their word counts, smoothed over links and clustered."""

import math
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ppl_topics.data.matrices import entry_rows, idf, scaled_by_ends, with_values
from ppl_topics.kernels import threads
from ppl_topics.kernels.products import gram, times, transformed
from ppl_topics.kernels.simd import LANES

# Documents as points
SAMPLE = 50_000  # documents; enough to find the components of any larger corpus
LEAST_IDF = 0.5  # long documents may all hold a word, and still differ in how often
COMPONENTS_PER_TOPIC, MOST_SPARE_COMPONENTS = 3, 24
EMPHASIS = 1.2  # each component counts by its strength to this power
FIRST_STRENGTH = 3  # the most that the first is credited with, over the second
RARITY_POWER, INFORMATION_POWER = 0.9, 0.3  # of a word's weight, once there are clusters
PRIOR_MENTIONS = 7  # spread evenly over the clusters, before a word's own are counted

# Clusters
POINTS = 6_000  # that the clusters are learned from
MOST_RUNS = 64  # of k-means, for a consensus
MOST_COMPONENTS = 3.5  # that a run may use, for each cluster
KEPT_RUNS = 0.5  # the share of the runs that the last consensus is taken of
COMMON_WORDS = 2_000  # by which runs are ranked
SEEDING_ROUNDS, SEED_TRIALS = 32, 3  # of k-means++, and candidates for each centre
STEPS, MIXTURE_STEPS = 8, 10  # of k-means, and of a mixture
RIDGE = 0.15  # times the points' mean variance
SPREAD = 0.1  # the share of a document that starts outside its cluster

# Evidence on links
LEADING = 0.7  # a typical document's share in its leading topic, at which potentials are tried
HOMOPHILY = (0.05, 0.9)  # the least and the most that a network in use is credited with
NEED = 5  # links count in full until the text alone is right 1 - 1 / NEED of the time
COPIED_TEXT = 0.25  # linked documents that share this much rare wording only repeat the text
WEAK_TEXT = 0.35  # the halves of a document agree less often than this
OVERRULING_POWER = 1.5  # of the links' homophily on their own clusters over that on the text's

# Links in the start
REACH, MOST_REACH = 1.45, 0.87  # a walk takes another step with chance REACH * homophily
DAMPING_POWER = 0.25  # of a walk's total weight, which divides the sum over it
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
        found += PRIOR_MENTIONS * overall
        totals, ratios = found.sum(axis=1), found / overall
        nats = np.einsum("wk,wk->w", found, np.log(ratios, out=ratios)) / totals - np.log(totals)
        return nats.clip(min=0) ** INFORMATION_POWER * self.idf**RARITY_POWER

    @cached_property
    def common_words(self) -> sparse.csr_array:
        """[words, documents]: the commonest words."""
        commonest = np.diff(self.by_word.indptr).argsort(kind="stable")[-COMMON_WORDS:]
        return self.by_word[commonest]

    def information(self, labels: np.ndarray, rows: np.ndarray) -> float:
        """The mutual information of clusters and common words, over the clusters' entropy."""
        members = np.zeros((len(self.rows), labels.max() + 1), np.float32)
        members[rows, labels] = 1
        joint = times(self.common_words, members)
        words, clusters = _entropy(joint.sum(axis=1)), _entropy(joint.sum(axis=0))
        return (words + clusters - _entropy(joint)) / (_entropy(members.sum(axis=0)) or 1)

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
        # Smoothing sums over a walk. As a plain mean, documents without links would set the axes.
        damping = smooth(np.ones((len(scale), 1), np.float32)) ** np.float32(-DAMPING_POWER)
        sampled_damping = 1 if self.is_sampled else damping
        for left in reversed(range(passes)):
            axes = transformed(guess, _whitening(guess, np.float64))  # of squared strengths
            guess = within(axes * sampled_damping) * sampled_scale
            basis = times(self.by_word, guess, squares if left else weights)
            if left:
                guess = within(times(self.sample, basis, sampled_scale)) * sampled_damping
                # A shift of half the least eigenvalue in view nearly halves the passes needed.
                guess -= axes * (np.linalg.eigvalsh(axes.T @ guess)[0] / 2)
        whitening = _whitening(basis, np.float32)
        basis *= weights[:, None]
        return transformed(smooth(times(self.logs, basis, scale)) * damping, whitening)


def unit(points: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.maximum(lengths, np.float32(1e-20))[:, None]


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _whitening(columns: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """The matrix that makes the columns orthonormal, weakest first, and any lost to rounding 0."""
    values, vectors = np.linalg.eigh(gram(columns, dtype))
    kept = values > max(1e-12, float(np.finfo(dtype).eps)) * values[-1]
    return (vectors * kept / np.sqrt(np.where(kept, values, 1))).astype(np.float32)


def principal_axes(points: np.ndarray) -> np.ndarray:
    """The directions in which the points reach furthest, in order."""
    return np.linalg.eigh(gram(points, np.float64))[1][:, ::-1].astype(points.dtype)


def cluster(
    points: np.ndarray,
    clusters: int,
    runs: int,
    rng: np.random.Generator,
    *,
    emphasis: float = EMPHASIS,
    text: Text | None = None,
) -> np.ndarray:
    """A label for each row of an embedding: a consensus of k-means runs, then a mixture.

    Each run takes a random half of the rows, and its own number of leading components.
    With a `text`, only the runs that say most about its words make the consensus.
    """
    rows = _sample(points[:SAMPLE], clusters)
    if len(rows) < clusters:
        return rng.permutation(len(points)) % clusters
    most = max(round(MOST_COMPONENTS * clusters), 16)
    points = transformed(points, principal_axes(points[rows])[:, :most])
    strengths = np.linalg.norm(points[rows], axis=0)
    # The first component is what all documents share. It must not drown the rest.
    wanted = np.minimum(strengths, FIRST_STRENGTH * strengths[:2].min()) ** emphasis
    points = unit(points * (wanted / strengths.clip(min=1e-20)))
    sample = points[rows]

    def run(job: tuple[int, np.random.Generator]) -> np.ndarray:
        width, rng = job
        view = unit(sample[:, :width])
        half = view[rng.permutation(len(rows))[: max(len(rows) // 2, 10 * clusters)]]
        return (view @ _k_means(half, _seeds(half, clusters, rng))).argmax(axis=1)

    widths = np.geomspace(max(clusters, most / 4), sample.shape[1], 2 * runs + 1)[1::2]
    found = threads.run(run, zip(widths.round().astype(int), rng.spawn(runs), strict=True))
    if text is not None and runs > 1:
        found.sort(key=lambda labels: -text.information(labels, rows))
        found = found[: math.ceil(KEPT_RUNS * runs)]
    agreed = centres(sample, _consensus(found, clusters), clusters)
    return refined(points, (points @ _k_means(sample, agreed)).argmax(axis=1), by_size=True)


def centres(points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
    """[components, clusters], each of unit length."""
    ones, columns = np.ones(len(labels), np.float32), np.arange(len(labels) + 1)
    return unit(sparse.csc_array((ones, labels, columns), (clusters, len(labels))) @ points).T


def _seeds(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """[components, clusters], by greedy k-means++. Many clusters are seeded several at a time."""
    chosen = [rng.integers(len(points), size=1)]
    distances = 1 - points @ points[chosen[0][0]]
    for count in np.diff(np.linspace(1, clusters, min(clusters, SEEDING_ROUNDS), dtype=int)):
        totals = distances.clip(min=0).cumsum()
        trials = totals.searchsorted(rng.random(SEED_TRIALS * count, np.float32) * totals[-1])
        after = np.minimum(distances, 1 - points[trials] @ points.T)
        best = after.sum(axis=1).reshape(count, -1).argmin(axis=1) + SEED_TRIALS * np.arange(count)
        chosen.append(trials[best])
        distances = after[best].min(axis=0)
    return points[np.concatenate(chosen)].T


def _k_means(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The centres after some steps of spherical k-means."""
    for _ in range(STEPS):
        start = centres(points, (points @ start).argmax(axis=1), start.shape[1])
    return start


def _consensus(runs: list[np.ndarray], clusters: int) -> np.ndarray:
    """Spectral clustering of the points, which are alike as far as the runs put them together.

    A pivoted QR picks the first centres, without chance. See Damle, Minden and Ying (2019).
    """
    if len(runs) == 1:
        return runs[0]
    columns = (np.column_stack(runs) + clusters * np.arange(len(runs))).ravel()
    rows = np.arange(len(columns)) // len(runs)
    weights = np.bincount(columns)[columns].astype(np.float32) ** np.float32(-0.5)
    members = sparse.csr_array((weights, (rows, columns)), (len(runs[0]), clusters * len(runs)))
    overlaps, size = (members.T @ members).toarray(), members.shape[1]
    values, axes = linalg.eigh(overlaps, subset_by_index=[size - clusters, size - 1])
    points = unit(times(members, axes / np.sqrt(values.clip(min=_ROUNDING))))
    pivots = linalg.qr(points.T, pivoting=True, mode="r")[1][:clusters]
    return (points @ _k_means(points, linalg.polar(points[pivots].T)[0])).argmax(axis=1)


def _sample(points: np.ndarray, clusters: int) -> np.ndarray:
    return np.flatnonzero(points.any(axis=1))[: max(POINTS, 10 * clusters)]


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
    for _ in range(MIXTURE_STEPS):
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

"""Documents as points: the leading components of their weighted, smoothed word counts."""

import copy

import numpy as np
from scipy import sparse

from ppl_topics.inference.init import tuning
from ppl_topics.inference.init.smoothing import Smoother
from ppl_topics.kernels.products import gram, times, transformed
from ppl_topics.kernels.simd import LANES
from ppl_topics.network.matrices import with_values


class Text:
    """Log counts, to be read under any word weights with each document scaled to unit length."""

    def __init__(self, counts: sparse.csr_array, rng: np.random.Generator) -> None:
        self.is_sampled = counts.shape[0] > tuning.SAMPLE
        self.rows = some(np.arange(counts.shape[0]), tuning.SAMPLE, rng)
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
        idf = np.log((1 + len(self.rows)) / (0.5 + found_in)).clip(min=tuning.LEAST_IDF)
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
        spread = found + tuning.PRIOR_MENTIONS * overall
        spread /= spread.sum(1, keepdims=True)
        return np.einsum("wk,wk->w", spread, np.log(spread / overall)).clip(min=0)

    def width(self, topics: int) -> int:
        """Enough components for so many topics, and spare ones, as the last converge slowly."""
        width = min(tuning.COMPONENTS_PER_TOPIC * topics, topics + tuning.MOST_SPARE_COMPONENTS)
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
        for left in reversed(range(tuning.PASSES)):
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

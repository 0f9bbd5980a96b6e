"""The topics that a document's words point to, judged by the other documents alone."""

from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.kernels import threads
from ppl_topics.kernels.compiling import compiled
from ppl_topics.kernels.sparse_rows import Csr, arrays

_STEPS = 3  # more would make the shares sharper, and worse at telling which documents link
_WORD_SMOOTHING = 0.05
_TOPIC_SMOOTHING = 0.1

_vectorised: Any = compiled(error_model="numpy", fastmath=True)


@_vectorised
def _shares(
    first: int,
    last: int,
    counts: Csr,
    usage: np.ndarray,
    scale: np.ndarray,
    theta: np.ndarray,
    beta: np.ndarray,
    out: np.ndarray,
    likely: np.ndarray,
    sums: np.ndarray,
) -> None:
    pointers, words, values = counts
    topics = usage.shape[1]
    for row in range(first, last):
        start, size = pointers[row], pointers[row + 1] - pointers[row]
        for at in range(size):
            word = words[start + at]
            for k in range(topics):
                likely[at, k] = usage[word, k]
            if len(theta):
                total = np.float32(1e-30)
                for k in range(topics):
                    total += theta[row, k] * beta[word, k]
                for k in range(topics):
                    own = theta[row, k] * beta[word, k] / total * values[start + at]
                    likely[at, k] = max(likely[at, k] - own, np.float32(0))
            for k in range(topics):
                likely[at, k] = (likely[at, k] + np.float32(_WORD_SMOOTHING)) * scale[k]
        for _ in range(_STEPS):
            for at in range(size):
                total = np.float32(0)
                for k in range(topics):
                    total += out[row, k] * likely[at, k]
                ratio = min(values[start + at], np.sqrt(values[start + at])) / total
                for k in range(topics):
                    sums[k] += ratio * likely[at, k]
            for k in range(topics):
                out[row, k] = out[row, k] * sums[k] + np.float32(_TOPIC_SMOOTHING)
                sums[k] = 0


def word_topics(
    counts: sparse.csr_array, usage: np.ndarray, own: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """[documents, topics] shares. `usage` [words, topics] is how often each topic gave each word.

    For documents that are counted in `usage`, `own` is the fit's theta and beta: each document's
    part is then taken out first, so that it is read just as an unseen one would be.
    """
    theta, beta = (usage[:0], usage[:0].T) if own is None else own
    scale = 1 / (usage.sum(axis=0) + _WORD_SMOOTHING * len(usage))
    tables = [np.ascontiguousarray(x, np.float32) for x in (usage, scale, theta, beta.T)]
    out = np.ones((counts.shape[0], usage.shape[1]), np.float32)
    spans, rows = threads.spans(len(out), counts.nnz * usage.shape[1] // 8), arrays(counts)
    longest = np.diff(counts.indptr).max(initial=0)

    def work(span: tuple[int, int]) -> None:
        likely = np.empty((longest, len(scale)), np.float32)
        _shares(*span, rows, *tables, out, likely, np.zeros(len(scale), np.float32))

    threads.run(work, spans)
    return out / out.sum(axis=1, keepdims=True)

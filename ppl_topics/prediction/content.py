"""What documents say, in a form that owes nothing to their own links."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse

from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.kernels.word_topics import word_topics
from ppl_topics.network.matrices import with_values


@dataclass(frozen=True)
class Content:
    words: sparse.csr_array  # tf-idf rows of length 1
    topics: np.ndarray  # [documents, topics]; zeros for a document without words

    def then(self, other: "Content") -> "Content":
        words = sparse.vstack([self.words, other.words], format="csr")
        return Content(words, np.vstack([self.topics, other.topics]))


@dataclass(frozen=True)
class Reader:
    """Turns word counts into `Content`.

    A fitted theta already reflects the links, and so does beta through a document's rare words.
    Weights learned from either would trust topics too far, so each document's topics are read
    from how the other documents used its words.
    """

    idf: np.ndarray
    usage: np.ndarray  # [words, topics]: expected counts

    @classmethod
    def of(cls, counts: sparse.csr_array, theta: np.ndarray, beta: np.ndarray) -> Self:
        holding = np.bincount(counts.indices, minlength=counts.shape[1])
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + holding))
        rows, topics = (torch.from_numpy(np.maximum(x, 1e-15, dtype="f4")) for x in (theta, beta))
        words = Counts(counts, torch.float32, torch.device("cpu"))
        _, _, gradient = fused_pass(words, rows, topics, wanted=(False, True))
        assert gradient is not None
        return cls(idf.astype(np.float32), np.ascontiguousarray((topics * gradient).numpy().T))

    def read(
        self, counts: sparse.csr_array, own: tuple[np.ndarray, np.ndarray] | None = None
    ) -> Content:
        """`own` is theta and beta when these are the fitted documents."""
        times = counts.data.astype(np.float32)
        damped = np.minimum(times, 1) + np.log(np.maximum(times, 1))
        weighted = (damped * self.idf[counts.indices], counts.indices, counts.indptr)
        topics = word_topics(counts, self.usage, own)
        topics[np.diff(counts.indptr) == 0] = 0
        return Content(unit_rows(sparse.csr_array(weighted, counts.shape)), topics)


def unit_rows(matrix: sparse.csr_array, power: int = 2) -> sparse.csr_array:
    """Rows scaled to length 1, or with `power=1` to sum 1. Empty rows stay empty."""
    sizes = np.diff(matrix.indptr)
    lengths = np.add.reduceat(matrix.data**power, matrix.indptr[:-1][sizes > 0]) ** (1 / power)
    values = matrix.data / np.repeat(np.maximum(lengths, 1e-30), sizes[sizes > 0])
    return with_values(matrix, values)

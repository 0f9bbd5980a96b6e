"""Documents seen through their words, their topics and the links around them.

A view has a row for each document. Every piece of evidence for a link is the dot product of one
view of its source with one view of its target, so a search is a matrix product.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from ppl_topics.data.matrices import entry_rows, idf, with_values
from ppl_topics.kernels.assignments import word_topics
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.kernels.products import times
from ppl_topics.kernels.sparse_rows import pruned_product
from ppl_topics.results.prediction import folds

_MOST_ENTRIES = 8_000_000  # in one sparse view, unless rows would be narrower than the least
_LEAST_WIDTH, _MOST_WIDTH = 24, 160
_TOPIC_HOPS = 4

# Weights on the words of the linked documents, their neighbours, their topics and the corpus.
_PRIOR_MIXTURE = np.array([0.2, 0.1, 0.6, 0.1])
_PRIOR_WORDS = 200
_MOST_DOCUMENTS = 400
_EM_STEPS = 50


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
        rarity = 1 + idf(holding, counts.shape[0], (1, 1))
        rows, topics = (torch.from_numpy(np.maximum(x, 1e-15, dtype="f4")) for x in (theta, beta))
        words = Counts(counts, torch.float32, torch.device("cpu"))
        _, _, gradient = fused_pass(words, rows, topics, wanted=(False, True))
        assert gradient is not None
        return cls(rarity.astype(np.float32), np.ascontiguousarray((topics * gradient).numpy().T))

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


class TextViews:
    """The views that need no links. Means are taken over `among`, if it is given."""

    def __init__(self, content: Content, among: "TextViews | None" = None) -> None:
        self.content, self.among = content, among

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __len__(self) -> int:
        return len(self.content.topics)

    @cached_property
    def typical_words(self) -> np.ndarray:
        if self.among is not None:
            return self.among.typical_words
        return self.words.sum(axis=0) / np.float32(len(self))

    @cached_property
    def typical_topics(self) -> np.ndarray:
        if self.among is not None:
            return self.among.typical_topics
        return np.sqrt(self.content.topics).mean(axis=0)

    @property
    def words(self) -> sparse.csr_array:
        return self.content.words

    @cached_property
    def topics(self) -> np.ndarray:
        return self._direction(self.content.topics)

    @cached_property
    def ordinary(self) -> np.ndarray:
        """A document's word overlap with the average one, which says nothing about links."""
        return (self.words @ self.typical_words)[:, None]

    @cached_property
    def one(self) -> np.ndarray:
        return np.ones((len(self), 1), np.float32)

    def _direction(self, shares: np.ndarray) -> np.ndarray:
        """How shares differ from the typical ones, as a unit vector; none for an empty row."""
        totals = shares.sum(axis=1, keepdims=True)
        away = np.sqrt(shares / np.maximum(totals, 1e-30)) - self.typical_topics
        return away * ((totals > 0) / (np.linalg.norm(away, axis=1, keepdims=True) + 1e-3))


class Views(TextViews):
    """All the views of a network. Each is worked out when it is first asked for."""

    def __init__(
        self, content: Content, links: sparse.csr_array, among: TextViews | None = None
    ) -> None:
        super().__init__(content, among)
        self.links = links
        self._width = int(np.clip(_MOST_ENTRIES // len(self), _LEAST_WIDTH, _MOST_WIDTH))

    @cached_property
    def _around(self) -> sparse.csr_array:
        """Each document and its neighbours either way. A link of median weight counts 1."""
        weights = self.links.copy()
        if weights.nnz:
            weights.data = np.log2(1 + weights.data / np.median(weights.data))
        weights = weights.astype(np.float32)
        return weights.maximum(weights.T) + sparse.eye_array(len(self), dtype=np.float32)

    @cached_property
    def _step(self) -> sparse.csr_array:
        """One step of a walk, in which a hub counts for less."""
        return self._around @ sparse.diags_array(self._around.sum(axis=1) ** -0.5)

    def _smoothed(self, view: sparse.csr_array) -> sparse.csr_array:
        return unit_rows(pruned_product(self._step, view, self._width))

    @cached_property
    def near_words(self) -> sparse.csr_array:
        return self._smoothed(self.words)

    @cached_property
    def far_words(self) -> sparse.csr_array:
        return self._smoothed(self.near_words)

    @cached_property
    def near_ordinary(self) -> np.ndarray:
        return (self.near_words @ self.typical_words)[:, None]

    @cached_property
    def far_topics(self) -> np.ndarray:
        shares, mean = self.content.topics, unit_rows(self._around, power=1)
        for _ in range(_TOPIC_HOPS):
            shares = times(mean, shares)
        return self._direction(shares)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        return self._smoothed(self.itself)

    @cached_property
    def walks(self) -> sparse.csr_array:
        """Where two steps lead."""
        return self._smoothed(self.neighbours)

    @cached_property
    def links_in(self) -> np.ndarray:
        counts = np.bincount(self.links.indices, minlength=len(self))
        return np.log1p(counts, dtype=np.float32)[:, None]

    @cached_property
    def links_out(self) -> np.ndarray:
        return np.log1p(np.diff(self.links.indptr), dtype=np.float32)[:, None]

    @cached_property
    def alone(self) -> np.ndarray:
        return (self.links_in + self.links_out == 0).astype(np.float32)

    @cached_property
    def itself(self) -> sparse.csr_array:
        return sparse.eye_array(len(self), dtype=np.float32, format="csr")

    @cached_property
    def linked_to(self) -> sparse.csr_array:
        return (self.links > 0).astype(np.float32)


@dataclass(frozen=True)
class WordsFromLinks:
    counts: sparse.csr_array
    links: sparse.csr_array
    theta: np.ndarray
    beta: np.ndarray

    def probabilities(self, linked: sparse.csr_array) -> np.ndarray:
        """[rows, words], where each row of `linked` shares 1 out among fitted documents."""
        return np.tensordot(self.weights, self._parts(linked), axes=1)

    @cached_property
    def _background(self) -> np.ndarray:
        totals = self.counts.sum(axis=0) + 0.5
        return totals / totals.sum()

    @cached_property
    def _around(self) -> sparse.csr_array:
        either_way = (self.links + self.links.T > 0).astype(float)
        return unit_rows(either_way + sparse.eye_array(self.links.shape[0]), power=1)

    def _parts(self, linked: sparse.csr_array) -> list[np.ndarray]:
        wider = linked @ self._around
        topics = (linked + wider) / 2 @ self.theta @ self.beta
        everyone = np.broadcast_to(self._background, topics.shape)
        return [self._mean_frequencies(linked), self._mean_frequencies(wider), topics, everyone]

    def _mean_frequencies(self, shares: sparse.csr_array) -> np.ndarray:
        """The mean of some documents' word frequencies. An empty one takes the corpus's."""
        rows = np.unique(shares.indices)
        words = (shares[:, rows] @ unit_rows(self.counts[rows].astype(float), power=1)).toarray()
        return words + np.maximum(1 - words.sum(axis=1, keepdims=True), 0) * self._background

    @cached_property
    def weights(self) -> np.ndarray:
        """The mixture that best predicts hidden documents' words from their links, by EM."""
        fold = next(folds.hiding_documents(self.links), None)
        if fold is None or not len(fold.sources):
            return _PRIOR_MIXTURE
        shown = np.isin(np.arange(len(self.theta)), fold.possible_targets)
        counts = sparse.csr_array(sparse.diags_array(shown.astype(float)) @ self.counts)
        usage = Reader.of(counts, self.theta, self.beta).usage.T + 0.05
        rest = WordsFromLinks(counts, fold.visible, self.theta, usage / usage.sum(1)[:, None])
        sources = np.unique(fold.sources)
        sources = sources[:: -(-len(sources) // _MOST_DOCUMENTS)]
        ends = fold.sources, fold.targets
        linked = sparse.csr_array((np.ones(len(ends[0])), ends), self.links.shape)
        table, times = [], []
        for rows in np.array_split(sources, -(-len(sources) // 32)):
            words, parts = self.counts[rows], rest._parts(unit_rows(linked[rows], power=1))
            table.append(
                np.column_stack([part[entry_rows(words), words.indices] for part in parts])
            )
            times.append(words.data)
        return _mixture_weights(np.vstack(table), np.concatenate(times))


def _mixture_weights(chances: np.ndarray, times: np.ndarray) -> np.ndarray:
    weights = _PRIOR_MIXTURE
    for _ in range(_EM_STEPS):
        expected = (
            weights * ((times / (chances @ weights)) @ chances) + _PRIOR_WORDS * _PRIOR_MIXTURE
        )
        weights = expected / expected.sum()
    return weights

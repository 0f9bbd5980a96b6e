"""Documents seen through their words, their topics and the links around them.

A view has a row for each document. Every piece of evidence for a link is the dot product of one
view of its source with one view of its target, so a search is a matrix product.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.kernels.products import times
from ppl_topics.kernels.sparse_rows import pruned_product
from ppl_topics.prediction.content import Content, unit_rows

_ENTRIES = 8_000_000  # in one sparse view, unless rows would be narrower than the least
_LEAST_WIDTH, _MOST_WIDTH = 24, 160
_TOPIC_HOPS = 4


class TextViews:
    """The views that need no links. `among` holds the documents that say what is typical."""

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
        self._width = int(np.clip(_ENTRIES // len(self), _LEAST_WIDTH, _MOST_WIDTH))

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

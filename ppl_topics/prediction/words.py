"""Words from links: a mixture of what the linked documents, their neighbours and topics say."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ppl_topics.network.matrices import entry_rows
from ppl_topics.prediction import trials
from ppl_topics.prediction.content import Reader, unit_rows

# The linked documents' words, their neighbours' words, their topics' words, and anyone's words.
_PRIOR = np.array([0.2, 0.1, 0.6, 0.1])
_PRIOR_WORDS = 200
_MOST_DOCUMENTS = 400
_STEPS = 50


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
        return [self._said_by(linked), self._said_by(wider), topics, everyone]

    def _said_by(self, shares: sparse.csr_array) -> np.ndarray:
        """The mean of some documents' word frequencies. An empty one stands for anyone."""
        rows = np.unique(shares.indices)
        said = (shares[:, rows] @ unit_rows(self.counts[rows].astype(float), power=1)).toarray()
        return said + np.maximum(1 - said.sum(axis=1, keepdims=True), 0) * self._background

    @cached_property
    def weights(self) -> np.ndarray:
        """The mixture that best predicts hidden documents' words from their links, by EM."""
        trial = next(trials.hiding_documents(self.links), None)
        if trial is None or not len(trial.sources):
            return _PRIOR
        shown = np.isin(np.arange(len(self.theta)), trial.candidates)
        counts = sparse.csr_array(sparse.diags_array(shown.astype(float)) @ self.counts)
        usage = Reader.of(counts, self.theta, self.beta).usage.T + 0.05
        rest = WordsFromLinks(counts, trial.visible, self.theta, usage / usage.sum(1)[:, None])
        askers = np.unique(trial.sources)
        askers = askers[:: -(-len(askers) // _MOST_DOCUMENTS)]
        ends = trial.sources, trial.targets
        linked = sparse.csr_array((np.ones(len(ends[0])), ends), self.links.shape)
        table, times = [], []
        for rows in np.array_split(askers, -(-len(askers) // 32)):
            said, parts = self.counts[rows], rest._parts(unit_rows(linked[rows], power=1))
            table.append(np.column_stack([part[entry_rows(said), said.indices] for part in parts]))
            times.append(said.data)
        return _mixture_weights(np.vstack(table), np.concatenate(times))


def _mixture_weights(chances: np.ndarray, times: np.ndarray) -> np.ndarray:
    weights = _PRIOR
    for _ in range(_STEPS):
        expected = weights * ((times / (chances @ weights)) @ chances) + _PRIOR_WORDS * _PRIOR
        weights = expected / expected.sum()
    return weights

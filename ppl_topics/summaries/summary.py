"""`Summary`: a fit's data, its two tables and its topics' names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.fitted import rankings
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.matrices import ones_off_diagonal
from ppl_topics.summaries import names

TOP_WORDS = 10
_EVEN = 1e-3  # shares within this of each other favour no topic


@dataclass(eq=False, repr=False)
class Summary:
    net: DocumentNetwork
    theta: np.ndarray
    beta: np.ndarray

    @property
    def topics(self) -> int:
        return len(self.beta)

    @cached_property
    def main(self) -> np.ndarray:
        """Each document's leading topic; `topics` for one that nothing is known about."""
        main = self.theta.argmax(axis=1)
        empty = np.flatnonzero(np.diff(self.net.counts.indptr) == 0)
        if self.topics > 1:
            main[empty[np.ptp(self.theta[empty], axis=1) < _EVEN]] = self.topics
        return main

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of the documents that each topic leads."""
        order = np.argsort(self.main, kind="stable")
        return np.split(order, np.cumsum(self.sizes))[: self.topics]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.main, minlength=self.topics)[: self.topics]

    @cached_property
    def shares(self) -> np.ndarray:
        return self.theta.mean(axis=0)

    def top_words(self, n: int, relevance: float | None = None) -> np.ndarray:
        """[topics, up to n]"""
        return rankings.top_words(self.net, self.theta, self.beta, n, relevance).to_numpy()

    def columns(self, words: np.ndarray) -> np.ndarray:
        return self.net.vocabulary.get_indexer(words.ravel()).reshape(words.shape)

    @cached_property
    def words(self) -> np.ndarray:
        return self.top_words(TOP_WORDS)

    @cached_property
    def coherence(self) -> np.ndarray:
        scores = rankings.word_scores(self.theta, self.beta)
        return metrics.coherence(scores, self.net.counts, TOP_WORDS)

    @cached_property
    def links(self) -> sparse.csr_array:
        """The links' weights, stored both ways even if they are directed."""
        links = self.net.links
        return sparse.csr_array(links.maximum(links.T)) if self.net.directed else links

    @cached_property
    def citations(self) -> sparse.csr_array | None:
        """[citing, cited], or None where the links have no direction to speak of."""
        cites = self.net.citations
        one_way = cites is not None and (cites != cites.T).nnz
        return ones_off_diagonal(cites) if one_way else None

    @cached_property
    def automatic_names(self) -> list[str]:
        return names.automatic(self.words, self.net.titles, self.members)

    @cached_property
    def topic_names(self) -> pd.Series:
        """The names that users see, and may change in place."""
        return pd.Series(self.automatic_names, name="name", dtype=object).rename_axis("topic")

    @property
    def own_names(self) -> dict[int, str]:
        if "topic_names" not in vars(self):
            return {}
        automatic, edited = self.automatic_names, self.topic_names
        changed = {k: name for k, name in edited.items() if not _is_automatic(automatic, k, name)}
        return {k: name for k, name in names.checked(changed, self.topics).items() if name}

    @property
    def names(self) -> list[str]:
        own = self.own_names
        return [own.get(topic, name) for topic, name in enumerate(self.automatic_names)]

    def rename(self, given: Any) -> None:
        """Topics that are not mentioned keep their names, and a blank restores the automatic."""
        for topic, name in names.checked(given, self.topics).items():
            self.topic_names[topic] = name or self.automatic_names[topic]

    def named(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """A table whose first column is `topic`, with `name` put after that."""
        table = pd.DataFrame(columns)
        table.insert(1, "name", np.array(self.names, object)[table["topic"].to_numpy(int)])
        return table


def _is_automatic(automatic: list[str], topic: Any, name: Any) -> bool:
    return topic in range(len(automatic)) and isinstance(name, str) and name == automatic[topic]

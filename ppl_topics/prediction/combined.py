"""Link scores from topics, popularity, word overlap and the graph, weighed on training links."""

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from ppl_topics.network import DocumentNetwork
from ppl_topics.prediction import regression, trials
from ppl_topics.prediction.content import Content, Reader
from ppl_topics.prediction.evidence import (
    FROM_WORDS,
    Scorer,
    Term,
    Weights,
    between_linked,
    evidence,
)
from ppl_topics.prediction.views import TextViews, Views

_PULL = 10.0


class Combined:
    """What a fit learns, once and on first use, in order to score links."""

    def __init__(self, net: DocumentNetwork, theta: np.ndarray, beta: np.ndarray) -> None:
        self.net = net
        self.reader = Reader.of(net.counts, theta, beta)
        self.views = Views(self.reader.read(net.counts, (theta, beta)), net.links)

    @cached_property
    def from_words(self) -> Scorer:
        """For sources that are known by their words alone."""
        rehearsals = trials.hiding_documents(self.net.links)
        terms = [[term] for term in FROM_WORDS]
        return Scorer(self._learned(rehearsals, terms, FROM_WORDS), self.views)

    @cached_property
    def from_links(self) -> Scorer:
        """For sources in the network. Without direction, a term and its mirror share a weight."""
        directed = self.net.directed
        prior = between_linked(directed)
        terms = [[(a, b)] if directed or a == b else [(a, b), (b, a)] for a, b in prior]
        terms = [group for group in terms if group[0] == min(group)]
        rehearsals = trials.hiding_links(self.net.links, directed)
        return Scorer(self._learned(rehearsals, terms, prior), self.views)

    def unlinked(self, counts: sparse.csr_array) -> TextViews:
        return TextViews(self.reader.read(counts), self.views)

    def grown(self, new: Content, links: sparse.csr_array) -> Views:
        """The views of the fitted documents and then new ones; `links` are all those among them."""
        return Views(self.views.content.then(new), links, self.views)

    def _learned(
        self, rehearsals: Iterable[trials.Trial], terms: list[list[Term]], prior: Weights
    ) -> Weights:
        def table(views: Views, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
            value = partial(evidence, left=views, right=views, sources=sources, targets=targets)
            return np.column_stack([sum(map(value, group)) for group in terms])

        def seen_in(trial: trials.Trial) -> regression.Examples | None:
            views = Views(self.views.content, trial.visible, self.views)
            return regression.examples(trial, self.net.links, partial(table, views), rng)

        rng, start = np.random.default_rng(0), np.array([prior[group[0]] for group in terms])
        found = regression.coefficients(map(seen_in, rehearsals), start, _PULL)
        return {term: float(w) for group, w in zip(terms, found, strict=True) for term in group}

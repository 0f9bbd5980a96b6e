"""A fit's link scores, and its suggested links and words as tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import sparse
from scipy.special import expit

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import compact
from ppl_topics.errors import InputError, ModelError, require_choice, require_count
from ppl_topics.inference import probes
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.tracing import in_turn, one_blas_thread
from ppl_topics.kernels import threads
from ppl_topics.kernels.sparse_rows import largest, row_dots
from ppl_topics.models.links import LinkTerm
from ppl_topics.results import new_documents, transform
from ppl_topics.results.prediction.combined import Combined, Scorer, Shortlists
from ppl_topics.results.prediction.link_rates import as_fitted
from ppl_topics.results.prediction.topic_links import Search, TopicLink
from ppl_topics.results.prediction.views import Content, WordsFromLinks, unit_rows
from ppl_topics.results.state import FittedState

_WORDS = 5
_PAIRS_AT_ONCE = 1 << 10


def shared_topics(
    left: np.ndarray, right: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> pd.Series:
    """The topic that a pair shares most, and a second if it comes near that."""
    places = np.empty((len(sources), 2), np.int32)
    for start in range(0, len(sources), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        shared = left.take(sources[part], axis=0) * right.take(targets[part], axis=0)
        rows, first = np.arange(len(shared)), shared.argmax(axis=1)
        most, shared[rows, first] = shared[rows, first], 0
        second = shared.argmax(axis=1)
        places[part, 0] = np.where(most > 0, first, -1)
        places[part, 1] = np.where(shared[rows, second] > most / 3, second, -1)
    return _joined(pa.array([str(topic) for topic in range(left.shape[1])]), places)


def shared_words(
    left: sparse.csr_array,
    right: sparse.csr_array,
    sources: np.ndarray,
    targets: np.ndarray,
    vocabulary: pd.Index,
) -> pd.Series:
    """The shared words with the largest product of tf-idf weights."""
    return _joined(pa.array(vocabulary), row_dots(left, right, sources, targets, _WORDS)[1])


def _joined(names: pa.Array, places: np.ndarray) -> pd.Series:
    if isinstance(names, pa.ChunkedArray):
        names = names.combine_chunks()
    filled = places >= 0
    offsets = np.r_[0, filled.sum(axis=1).cumsum()]
    lists = pa.LargeListArray.from_arrays(offsets, names.take(places[filled]))
    return pc.binary_join(lists, pa.scalar(", ", names.type)).to_pandas()


@dataclass(frozen=True, eq=False)
class Predictors:
    net: DocumentNetwork
    theta: np.ndarray
    beta: np.ndarray

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy or a pickle leaves behind what can be learned again."""
        return type(self), (self.net, self.theta, self.beta)

    @cached_property
    def combined(self) -> Combined:
        return Combined(self.net, self.theta, self.beta)

    @cached_property
    def regression(self) -> TopicLink:
        return TopicLink.by_regression(self.theta, self.net.links)

    @cached_property
    def words(self) -> WordsFromLinks:
        return WordsFromLinks(self.net.counts, self.net.links, self.theta, self.beta)

    @cached_property
    def titles(self) -> pd.Series | None:
        return self.net.titles


def predictors_of(fit: FittedState) -> Predictors:
    return fit.memo(Predictors, lambda: Predictors(fit.net, fit.theta, fit.beta))


@dataclass(frozen=True)
class LinkQuery:
    """A search for links, with its sources' tf-idf and topic proportions to explain them by."""

    search: Search
    content: Content


@contextmanager
def predicting(fit: FittedState, using: str) -> Iterator[TopicLink | None]:
    """Sets up threads for predicting. Yields the link probability if `using` is "topics"."""
    require_choice("using", using, "combined", "topics")
    if using == "combined":
        with in_turn(), threads.borrowed_from_torch(), one_blas_thread():
            yield None
        return
    with fit.opened() as problem:
        if terms := _likelihoods(problem, fit.estimate.point):
            with as_fitted(fit):
                yield TopicLink.of_model(terms)
        elif observing := fit.memo(probes.link_readers, lambda: probes.link_readers(problem))[0]:
            yield TopicLink.of_site(
                observing, problem.replay(fit.estimate.point).sites, len(fit.net)
            )
        else:
            yield predictors_of(fit).regression


@torch.no_grad()
def _likelihoods(problem: Problem, point: Point) -> list[LinkTerm]:
    if not problem.structure.links:
        return []
    return [term for term in problem.replay(point).terms.values() if term.likelihood]


@contextmanager
def among_fitted(fit: FittedState, rows: np.ndarray, using: str) -> Iterator[LinkQuery]:
    """From these fitted documents to those that they do not link to yet."""
    size = len(fit.net)
    itself = sparse.csr_array(
        (np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (len(rows), size)
    )
    known = fit.net.links[rows] + itself
    with predicting(fit, using) as link:
        combined = predictors_of(fit).combined
        if link is None:
            block = combined.from_links.blocks(combined.views, rows)
            shortcut = Shortlists(combined.from_links, combined.views, rows)
            search = Search(block, len(rows), size, expit, known, shortcut=shortcut)
        else:
            block = link.blocks(link.fitted[rows])
            search = Search(block, len(rows), size, np.exp, known, threaded=False)
        yield LinkQuery(search, Content(combined.views.words[rows], fit.theta[rows]))


@contextmanager
def from_new(
    fit: FittedState, new: DocumentNetwork, using: str, links: Any, options: Mapping[str, Any]
) -> Iterator[LinkQuery]:
    """From new documents. `links` are those they are known to have, as in `transform`."""
    size = len(fit.net)
    graph = None if links is None else _grown_links(fit.net, new, links)
    known = _themselves(new, fit.net)
    known = known if graph is None else known + graph[size:, :size]
    if using == "topics":
        with transform.folded_in(fit, new, links, options) as folded:
            theta, terms = folded.theta, _likelihoods(folded.problem, folded.estimate.point)
    with predicting(fit, using) as link:
        left = predictors_of(fit).combined.unlinked(new.counts)
        if link is not None:
            if link.site:
                raise ModelError(
                    f"The site {link.site!r} gives no probability for a link from a new document; "
                    'use blocks.observed_links, or leave out using="topics".'
                )
            block = link.from_new(terms, theta)
            search = Search(block, len(new), size, np.exp, known, threaded=False)
            yield LinkQuery(search, Content(left.words, theta))
            return
        scorer = predictors_of(fit).combined.from_words
        block = scorer.blocks(left)
        if graph is not None:
            block = _helped_by_links(fit, block, left.content, graph)
        shortcut = Shortlists(scorer, left, slice(None)) if graph is None else None
        yield LinkQuery(
            Search(block, len(new), size, expit, known, shortcut=shortcut), left.content
        )


def _themselves(new: DocumentNetwork, fitted: DocumentNetwork) -> sparse.csr_array:
    """[new, fitted]: the new documents that are fitted ones, by both id and words."""
    twins = fitted.ids.get_indexer(new.ids)
    rows = np.flatnonzero(twins >= 0)
    rows = rows[(new.counts[rows] != fitted.counts[twins[rows]]).sum(axis=1) == 0]
    return sparse.csr_array((np.ones(len(rows)), (rows, twins[rows])), (len(new), len(fitted)))


def _grown_links(fitted: DocumentNetwork, new: DocumentNetwork, links: Any) -> sparse.csr_array:
    """The links among the fitted documents and then the new ones."""
    joined, halo = new_documents.joined(new, fitted, links)
    size = len(fitted) + len(new)
    places, added = np.r_[len(fitted) : size, halo], joined.links.tocoo()
    rows, columns = places[added.row], places[added.col]
    fresh = np.maximum(rows, columns) >= len(fitted)
    old = sparse.block_diag([fitted.links, sparse.csr_array((len(new), len(new)))], format="csr")
    entries = added.data[fresh], (rows[fresh], columns[fresh])
    return compact(old + sparse.csr_array(entries, (size, size)))


def _helped_by_links(fit: FittedState, by_words: Any, new: Content, graph: sparse.csr_array) -> Any:
    """New documents that have links are scored as fitted ones are."""
    combined, size = predictors_of(fit).combined, len(fit.net)
    views, rows = combined.grown(new, graph), np.arange(size, graph.shape[0])
    by_links = Scorer(combined.from_links.weights, views).blocks(views, rows)
    alone = views.alone[rows] > 0
    return lambda part: np.where(alone[part], by_words(part), by_links(part)[:, :size])


def suggest_links(
    fit: FittedState,
    new: Any,
    top: int,
    using: str,
    links: Any,
    sources: Any,
    explain: bool,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    require_count("top", top, 1)
    net, titles = fit.net, predictors_of(fit).titles
    if options and (unknown := options.keys() - fit.described.per_document.options):
        raise InputError(f"suggest_links has no option {min(unknown)!r}.")
    if new is None:
        if links is not None:
            raise InputError("links are those of new documents, but there are none.")
        rows = np.arange(len(net)) if sources is None else pd.unique(net.positions(sources))
        if not len(rows):
            raise InputError("sources names no document.")
        ids, own_titles = net.ids[rows], None if titles is None else titles.iloc[rows]
        opened = among_fitted(fit, rows, using)
    elif sources is not None:
        raise InputError("Give new documents or fitted sources, not both.")
    else:
        new = new_documents.as_network(new, net)
        ids, own_titles = new.ids, new.titles
        opened = from_new(fit, new, using, links, options)
    with opened as query:
        starts, ends, scores = query.search.best(top)
    table = {"source": ids.take(starts), "target": net.ids.take(ends), "score": scores}
    for name, column, places in ("source_title", own_titles, starts), ("title", titles, ends):
        if column is not None:
            table[name] = column.array.take(places)
    if explain:
        content, fitted = query.content, predictors_of(fit).combined.views.words
        table["topics"] = shared_topics(content.topics, fit.theta, starts, ends)
        table["words"] = shared_words(content.words, fitted, starts, ends, net.vocabulary)
    return pd.DataFrame(table, copy=False)


def score_links(fit: FittedState, sources: Any, targets: Any, using: str) -> np.ndarray:
    starts, ends = fit.net.positions(sources), fit.net.positions(targets)
    if len(starts) != len(ends) and 1 not in (len(starts), len(ends)):
        raise InputError(f"There are {len(starts):,} sources for {len(ends):,} targets.")
    starts, ends = (rows.copy() for rows in np.broadcast_arrays(starts, ends))
    with predicting(fit, using) as link:
        if link is not None:
            return np.exp(link.pairs(link.fitted, starts, ends))
        combined = predictors_of(fit).combined
        return expit(combined.from_links.pairs(combined.views, starts, ends))


def suggest_words(fit: FittedState, linked_ids: Any, top: int, using: str) -> pd.DataFrame:
    require_count("top", top, 1)
    rows = np.unique(fit.net.positions(linked_ids))
    if not len(rows):
        raise InputError("suggest_words needs the id of at least one linked document.")
    linked = sparse.csr_array((np.ones(len(rows)), rows, [0, len(rows)]), (1, len(fit.net)))
    with predicting(fit, using) as link:
        chances = word_probabilities(fit, link, linked)
    values, places = largest(chances, min(top, chances.shape[1]))
    return pd.DataFrame({"word": fit.net.vocabulary.take(places[0]), "score": values[0]})


def word_probabilities(
    fit: FittedState, link: TopicLink | None, linked: sparse.csr_array
) -> np.ndarray:
    """[rows, words] for documents with these [rows, fitted documents] links."""
    if link is None:
        return predictors_of(fit).words.probabilities(unit_rows(linked.astype(float), power=1))
    return link.topics_given(linked, fit.theta) @ fit.beta

"""A fit's link scores, from new or fitted documents to every fitted one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit

from ppl_topics._util.checks import require_choice
from ppl_topics.errors import ModelError
from ppl_topics.fitted import folding, new_documents
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import probes
from ppl_topics.inference.isolation import in_turn, one_blas_thread
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.kernels import threads
from ppl_topics.models.link_term import LinkTerm
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.matrices import compact
from ppl_topics.prediction.content import Content
from ppl_topics.prediction.evidence import Scorer
from ppl_topics.prediction.predictors import predictors_of
from ppl_topics.prediction.search import Search
from ppl_topics.prediction.shortlists import Shortlists
from ppl_topics.prediction.topic_links import TopicLink


@dataclass(frozen=True)
class Asking:
    """A search, with what its sources say: their tf-idf and topic proportions."""

    search: Search
    content: Content


@contextmanager
def predicting(fit: FittedState, using: str) -> Iterator[TopicLink | None]:
    """The place to predict in, with the link probability if `using` is "topics"."""
    require_choice("using", using, "combined", "topics")
    if using == "combined":
        with in_turn(), threads.borrowed_from_torch(), one_blas_thread():
            yield None
        return
    with fit.opened() as problem:
        if terms := _likelihoods(problem, fit.estimate.point):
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
def among_fitted(fit: FittedState, rows: np.ndarray, using: str) -> Iterator[Asking]:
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
        yield Asking(search, Content(combined.views.words[rows], fit.theta[rows]))


@contextmanager
def from_new(
    fit: FittedState, new: DocumentNetwork, using: str, links: Any, options: Mapping[str, Any]
) -> Iterator[Asking]:
    """From new documents. `links` are those they are known to have, as in `transform`."""
    size = len(fit.net)
    graph = None if links is None else _grown_links(fit.net, new, links)
    known = _themselves(new, fit.net)
    known = known if graph is None else known + graph[size:, :size]
    if using == "topics":
        with folding.folded_in(fit, new, links, options) as folded:
            theta, terms = folded.theta, _likelihoods(folded.problem, folded.estimate.point)
    with predicting(fit, using) as link:
        left = predictors_of(fit).combined.unlinked(new.counts)
        if link is not None:
            if link.site:
                raise ModelError(
                    f"The site {link.site!r} gives no probability for a link from a new document; "
                    'use blocks.observed_links, or leave out using="topics".'
                )
            sources = [term.source[: len(new)] for term in terms] or [torch.from_numpy(theta)]
            block = link.blocks(torch.cat(sources, -1))
            search = Search(block, len(new), size, np.exp, known, threaded=False)
            yield Asking(search, Content(left.words, theta))
            return
        scorer = predictors_of(fit).combined.from_words
        block = scorer.blocks(left)
        if graph is not None:
            block = _helped_by_links(fit, block, left.content, graph)
        shortcut = Shortlists(scorer, left, slice(None)) if graph is None else None
        yield Asking(Search(block, len(new), size, expit, known, shortcut=shortcut), left.content)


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

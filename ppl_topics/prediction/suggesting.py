"""Suggested links and words, as tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError
from ppl_topics.fitted import new_documents
from ppl_topics.fitted.state import FittedState
from ppl_topics.kernels.sparse_rows import largest
from ppl_topics.prediction import reasons, searching
from ppl_topics.prediction.content import unit_rows
from ppl_topics.prediction.predictors import predictors_of
from ppl_topics.prediction.topic_links import TopicLink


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
        asked = searching.among_fitted(fit, rows, using)
    elif sources is not None:
        raise InputError("Give new documents or fitted sources, not both.")
    else:
        new = new_documents.as_network(new, net)
        ids, own_titles = new.ids, new.titles
        asked = searching.from_new(fit, new, using, links, options)
    with asked as asking:
        starts, ends, scores = asking.search.best(top)
    table = {"source": ids.take(starts), "target": net.ids.take(ends), "score": scores}
    for name, column, places in ("source_title", own_titles, starts), ("title", titles, ends):
        if column is not None:
            table[name] = column.array.take(places)
    if explain:
        said, fitted = asking.content, predictors_of(fit).combined.views.words
        table["topics"] = reasons.shared_topics(said.topics, fit.theta, starts, ends)
        table["words"] = reasons.shared_words(said.words, fitted, starts, ends, net.vocabulary)
    return pd.DataFrame(table, copy=False)


def score_links(fit: FittedState, sources: Any, targets: Any, using: str) -> np.ndarray:
    starts, ends = fit.net.positions(sources), fit.net.positions(targets)
    if len(starts) != len(ends) and 1 not in (len(starts), len(ends)):
        raise InputError(f"There are {len(starts):,} sources for {len(ends):,} targets.")
    starts, ends = (rows.copy() for rows in np.broadcast_arrays(starts, ends))
    with searching.predicting(fit, using) as link:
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
    with searching.predicting(fit, using) as link:
        chances = word_probabilities(fit, link, linked)
    values, places = largest(chances, min(top, chances.shape[1]))
    return pd.DataFrame({"word": fit.net.vocabulary.take(places[0]), "score": values[0]})


def word_probabilities(
    fit: FittedState, link: TopicLink | None, linked: sparse.csr_array
) -> np.ndarray:
    """[rows, words] for documents with these [rows, fitted documents] links."""
    if link is None:
        return predictors_of(fit).words.probabilities(unit_rows(linked.astype(float), power=1))
    return link.topics_given(linked, fit.theta.mean(axis=0)) @ fit.beta

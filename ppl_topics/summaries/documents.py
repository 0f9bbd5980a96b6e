"""The documents that stand for each topic, and what is known about them."""

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network import DocumentNetwork
from ppl_topics.network.matrices import entry_rows
from ppl_topics.summaries.summary import Summary
from ppl_topics.tables.ids import as_text

# A rarer word could be somebody's name or address, and says little about a document's subject.
_LEAST_DOCUMENTS_OF_A_KEYWORD = 3


def typical(fit: Summary, n: int) -> list[np.ndarray]:
    """Of the rows that each topic leads, those with the most of it times likeness to its words.

    Shares alone would put first any odd little group that links only to itself.
    """
    roots, found = fit.net.counts.sqrt(), []
    lengths = np.sqrt(fit.net.counts.sum(axis=1) + 1)
    overall = np.maximum(fit.shares @ fit.beta, 1e-300)
    for topic, rows in enumerate(fit.members):
        likeness = roots[rows] @ (fit.beta[topic] ** 1.5 / overall) / lengths[rows]
        scores = fit.theta[rows, topic] * likeness
        found.append(rows[np.argsort(-scores, kind="stable")[: min(n, np.count_nonzero(scores))]])
    return found


def cited_here(fit: Summary) -> np.ndarray | None:
    """How many documents of the collection cite each one."""
    return None if fit.citations is None else fit.citations.sum(axis=0).astype(np.int64)


def cited_anywhere(net: DocumentNetwork) -> np.ndarray | None:
    """The database's own counts, with NaN where it has none."""
    counts = net.column("citation_count")
    if counts is None:
        return None
    values = counts.to_numpy(float, na_value=np.nan)
    values = np.where((values >= 0) & (values < 2**31), values.round(), np.nan)
    return None if np.isnan(values).all() else values


def citation_counts(fit: Summary) -> np.ndarray | None:
    """The database's counts, and the collection's for a document that it has none for."""
    anywhere, here = cited_anywhere(fit.net), cited_here(fit)
    if anywhere is None:
        return here
    return np.where(np.isnan(anywhere), 0 if here is None else here, anywhere).astype(np.int64)


def most_cited(fit: Summary, n: int) -> list[np.ndarray]:
    """Of the rows that each topic leads, the most cited. One that nobody cites is not listed."""
    counts, here = citation_counts(fit), cited_here(fit)
    if counts is None:
        return [rows[:0] for rows in fit.members]
    ties = counts if here is None else here
    cited = (rows[counts[rows] > 0] for rows in fit.members)
    return [rows[np.lexsort((-ties[rows], -counts[rows]))[:n]] for rows in cited]


def dois(net: DocumentNetwork) -> pd.Series | None:
    """Blank where there is none, and in the id's own case where that is the DOI."""
    found = net.column("doi")
    return None if found is None else found.fillna("").mask(found == net.ids.str.lower(), net.ids)


def sources(net: DocumentNetwork) -> tuple[np.ndarray, pd.Index] | None:
    """Each document's journal or conference, or -1, and their names. Case makes no difference."""
    venues = net.column("venue")
    if venues is None:
        return None
    spelled, spellings = pd.factorize(as_text(venues))
    keys = [" ".join(name.casefold().replace("&", " and ").split()) for name in spellings]
    merged = pd.factorize(pd.Series(keys, dtype=object).replace("", None))[0]
    uses = np.bincount(spelled)
    order = np.lexsort((-uses, spellings.str.isupper(), merged))
    order = order[merged[order] >= 0]
    shown = order[np.diff(merged[order], prepend=-1) > 0]
    return (merged[spelled], spellings[shown]) if len(shown) else None


def leading(theta: np.ndarray, n: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Each document's `n` largest topics, largest first, and their shares."""
    rest, rows = theta.copy(), np.arange(len(theta))
    topics = np.empty((len(theta), min(n, theta.shape[1])), int)
    for column in topics.T:
        column[:] = rest.argmax(axis=1)
        rest[rows, column] = -1
    return topics, np.take_along_axis(theta, topics, axis=1)


def titles(fit: Summary, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These documents' titles, and a mask of those for which key words stand in."""
    known = fit.net.titles
    found = np.array([""] * len(rows) if known is None else known.iloc[rows], object)
    missing = found == ""
    found[missing] = _keywords(fit, rows[missing])
    return found, missing


def _keywords(fit: Summary, rows: np.ndarray, n: int = 5) -> list[str]:
    """Each document's highest words by tf-idf."""
    if not len(rows):
        return []
    net = fit.net
    frequency = np.bincount(net.counts.indices, minlength=len(net.vocabulary))
    rarity = np.log1p(len(net) / np.maximum(frequency, 1))
    rarity[frequency < _LEAST_DOCUMENTS_OF_A_KEYWORD] = 0
    counts = sparse.csr_array(net.counts[rows])
    scores, owners = counts.data * rarity[counts.indices], entry_rows(counts)
    starts = counts.indptr[:-1][np.diff(counts.indptr) > 0]
    chosen, best = np.full((len(rows), n), -1), np.zeros(len(rows))
    for column in chosen.T:
        best[owners[starts]] = np.maximum.reduceat(scores, starts)
        entries = np.flatnonzero((scores == best[owners]) & (scores > 0))
        entries = entries[np.diff(owners[entries], prepend=-1) > 0]
        column[owners[entries]], scores[entries] = counts.indices[entries], 0
    words = net.vocabulary.tolist()
    return [", ".join([words[word] for word in row if word >= 0]) for row in chosen.tolist()]

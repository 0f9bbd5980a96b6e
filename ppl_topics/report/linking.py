"""What the links mean, how they run between topics, and where they go against the text."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.matrices import entry_rows
from ppl_topics.report.summary import Summary

_TEXT_STEPS = 30
_CANDIDATES = 500  # documents whose words are shared out among the topics, for disagreements
_LEAST_GAP = 0.25  # by which each side must favour its topic more than the other side does
_WORDS_WORTH_HALF, _LINKS_WORTH_HALF = 15, 5
_LINKS_LOOKED_AT = 200
_BUILT = {
    "coupling": ("coupling", "they cite the same works"),
    "co-citation": ("co-citation", "another document cites both"),
    "authors": ("shared-author", "they share an author"),
    "words": ("shared-word", "they use many of the same words"),
}


class Network(NamedTuple):
    name: str  # its key in `net.link_sets`
    label: str  # stands before "links", as in "9 citation links"
    meaning: str  # ends the sentence "A link joins two documents when"
    links: Links


def networks(net: DocumentNetwork) -> list[Network]:
    """Each set of links that has any, described for a reader."""
    found: list[Network] = []
    for name, links in net.link_sets.items():
        if links.count:
            label, meaning = _BUILT.get(name) or _described(net, name, links)
            is_users = name not in ("links", "citations", *_BUILT)
            is_taken = any(label == each.label for each in found)
            found.append(Network(name, name if is_users or is_taken else label, meaning, links))
    return found


def _described(net: DocumentNetwork, name: str, links: Links) -> tuple[str, str]:
    """A network whose name says nothing is known by what its ends have in common."""
    step = links.matrix.nnz // _LINKS_LOOKED_AT + 1
    one, other = links.sources[::step], links.matrix.indices[::step]
    if net.references is not None and (cites := net.citations) is not None:
        if (cites[one, other] + cites[other, one]).all():
            if is_bibliography(net):
                return "citation", "one cites the other"
            return "direct", "one refers to the other"
    elif links.as_listed() is None and (authors := net.authors):
        members = sparse.csr_array(authors.members)
        if (members[one] * members[other]).sum(axis=1).all():
            return _BUILT["authors"]
    given = "the list of links" if name == "links" else f"the list of links named {name!r}"
    return "listed", f"{given} that came with them pairs them"


def is_bibliography(net: DocumentNetwork) -> bool:
    """Whether the directions are known to be citations, and not hyperlinks or replies."""
    return net.references is not None and "references" in net.columns


def between(links: sparse.csr_array, labels: np.ndarray, topics: int) -> np.ndarray:
    """How many entries run from each topic's documents (rows) to each topic's (columns)."""
    size = topics + 1  # the last is for documents of no topic
    cells = labels[entry_rows(links)] * size + labels[links.indices]
    return np.bincount(cells, minlength=size * size).reshape(size, size)[:topics, :topics]


def link_counts(fit: Summary, network: str | None = None) -> np.ndarray:
    """[topics, topics], symmetric: the links that join two topics, whatever their weight.

    Those of the named network, or else of all added up, as in every other total of links.
    """
    total = np.zeros((fit.topics, fit.topics), np.int64)
    for name, links in fit.net.link_sets.items():
        if network in (None, name):
            counts = between(links.matrix, fit.main, fit.topics)
            total += counts + counts.T if links.directed else counts
    np.fill_diagonal(total, total.diagonal() // 2)
    return total


def expected_counts(counts: np.ndarray) -> np.ndarray:
    """The `link_counts` of documents that had as many links, but to others taken at random."""
    ends = counts.sum(axis=1) + counts.diagonal()
    return np.outer(ends, ends) / max(ends.sum(), 1) / (1 + np.eye(len(ends)))


def row_shares(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def topics_by_words(fit: Summary) -> np.ndarray:
    """The topic that best suits each document's words, whatever its links; `topics` without words.

    Half of the words are taken to be general ones, so that no single word rules a topic out. What
    a document itself added to its leading topic is taken off, or a small topic would keep its own.
    """
    counts, overall = fit.net.counts, fit.shares @ fit.beta + 1e-300
    scores = counts @ np.log(fit.beta + overall).T
    rows, main = entry_rows(counts), np.minimum(fit.main, fit.topics - 1)
    each, sizes = np.arange(len(main)), counts.sum(axis=1) @ fit.theta
    added = counts.data * (fit.theta[each, main] / np.maximum(sizes[main], 1e-300))[rows]
    others = (fit.beta[main[rows], counts.indices] - added).clip(min=0) + overall[counts.indices]
    scores[each, main] = np.bincount(rows, counts.data * np.log(others), len(main))
    return np.where(np.diff(counts.indptr) > 0, scores.argmax(axis=1), fit.topics)


def agreement(fit: Summary, by_words: np.ndarray) -> tuple[float, float]:
    """The share of links whose ends have the same topic by their words, and that of chance."""
    counts = between(fit.links, by_words, fit.topics)
    total = max(counts.sum(), 1)
    return counts.trace() / total, np.square(counts.sum(axis=1) / total).sum()


def text_shares(fit: Summary, rows: np.ndarray) -> np.ndarray:
    """These documents' topic shares from their words alone, with no prior and no links."""
    counts, theta = sparse.csr_array(fit.net.counts[rows]), np.ones((len(rows), fit.topics))
    for shares, start, end in zip(theta, counts.indptr, counts.indptr[1:], strict=False):
        beta, uses = fit.beta[:, counts.indices[start:end]] + 1e-30, counts.data[start:end]
        for _ in range(_TEXT_STEPS if len(uses) else 0):
            shares *= beta @ (uses / (shares @ beta))
    return row_shares(theta)


def disagreements(fit: Summary, n: int = 20, by_words: np.ndarray | None = None) -> pd.DataFrame:
    """The documents whose words most clearly favour one topic, and their neighbours another.

    `links` counts the neighbours, and `link_share` is the share of them that `link_topic` leads,
    so a reader can count them again. The rank is by the two gaps' product, discounted for few
    words or few links. `by_words` is `topics_by_words(fit)`, if that is at hand.
    """
    by_words = topics_by_words(fit) if by_words is None else by_words
    neighbours = np.ones(fit.links.nnz), (entry_rows(fit.links), fit.main[fit.links.indices])
    tally = sparse.csr_array(neighbours, (len(fit.net), fit.topics + 1))
    around = row_shares(tally.toarray())[:, : fit.topics]
    degree, length = np.diff(fit.links.indptr), fit.net.counts.sum(axis=1)
    weight = degree / (degree + _LINKS_WORTH_HALF) * length / (length + _WORDS_WORTH_HALF)
    own = np.take_along_axis(around, np.minimum(by_words, fit.topics - 1)[:, None], axis=1)[:, 0]
    promise = (around.max(axis=1) - own) * weight
    rows = np.argsort(-promise, kind="stable")[: min(max(_CANDIDATES, n), (promise > 0).sum())]
    text, around, each = text_shares(fit, rows), around[rows], np.arange(len(rows))
    by_text, by_links = text.argmax(axis=1), around.argmax(axis=1)
    gaps = np.array([(text - around)[each, by_text], (around - text)[each, by_links]])
    found = np.flatnonzero(((gaps >= _LEAST_GAP) & np.isin([by_text, by_links], fit.shown)).all(0))
    found = found[np.argsort(-(gaps.prod(axis=0) * weight[rows])[found], kind="stable")[:n]]
    columns = {
        "text_topic": by_text[found],
        "text_share": text[found, by_text[found]],
        "link_topic": by_links[found],
        "link_share": around[found, by_links[found]],
        "links": degree[rows[found]],
    }
    return pd.DataFrame(columns, index=fit.net.ids[rows[found]])

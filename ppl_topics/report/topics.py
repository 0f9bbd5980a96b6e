"""What each topic is about."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.network.matrices import entry_rows
from ppl_topics.result import Fit

_RELEVANCE_OF_DISTINCTIVE_WORDS = 0.25
# A rarer word could be somebody's name or address, and says little about a document's subject.
_LEAST_DOCUMENTS_OF_A_KEYWORD = 3


class Words(NamedTuple):
    words: np.ndarray  # [topics, n]
    values: np.ndarray


def names(fit: Fit, n: int = 3) -> list[str]:
    """A few words for each topic that are both frequent and its own."""
    rows = fit.top_words(3 * n).to_numpy()
    return [", ".join(_without_endings(row)[:n]) for row in rows]


def _without_endings(words: np.ndarray) -> list[str]:
    """Only the first of "mesh" and "meshes"."""
    kept: list[str] = []
    for word in words:
        pairs = (sorted([word, other], key=len) for other in kept)
        if not any(len(a) > 3 and b.startswith(a) and b[len(a) :].isalpha() for a, b in pairs):
            kept.append(word)
    return kept


def probable_words(fit: Fit, n: int) -> Words:
    """The values are p(word | topic)."""
    words = fit.top_words(n).to_numpy()
    return Words(words, np.take_along_axis(fit.beta, _columns(fit, words), axis=1))


def distinctive_words(fit: Fit, n: int) -> Words:
    """The values are p(topic | word): the share of a word's uses that fall in the topic."""
    words = fit.top_words(n, relevance=_RELEVANCE_OF_DISTINCTIVE_WORDS).to_numpy()
    columns, sizes = _columns(fit, words), fit.net.counts.sum(axis=1) @ fit.theta
    uses = sizes[:, None] * np.take_along_axis(fit.beta, columns, axis=1)
    return Words(words, uses / (sizes @ fit.beta)[columns])


def _columns(fit: Fit, words: np.ndarray) -> np.ndarray:
    return fit.net.vocabulary.get_indexer(words.ravel()).reshape(words.shape)


def typical_documents(fit: Fit, n: int) -> np.ndarray:
    """[topics, n]: the rows with the highest share of a topic times likeness to its own words.

    Shares alone would put first any odd little group that links only to itself.
    """
    counts = fit.net.counts
    uses = fit.theta.mean(axis=0)[:, None] * fit.beta
    telling = np.sqrt(fit.beta) * uses / np.maximum(uses.sum(axis=0), 1e-300)
    likeness = counts.sqrt() @ telling.T / np.sqrt(counts.sum(axis=1) + 1)[:, None]
    return np.array([np.argsort(-row, kind="stable")[:n] for row in (fit.theta * likeness).T])


def leading(theta: np.ndarray, n: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Each document's `n` largest topics, largest first, and their shares."""
    rest, rows = theta.copy(), np.arange(len(theta))
    topics = np.empty((len(theta), min(n, theta.shape[1])), int)
    for column in topics.T:
        column[:] = rest.argmax(axis=1)
        rest[rows, column] = -1
    return topics, np.take_along_axis(theta, topics, axis=1)


def titles(fit: Fit, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These documents' titles, and a mask of those for which key words stand in."""
    known = fit.net.titles
    found = np.array([""] * len(rows) if known is None else known.iloc[rows], object)
    missing = found == ""
    found[missing] = _keywords(fit, rows[missing])
    return found, missing


def _keywords(fit: Fit, rows: np.ndarray, n: int = 5) -> list[str]:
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

"""The words and the links, against what chance would give.

These read the data and no fit, since a fit finds topics in noise too.
"""

import numpy as np
from scipy import sparse

from ppl_topics.metrics import shared_documents
from ppl_topics.network.matrices import entry_rows

_COMMON_WORDS, _WORDS_SHUFFLED, _SHUFFLES = 300, 200_000, 3
_LINKS_COMPARED = 2000


def link_likeness(counts: sparse.csr_array, links: sparse.csr_array) -> tuple[float, float]:
    """How often a link's ends are more alike, by tf-idf, than the ends of two different links.

    Chance gives 0.5. The second number is the standard error.
    """
    rng = np.random.default_rng(0)
    entries = rng.choice(links.nnz, _LINKS_COMPARED)
    ends = np.searchsorted(links.indptr, entries, "right") - 1, links.indices[entries]
    found_in = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = np.log((counts.shape[0] + 1) / (found_in + 0.5))
    one, other = (sparse.csr_array(counts[rows] * rarity) for rows in ends)
    lengths = [np.sqrt((each * each).sum(axis=1)) + 1e-300 for each in (one, other)]
    moved = rng.permutation(len(entries))
    linked = (one * other).sum(axis=1) / lengths[0] / lengths[1]
    strangers = (one * other[moved]).sum(axis=1) / lengths[0] / lengths[1][moved]
    strangers = np.sort(strangers[ends[0] != ends[1][moved]])
    ranks = np.searchsorted(strangers, linked) + np.searchsorted(strangers, linked, "right")
    error = np.sqrt((2 / links.nnz + 2 / _LINKS_COMPARED) / 12)
    return float(ranks.mean() / max(2 * len(strangers), 1)), float(error)


def word_lift(counts: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """For each row of words, how many times more often than by chance two share a document.

    It is a geometric mean. Unlike NPMI, it is smoothed: rare words that never meet say little.
    """
    pairs, lifts = np.triu_indices(columns.shape[1], 1), []
    for both in shared_documents(counts, columns):
        expected = np.outer(both.diagonal(), both.diagonal()) / counts.shape[0]
        logs = np.log((both + 0.5) / (expected + 0.5))[pairs]
        lifts.append(np.exp(logs.sum() / max(len(logs), 1)))
    return np.array(lifts)


def word_pattern(counts: sparse.csr_array) -> float:
    """How much stronger the common words' co-occurrence is than after shuffling them.

    This is Horn's parallel analysis: chance gives 1.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(counts.shape[0])
    if (words := counts.data.sum(dtype=float)) > _WORDS_SHUFFLED:
        kept = max(int(len(rows) * _WORDS_SHUFFLED / words), min(len(rows), _COMMON_WORDS))
        rows = np.sort(rng.choice(rows, kept, replace=False))
    counts = sparse.csr_array(counts[rows])
    found_in = np.bincount(counts.indices, minlength=counts.shape[1])
    counts = sparse.csr_array(counts[:, np.argsort(-found_in, kind="stable")[:_COMMON_WORDS]])
    scale = min(1.0, 10 * _WORDS_SHUFFLED / max(counts.data.sum(dtype=float), 1))
    repeats = np.ceil(counts.data * scale).astype(np.int64)
    documents, tokens = np.repeat(entry_rows(counts), repeats), np.repeat(counts.indices, repeats)
    shuffled = (rng.permutation(tokens) for _ in range(_SHUFFLES))
    chance = np.mean([_leading_eigenvalue(documents, each) for each in shuffled])
    return _leading_eigenvalue(documents, tokens) / chance if chance > 0 else 1.0


def _leading_eigenvalue(documents: np.ndarray, tokens: np.ndarray) -> float:
    """Of the Pearson residuals of how often two different words share a document."""
    if not len(tokens):
        return 0.0
    counts = sparse.csr_array((np.ones(len(tokens)), (documents, tokens)))
    lengths, frequency = counts.sum(axis=1), counts.sum(axis=0) / len(tokens)
    weights = 1 / np.maximum(lengths, 1)
    pairs = (counts.T @ (counts * weights[:, None])).toarray()
    expected = np.outer(frequency, frequency) * (weights @ (lengths * (lengths - 1)))
    residuals = (pairs - expected) / np.sqrt(expected + 1e-12)
    np.fill_diagonal(residuals, 0)
    return float(np.abs(np.linalg.eigvalsh(residuals)).max())

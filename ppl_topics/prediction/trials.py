"""Rehearsals on the training links: hide some, and look at the rest without them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.network.matrices import compact, entry_rows, kept_entries

_FOLDS = 10
_ENOUGH_LINKS = 5_000
_MOST_LINKS = 20_000
_STORED_LINKS_TO_REHEARSE = 2_000_000  # each fold works through the whole network


@dataclass(frozen=True)
class Trial:
    visible: sparse.csr_array  # the links that the evidence may use
    sources: np.ndarray  # the ends of hidden links
    targets: np.ndarray
    askers: np.ndarray  # the documents that a hidden link could have come from
    candidates: np.ndarray  # and those that it could have gone to
    hidden: int  # how many links there are from the one to the other; `sources` may be a sample


def hiding_documents(links: sparse.csr_array) -> Iterator[Trial]:
    """Some documents play new ones: every link of theirs is hidden, either way."""
    rng, size = np.random.default_rng(0), links.shape[0]
    sources, targets = entry_rows(links), links.indices
    folds = rng.permutation(size) % _FOLDS
    for fold in range(_folds_needed(links)):
        new = folds == fold
        asked = new[sources] & ~new[targets]
        visible = ~new[sources] & ~new[targets]
        yield _trial(links, visible, asked, np.flatnonzero(new), np.flatnonzero(~new), rng)


def hiding_links(links: sparse.csr_array, directed: bool) -> Iterator[Trial]:
    rng, everyone = np.random.default_rng(0), np.arange(links.shape[0])
    folds = links.astype(np.int8)
    folds.data = rng.permutation(links.nnz).astype(np.int64) % _FOLDS + 1
    if not directed:
        folds = sparse.triu(folds, format="csr")
        folds = folds + folds.T
        folds.sort_indices()
    for fold in range(_folds_needed(links, 1 if directed else 2)):
        hidden = folds.data == fold + 1
        yield _trial(links, ~hidden, hidden, everyone, everyone, rng)


def whole(links: sparse.csr_array) -> Trial:
    """Every link is to be predicted, and none is evidence."""
    everyone, every_link = np.arange(links.shape[0]), np.ones(links.nnz, bool)
    return _trial(links, ~every_link, every_link, everyone, everyone, np.random.default_rng(0))


def _folds_needed(links: sparse.csr_array, copies: int = 1) -> int:
    if not links.nnz:
        return 0
    wanted = -(-_ENOUGH_LINKS * copies * _FOLDS // links.nnz)
    affordable = _STORED_LINKS_TO_REHEARSE // (links.nnz + 20 * links.shape[0])
    return int(np.clip(min(wanted, affordable), 1, _FOLDS // 2))


def _trial(
    links: sparse.csr_array,
    visible: np.ndarray,
    asked: np.ndarray,
    askers: np.ndarray,
    candidates: np.ndarray,
    rng: np.random.Generator,
) -> Trial:
    entries = np.flatnonzero(asked)
    chosen = np.sort(rng.choice(entries, min(len(entries), _MOST_LINKS), replace=False))
    ends = entry_rows(links)[chosen], links.indices[chosen]
    return Trial(compact(kept_entries(links, visible)), *ends, askers, candidates, len(entries))

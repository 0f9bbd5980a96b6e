"""Holding out documents or links, so that nothing of them is left in the training part."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics._util.checks import require_count, require_share
from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork, Links
from ppl_topics.network.matrices import compact, entry_rows, kept_entries


@dataclass(frozen=True, eq=False)
class Split:
    """Fit on `train`. `test` holds the unseen documents, without links; None if links were split.

    `hidden` is [sources, training documents]: the links to predict.
    """

    train: DocumentNetwork
    test: DocumentNetwork | None
    hidden: sparse.csr_array

    @property
    def links(self) -> pd.DataFrame:
        """The links to predict: source, target and weight. An undirected one is listed once."""
        entries = self.hidden.tocoo()
        if self.test is None and not self.train.directed:
            entries = sparse.triu(entries)
        sources = (self.train if self.test is None else self.test).ids
        ends = {"source": sources[entries.row], "target": self.train.ids[entries.col]}
        return pd.DataFrame({**ends, "weight": entries.data})


def split_documents(net: DocumentNetwork, share: float = 0.2, seed: int = 0) -> Split:
    """Hold out a share of the documents, with their links and the words that only they use."""
    order = np.random.default_rng(seed).permutation(len(net))
    return _without_documents(net, order[: _how_many(share, len(net), "documents")])


def folds(net: DocumentNetwork, k: int = 5, seed: int = 0) -> Iterator[Split]:
    """`k` splits by document, which between them hold out each document once."""
    require_count("k", k, 2)
    if k > len(net):
        raise InputError(f"There are more folds ({k}) than documents ({len(net)}).")
    order = np.random.default_rng(seed).permutation(len(net))
    return (_without_documents(net, part) for part in np.array_split(order, k))


def split_links(net: DocumentNetwork, share: float = 0.15, seed: int = 0) -> Split:
    """Hide a share of the linked pairs: in both directions, and in every network."""
    pairs = np.unique(_pair_numbers(net.links))
    size = _how_many(share, len(pairs), "links")
    hidden = np.random.default_rng(seed).choice(pairs, size, replace=False)
    sets = {
        name: _keeping(links, ~np.isin(_pair_numbers(links.matrix), hidden))
        for name, links in net.link_sets.items()
    }
    # Lists of references are left behind: links could be built from them again.
    parts = net.counts, sets, net.ids, net.vocabulary, net.metadata, net.tokeniser, net.columns
    train = DocumentNetwork(*parts, embeddings=net.embeddings)
    held = _keeping(Links(net.links), np.isin(_pair_numbers(net.links), hidden))
    return Split(train, None, held.matrix)


def _how_many(share: float, size: int, things: str) -> int:
    require_share(f"The share of {things} to hold out", share)
    if size < 2:
        raise InputError(f"There are too few {things} to split: {size}.")
    return int(np.clip(round(share * size), 1, size - 1))


def _without_documents(net: DocumentNetwork, rows: np.ndarray) -> Split:
    held = np.isin(np.arange(len(net)), rows)
    train = net.subset(~held)
    vocabulary = _own_vocabulary(train)
    test = net.subset(held).with_links(None).with_vocabulary(vocabulary)
    return Split(train.with_vocabulary(vocabulary), test, compact(net.links[held][:, ~held]))


def _own_vocabulary(train: DocumentNetwork) -> pd.Index:
    """The words that these documents use, within the tokeniser's `min_df` and `max_df`."""
    options = train.tokeniser.options if train.tokeniser else {}
    limits = options.get("min_df", 1), options.get("max_df", 1.0)
    least, most = (x * len(train) if isinstance(x, float) else x for x in limits)
    holding = np.bincount(train.counts.indices, minlength=len(train.vocabulary))
    return train.vocabulary[(holding > 0) & (holding >= least) & (holding <= most)]


def _pair_numbers(matrix: sparse.csr_array) -> np.ndarray:
    """A number for each stored entry, which its mirror image shares."""
    ends = entry_rows(matrix), matrix.indices
    return np.minimum(*ends).astype(np.int64) * matrix.shape[0] + np.maximum(*ends)


def _keeping(links: Links, kept: np.ndarray) -> Links:
    attributes = {name: column[kept] for name, column in links.attributes.items()}
    return Links(compact(kept_entries(links.matrix, kept)), links.directed, attributes)

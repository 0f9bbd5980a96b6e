"""Further vocabularies: the same documents, as counts of their keywords or of what they cite."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError
from ppl_topics.models import priors, tensors
from ppl_topics.models.covariates import covariate
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.groups import membership
from ppl_topics.network.matrices import compact
from ppl_topics.network.names import name_key, split_names


def terms(net: DocumentNetwork, column: str, *, min_df: int = 2) -> DocumentNetwork:
    """The items that a column lists, such as keywords or references, as a network's words.

    An item must be in `min_df` of the fitted documents. A blank cell has none.
    """
    require_count("min_df", min_df, 1)
    known = priors.default(f"terms:{column}:{min_df}", _frequent, net, column, min_df)

    def make() -> DocumentNetwork:
        members, names = _listed(net, column)
        columns = pd.Index([*map(name_key, known)]).get_indexer([*map(name_key, names)])
        return _with_words(net, members, columns, known)

    return tensors.cached_for(net, ("terms", column), known, make)


def link_targets(net: DocumentNetwork) -> DocumentNetwork:
    """The fitted documents that each document links to, as a network's words."""
    known = priors.default("link_targets", lambda net: net.ids.tolist(), net)

    def make() -> DocumentNetwork:
        return _with_words(net, net.links, pd.Index(known).get_indexer(net.ids), known)

    return tensors.cached_for(net, "link_targets", known, make)


def _listed(net: DocumentNetwork, column: str) -> tuple[sparse.csr_array, pd.Index]:
    return membership(split_names(covariate(net, column, complete=False).tolist()))


def _frequent(net: DocumentNetwork, column: str, min_df: int) -> list[str]:
    members, names = _listed(net, column)
    if not (frequent := members.sum(axis=0) >= min_df).any():
        raise InputError(f"No item of {column!r} is in {min_df} or more documents.")
    return sorted(names[frequent])


def _with_words(
    net: DocumentNetwork, matrix: sparse.csr_array, columns: np.ndarray, known: list[Any]
) -> DocumentNetwork:
    """`columns` is where each of the matrix's own lies among the known words, or -1."""
    entries = matrix.tocoo()
    kept = columns[entries.col] >= 0
    where = entries.row[kept], columns[entries.col[kept]]
    counts = compact(sparse.csr_array((entries.data[kept], where), (len(net), len(known))))
    return DocumentNetwork(counts, {}, net.ids, pd.Index(known, dtype=str), net.metadata)

"""Links between papers."""

from typing import Any

import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.link_builders.overlap import shared_groups
from ppl_topics.network import DocumentNetwork, Links
from ppl_topics.network.groups import membership, split_names
from ppl_topics.network.matrices import entry_rows
from ppl_topics.tables.columns import column_named, listed, plain_name

_USUAL_NAMES = {"authors": ("authors", "author"), "venue": ("venue", "conference", "journal")}


def role_column(net: DocumentNetwork, role: str, column: Any = None) -> pd.Series:
    """The metadata column that was named, or else the one that holds the authors or the venue."""
    if column is None:
        usual = [name for name in net.metadata if plain_name(name) in _USUAL_NAMES[role]]
        column = net.columns.get(role) or next(iter(usual), None)
    if column is None:
        raise InputError(
            f"No column of {role} was found; name one of the metadata's ({listed(net.metadata)})."
        )
    return net.metadata[column_named(net.metadata, column)]


def authorship(net: DocumentNetwork, column: Any = None) -> tuple[sparse.csr_array, pd.Index]:
    """[papers, authors] of ones, and the authors' names."""
    return membership(split_names(role_column(net, "authors", column).tolist()))


def _cited(net: DocumentNetwork, *, inside: bool) -> sparse.csr_array:
    """[papers, works cited]; `inside` keeps only the works that are papers of the collection."""
    if net.references is not None:
        return net.references.citations() if inside else net.references.cited
    if net.directed:
        return sum(links.matrix for links in net.link_sets.values() if links.directed).sign()  # type: ignore[union-attr]
    raise InputError(
        "This needs to know who cites whom: read a table with a column of references, "
        "or links with directed=True."
    )


def citations(net: DocumentNetwork, *, directed: bool = False) -> Links:
    """From each paper to the papers of the collection that it cites."""
    cited = _cited(net, inside=True)
    sources, targets = entry_rows(cited), cited.indices
    apart = sources != targets
    return Links.from_pairs(len(net), sources[apart], targets[apart], directed=directed)


def shared_authors(net: DocumentNetwork, column: Any = None, *, top: int | None = None) -> Links:
    """Weighted by the number of authors in common. Any column of lists serves, such as keywords."""
    return shared_groups(authorship(net, column)[0], top=top)


def co_citation(net: DocumentNetwork, *, top: int | None = None) -> Links:
    """Weighted by the number of papers in the collection that cite both."""
    return shared_groups(_cited(net, inside=True).T, top=top)


def bibliographic_coupling(net: DocumentNetwork, *, top: int | None = None) -> Links:
    """Weighted by the number of works that both cite, in the collection or outside it."""
    return shared_groups(_cited(net, inside=False), top=top)


def shared_words(net: DocumentNetwork, *, top: int | None = 10, weight: str = "cosine") -> Links:
    """Weighted by the "cosine" of tf-idf vectors, or by the "count" of distinct words in common."""
    if weight == "count":
        return shared_groups(net.counts.sign(), top=top)
    if weight != "cosine":
        raise InputError(f"weight must be 'cosine' or 'count', not {weight!r}.")
    from sklearn.feature_extraction.text import TfidfTransformer

    return shared_groups(TfidfTransformer().fit_transform(net.counts), top=top)

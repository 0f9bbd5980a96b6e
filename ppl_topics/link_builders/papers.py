"""Links between papers."""

from typing import Any

import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.link_builders.overlap import group_links, shared_groups
from ppl_topics.network import DocumentNetwork, Links
from ppl_topics.network.authors import authorship, lists_every_author
from ppl_topics.network.groups import membership
from ppl_topics.network.matrices import entry_rows
from ppl_topics.network.names import split_names
from ppl_topics.tables.columns import column_named, listed, name_words


def role_column(net: DocumentNetwork, role: str, column: Any = None) -> pd.Series:
    """The metadata column that was named, or else the one that holds the authors or the venue."""
    if column is not None:
        return net.metadata[column_named(net.metadata, column)]
    if (values := net.column(role)) is None:
        raise InputError(
            f"No column of {role} was found; name one of the metadata's ({listed(net.metadata)})."
        )
    return values


def members_of(net: DocumentNetwork, column: Any = None) -> tuple[sparse.csr_array, pd.Index]:
    """[papers, authors] of ones and the authors' names; or those of another column's items."""
    cells, authors = role_column(net, "authors", column), net.column("authors")
    if net.authors is not None and authors is not None and cells.name == authors.name:
        return net.authors
    words = name_words(cells.name)
    if words & {"author", "authors"} and not words & {"keywords", "id", "ids", "affiliations"}:
        return authorship(
            cells, net.column("author_ids") if lists_every_author(cells.name) else None
        )
    return membership(split_names(cells.tolist()))


def _citations(net: DocumentNetwork) -> sparse.csr_array:
    if net.citations is None:
        raise InputError(
            "This needs to know who cites whom: read a table with a column of references, "
            "or links with directed=True."
        )
    return net.citations


def citations(net: DocumentNetwork, *, directed: bool = False) -> Links:
    """From each paper to the papers of the collection that it cites."""
    cited = _citations(net)
    ends = entry_rows(cited), cited.indices
    return Links.from_pairs(len(net), *ends, directed=directed).listed_from(*ends)


def shared_authors(
    net: DocumentNetwork, column: Any = None, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Papers with an author in common. Any column of lists serves, such as keywords."""
    return group_links(members_of(net, column)[0], weight, top)


def co_citation(
    net: DocumentNetwork, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Papers that a paper of the collection cites together."""
    return group_links(_citations(net).T, weight, top)


def bibliographic_coupling(
    net: DocumentNetwork, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Papers that cite the same work, in the collection or outside it."""
    cited = _citations(net) if net.references is None else net.references.cited
    return group_links(cited, weight, top)


def shared_words(net: DocumentNetwork, *, top: int | None = 10, weight: str = "cosine") -> Links:
    """Weighted by the "cosine" of tf-idf vectors, or by the "count" of distinct words in common."""
    if weight == "count":
        return shared_groups(net.counts.sign(), top=top)
    if weight != "cosine":
        raise InputError(f"weight must be 'cosine' or 'count', not {weight!r}.")
    from sklearn.feature_extraction.text import TfidfTransformer

    return shared_groups(TfidfTransformer().fit_transform(net.counts), top=top)

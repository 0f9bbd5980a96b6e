"""Networks built from a table of papers.

Each builder of links returns a `Links`, for `net.with_links`. The pooled networks have authors or
venues as their documents.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import limits
from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.authors import authorship, lists_every_author, split_names
from ppl_topics.data.embeddings import Embeddings
from ppl_topics.data.matrices import checked_matrix, compact, entry_rows, kept_entries
from ppl_topics.data.metadata import membership, metadata_column
from ppl_topics.errors import InputError, require_count
from ppl_topics.io.columns import cell_text, listed, name_words

__all__ = [
    "PooledNetwork",
    "author_network",
    "bibliographic_coupling",
    "citations",
    "co_citation",
    "pool",
    "shared_authors",
    "shared_groups",
    "shared_words",
    "top_k",
    "venue_network",
]

_BLOCK = 2_000_000  # entries of a product held at once
_RING = 10  # partners on each side within a huge group
_SHORTLIST = 4  # candidates scored in full, for each link kept


def shared_groups(members: Any, *, top: int | None = None, huge: int | None = None) -> Links:
    """Link the documents that share a group, weighted by the dot product of their rows.

    Parameters
    ----------
    members : array or sparse matrix
        Documents by groups.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    huge : int, optional
        A group with more members would add pairs by the square of its size. It adds to the weight
        of every link between its members, but by itself it links each to only about 20 others.
        By default 200, or 2,000 with `top`.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> pt.link_builders.shared_groups([[1, 0], [1, 1], [0, 1]]).count
    2
    """
    if top is not None:
        require_count("top", top, 1)
    members = checked_matrix(members, "memberships").astype(float)
    size = members.shape[0]
    sizes = np.bincount(members.indices, minlength=members.shape[1])
    is_huge = sizes > (huge or (200 if top is None else 2000))
    usual, large = members[:, (sizes > 1) & ~is_huge], members[:, is_huge]
    transposed = usual.T.tocsr()
    ring = _rings(large, max(_RING, (top or 0) // 2)) if large.nnz else None
    work = np.bincount(entry_rows(usual), np.diff(transposed.indptr)[usual.indices], size)
    blocks, stored = [], 0
    for rows in _blocks(np.minimum(work, size) + 2 * _RING):
        block = usual[rows] @ transposed
        block.data[entry_rows(block) + rows.start == block.indices] = 0
        block.eliminate_zeros()
        if ring is not None:
            block = (block if top is None else _strongest(block, _SHORTLIST * top)) + ring[rows]
            block.data = _dot_products(members, entry_rows(block) + rows.start, block.indices)
        blocks.append(block if top is None else _strongest(block, top))
        stored += blocks[-1].nnz
        limits.require_memory(48 * stored, "Building these links (top= keeps fewer)")
    matrix = sparse.vstack(blocks, format="csr")
    return Links(compact(matrix.maximum(matrix.T)))


def group_links(
    members: sparse.csr_array, weight: str, top: int | None, sizes: np.ndarray | None = None
) -> Links:
    """Link rows of ones that share a column. `sizes` counts members that have no row, too.

    A "fractional" weight is Newman's: a group of n adds 1 / (n - 1) to each of its pairs, so it
    gives each member a weight of 1 in all. A "count" adds 1.
    """
    if weight not in ("fractional", "count"):
        raise InputError(f"weight must be 'fractional' or 'count', not {weight!r}.")
    members = sparse.csr_array(members, dtype=float)
    if weight == "fractional":
        sizes = members.sum(axis=0) if sizes is None else sizes
        members = members @ sparse.diags_array(np.maximum(sizes - 1, 1) ** -0.5)
    links = shared_groups(members, top=top)
    links.matrix.data = links.matrix.data.round(12)  # so that a half, as a square of roots, is 0.5
    return links


def top_k(links: Links, top: int, *, directed: bool = False) -> Links:
    """Keep each document's heaviest links. An undirected one stays if either end keeps it.

    Parameters
    ----------
    links : Links
        From another builder, or from `net.link_sets`.
    top : int
        How many each document keeps.
    directed : bool
        Whether a link runs only from the end that keeps it, as in the iTopicModel paper.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> pt.link_builders.top_k(pt.link_builders.shared_words(net), 2, directed=True).count
    120
    """
    require_count("top", top, 1)
    keep = _is_strongest(links.matrix, top)
    if not (links.directed or directed):
        # In a symmetric matrix, sorting the entries by column lists their mirror images in order.
        keep |= keep[np.argsort(links.matrix.indices, kind="stable")]
    kept = links.at(compact(kept_entries(links.matrix, keep)), keep)
    return replace(kept, directed=True, listed=None) if directed else kept


def _blocks(cost: np.ndarray) -> Iterator[slice]:
    """Runs of rows that each cost about `_BLOCK`."""
    starts = np.flatnonzero(np.diff(np.cumsum(cost) // _BLOCK)) + 1
    return (slice(start, end) for start, end in pairwise([0, *starts.tolist(), len(cost)]))


def _is_strongest(matrix: sparse.csr_array, top: int) -> np.ndarray:
    """Ties are broken by a hash of the pair, or the first documents would all become hubs."""
    keep = np.ones(matrix.nnz, dtype=bool)
    for row in np.flatnonzero(np.diff(matrix.indptr) > top):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        weights = matrix.data[span]
        least = np.partition(weights, -top)[-top]
        chosen, tied = weights > least, np.flatnonzero(weights == least)
        scrambled = (matrix.indices[span][tied] + row + 1) * (np.sqrt(5) - 1) / 2 % 1
        chosen[tied[np.argsort(scrambled)[: top - chosen.sum()]]] = True
        keep[span] = chosen
    return keep


def _strongest(matrix: sparse.csr_array, top: int) -> sparse.csr_array:
    return kept_entries(matrix, _is_strongest(matrix, top))


def _rings(large: sparse.csr_array, reach: int) -> sparse.csr_array:
    """Each member of a huge group, paired with its neighbours in a ring of the members.

    A member of several huge groups joins the ring of the smallest, which says most about it, as
    well as the next; members with the same groups sit side by side.
    """
    size = large.shape[0]
    random = np.random.default_rng(0)
    rows, groups = entry_rows(large), large.indices
    signature = np.bincount(rows, random.random(large.shape[1])[groups], size)
    by_size = np.lexsort((groups, np.bincount(groups)[groups], rows))
    seated = by_size[np.arange(len(rows)) - large.indptr[rows] < 2]
    rows, groups = rows[seated], groups[seated]
    order = np.lexsort((random.random(size)[rows], signature[rows], groups))
    rows, groups = rows[order], groups[order]
    first, members = np.searchsorted(groups, groups), np.bincount(groups)[groups]
    seats = np.arange(len(rows)) - first
    sources = np.tile(rows, reach)
    targets = np.concatenate([rows[first + (seats + k) % members] for k in range(1, reach + 1)])
    apart = sources != targets
    return Links.from_pairs(size, sources[apart], targets[apart]).matrix


def _dot_products(members: sparse.csr_array, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    lengths = np.diff(members.indptr)
    products = np.zeros(len(one))
    for pairs in _blocks(lengths[one] + lengths[other]):
        products[pairs] = members[one[pairs]].multiply(members[other[pairs]]).sum(axis=1)
    return products


def role_column(net: DocumentNetwork, role: str, column: Any = None) -> pd.Series:
    """The metadata column that was named, or else the one that holds the authors or the venue."""
    if column is not None:
        return net.metadata[metadata_column(net, column)]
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
    """Link each paper to the papers of the collection that it cites.

    Parameters
    ----------
    net : DocumentNetwork
        Read with references, or with links from a source to a target.
    directed : bool
        Whether a link runs only from the citing paper to the cited one.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> cites = pd.DataFrame({"source": ["p0", "p0", "p3"], "target": ["p1", "p2", "p1"]})
    >>> pt.link_builders.citations(net.with_links(cites), directed=True).count
    3
    """
    cited = _citations(net)
    ends = entry_rows(cited), cited.indices
    return Links.from_pairs(len(net), *ends, directed=directed).listed_from(*ends)


def shared_authors(
    net: DocumentNetwork, column: Any = None, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Link the papers that have an author in common.

    Parameters
    ----------
    net : DocumentNetwork
        The papers.
    column : str, optional
        Another column of lists to use, such as keywords.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "fractional" or "count"
        An author of n papers adds 1 / (n - 1) to each pair of them, or 1.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> linked = net.with_links(pt.link_builders.shared_authors(net, top=5))
    """
    return group_links(members_of(net, column)[0], weight, top)


def co_citation(
    net: DocumentNetwork, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Link the papers that a paper of the collection cites together.

    Parameters
    ----------
    net : DocumentNetwork
        Read with references, or with links from a source to a target.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "fractional" or "count"
        A paper that cites n adds 1 / (n - 1) to each pair of them, or 1.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> cites = pd.DataFrame({"source": ["p0", "p0", "p3"], "target": ["p1", "p2", "p1"]})
    >>> pt.link_builders.co_citation(net.with_links(cites)).count  # p1 and p2
    1
    """
    return group_links(_citations(net).T, weight, top)


def bibliographic_coupling(
    net: DocumentNetwork, *, top: int | None = None, weight: str = "fractional"
) -> Links:
    """Link the papers that cite the same work, in the collection or outside it.

    Parameters
    ----------
    net : DocumentNetwork
        Read with references, or with links from a source to a target.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "fractional" or "count"
        A work that n papers cite adds 1 / (n - 1) to each pair of them, or 1.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> cites = pd.DataFrame({"source": ["p0", "p0", "p3"], "target": ["p1", "p2", "p1"]})
    >>> pt.link_builders.bibliographic_coupling(net.with_links(cites)).count  # p0 and p3
    1
    """
    cited = _citations(net) if net.references is None else net.references.cited
    return group_links(cited, weight, top)


def shared_words(net: DocumentNetwork, *, top: int | None = 10, weight: str = "cosine") -> Links:
    """Link the documents whose words are most alike.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "cosine" or "count"
        The cosine of their tf-idf vectors, or how many distinct words they share.

    Returns
    -------
    Links
        For `net.with_links`.

    Examples
    --------
    >>> linked = net.with_links(pt.link_builders.shared_words(net, top=3))
    """
    from sklearn.feature_extraction.text import TfidfTransformer

    if weight not in ("cosine", "count"):
        raise InputError(f"weight must be 'cosine' or 'count', not {weight!r}.")
    words = net.counts.sign() if weight == "count" else TfidfTransformer().fit_transform(net.counts)
    rebuild = partial(shared_words, top=top, weight=weight)
    return replace(shared_groups(words, top=top), rebuild=rebuild)


_FULL_SHARES = 10  # a paper with more authors than this is divided among them


class PooledNetwork(DocumentNetwork):
    """A network whose documents are groups of papers, such as authors or venues.

    Attributes
    ----------
    papers : DocumentNetwork
        The network that was pooled.
    members : scipy.sparse.csr_array
        Groups by papers, with ones.
    shares : numpy.ndarray
        How much of each paper each of its groups has. It is 1 unless over ten groups hold it.

    Examples
    --------
    >>> pt.link_builders.venue_network(net).members.shape
    (3, 60)
    """

    papers: DocumentNetwork
    members: sparse.csr_array  # [groups, papers], ones
    shares: np.ndarray  # [papers]: how much of each paper each of its groups has

    def papers_of(self, ids: Any) -> DocumentNetwork:
        """The papers of some of the groups.

        Parameters
        ----------
        ids : list of str
            The groups' names.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> len(pt.link_builders.venue_network(net).papers_of(["Botany"]))
        20
        """
        return self.papers.subset(np.unique(self.members[self.positions(ids)].indices))

    def subset(self, rows: Any) -> "PooledNetwork":
        part = super().subset(rows)
        part.members = self.members[rows]
        return part

    def _replace(self, **changes: Any) -> "PooledNetwork":
        changed = super()._replace(**changes)
        changed.papers, changed.members, changed.shares = self.papers, self.members, self.shares
        return changed


def pool(
    net: DocumentNetwork, members: sparse.csr_array, names: pd.Index, *, min_papers: int = 1
) -> PooledNetwork:
    """Add up the words of each group's papers. No links are made.

    A paper counts at most ten times in all, however many groups hold it.

    Parameters
    ----------
    net : DocumentNetwork
        The papers.
    members : sparse matrix
        Papers by groups, with ones.
    names : pandas.Index
        The groups' names, which become the ids.
    min_papers : int
        Leave out those with fewer papers.

    Returns
    -------
    PooledNetwork

    Examples
    --------
    >>> members, names = net.authors
    >>> pt.link_builders.pool(net, members, names).ids.equals(names)
    True
    """
    shares = np.minimum(1, _FULL_SHARES / np.maximum(members.sum(axis=1), 1))
    members = compact(members.T.tocsr())
    sizes = np.diff(members.indptr)
    keep = sizes >= min_papers
    if not keep.any():
        raise InputError(f"No author or venue has {min_papers} or more papers.")
    members, ids = members[keep], pd.Index(names[keep], dtype=str, name="id")
    words = np.minimum(members @ np.diff(net.counts.indptr).astype(float), len(net.vocabulary))
    limits.require_memory(16 * words.sum(), "Pooling these papers (min_papers= keeps fewer groups)")
    metadata = pd.DataFrame({"papers": sizes[keep]}, index=ids)
    counts = compact(_shared_out(members, shares) @ net.counts)
    pooled = PooledNetwork(counts, {}, ids, net.vocabulary, metadata, net.tokeniser)
    pooled.papers, pooled.members = net, members
    pooled.shares = shares
    if net.embeddings is not None:
        vectors = net.embeddings.vectors
        known = (members @ vectors.any(axis=1)).clip(min=1)[:, None]
        pooled.embeddings = Embeddings((members @ vectors / known).astype(np.float32))
    return pooled


def _shared_out(members: sparse.csr_array, shares: np.ndarray) -> sparse.csr_array:
    """Whole numbers stay whole unless some paper is divided."""
    return members @ sparse.diags_array(shares) if (shares < 1).any() else members


def author_network(
    net: DocumentNetwork,
    column: Any = None,
    *,
    links: str = "coauthors",
    min_papers: int = 1,
    top: int | None = None,
    weight: str = "fractional",
) -> PooledNetwork:
    """Make each author a document, with the words of all their papers.

    Parameters
    ----------
    net : DocumentNetwork
        The papers.
    column : str, optional
        The column of authors, if it is not the one found.
    links : "coauthors" or "citations"
        Link by the papers written together, or by the citations between two authors' papers.
    min_papers : int
        Leave out those with fewer papers.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "fractional" or "count"
        A paper with n authors adds 1 / (n - 1) to each pair of them, or 1.

    Returns
    -------
    PooledNetwork

    Examples
    --------
    >>> authors = pt.link_builders.author_network(net, min_papers=2)
    >>> bool(authors.metadata["papers"].min() >= 2)
    True
    """
    _check_kind(links, "coauthors")
    members, names = members_of(net, column)
    authors = pool(net, members, names, min_papers=min_papers)
    if links == "citations":
        return authors.with_links(_pooled_citations(authors, top))
    return authors.with_links(group_links(authors.members, weight, top, members.sum(axis=1)))


def venue_network(
    net: DocumentNetwork,
    column: Any = None,
    *,
    links: str = "authors",
    authors: Any = None,
    min_papers: int = 1,
    top: int | None = None,
    weight: str = "fractional",
) -> PooledNetwork:
    """Make each journal or conference a document, with the words of all its papers.

    Parameters
    ----------
    net : DocumentNetwork
        The papers.
    column, authors : str, optional
        The columns of venues and of authors, if they are not the ones found.
    links : "authors" or "citations"
        Link by the authors who published in both, or by the citations between their papers.
    min_papers : int
        Leave out those with fewer papers.
    top : int, optional
        Keep only each document's heaviest links, as `top_k` does.
    weight : "fractional" or "count"
        An author in n venues adds 1 / (n - 1) to each pair of them, or 1.

    Returns
    -------
    PooledNetwork

    Examples
    --------
    >>> list(pt.link_builders.venue_network(net).ids)
    ['Astronomy', 'Botany', 'Cookery']
    """
    _check_kind(links, "authors")
    cells = role_column(net, "venue", column).tolist()
    venues = pool(net, *membership([cell_text(cell)] for cell in cells), min_papers=min_papers)
    if links == "citations":
        return venues.with_links(_pooled_citations(venues, top))
    published = (venues.members @ members_of(net, authors)[0]).sign()
    return venues.with_links(group_links(published, weight, top))


def _check_kind(links: str, other: str) -> None:
    if links not in (other, "citations"):
        raise InputError(f"links must be {other!r} or 'citations', not {links!r}.")


def _pooled_citations(pooled: PooledNetwork, top: int | None) -> Links:
    """Weighted by the citations between two groups' papers, in either direction."""
    cites = citations(pooled.papers, directed=True).matrix
    groups = np.bincount(pooled.members.indices, minlength=len(pooled.papers)).astype(float)
    pairs = min(groups @ (cites @ groups), len(pooled) ** 2)
    limits.require_memory(64 * pairs, "Linking these groups (min_papers= keeps fewer)")
    members = _shared_out(pooled.members, pooled.shares)
    between = members @ cites @ members.T
    between = compact(between + between.T)
    between.data[entry_rows(between) == between.indices] = 0
    between.eliminate_zeros()
    return Links(between) if top is None else top_k(Links(between), top)

"""Networks of authors or venues, each a document made of its papers' words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.link_builders.overlap import group_links, top_k
from ppl_topics.link_builders.papers import citations, members_of, role_column
from ppl_topics.network import DocumentNetwork, Links
from ppl_topics.network.embeddings import Embeddings
from ppl_topics.network.groups import membership
from ppl_topics.network.matrices import compact, entry_rows
from ppl_topics.tables.lists import cell_text

_FULL_SHARES = 10  # a paper with more authors than this is divided among them


class PooledNetwork(DocumentNetwork):
    """A network whose documents are groups of papers, and which remembers its papers."""

    papers: DocumentNetwork
    members: sparse.csr_array  # [groups, papers], ones
    shares: np.ndarray  # [papers]: how much of each paper each of its groups has

    def papers_of(self, ids: Any) -> DocumentNetwork:
        """The papers that any of these groups holds."""
        return self.papers.subset(np.unique(self.members[self.positions(ids)].indices))

    def subset(self, rows: Any) -> "PooledNetwork":
        part = super().subset(rows)
        part.members = self.members[rows]
        return part


def pool(
    net: DocumentNetwork, members: sparse.csr_array, names: pd.Index, *, min_papers: int = 1
) -> PooledNetwork:
    """Add up the words of each group's papers. `members` is [papers, groups]. No links are made.

    A paper counts at most ten times in all, however many groups hold it.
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
    """Authors, linked by the papers that they wrote together ("coauthors") or by "citations"."""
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
    """Venues, linked by the "authors" who published in both, or by "citations"."""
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

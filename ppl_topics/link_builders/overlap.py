"""Links between rows that share columns, in memory that grows with the result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics import limits
from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError
from ppl_topics.network import Links
from ppl_topics.network.matrices import checked_matrix, compact, entry_rows, kept_entries

_BLOCK = 2_000_000  # entries of a product held at once
_RING = 10  # partners on each side within a huge group
_SHORTLIST = 4  # candidates scored in full, for each link kept


def shared_groups(members: Any, *, top: int | None = None, huge: int | None = None) -> Links:
    """Link rows of `members` [documents, groups], weighted by their dot product.

    `top` keeps each document's strongest links; a link stays if either end keeps it.

    A group of more than `huge` members (200, or 2,000 with `top`) would add pairs by the square
    of its size. It adds to the weight of every link between its members, but by itself it links
    each member to only 20 others.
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
    """Keep each document's `top` heaviest links; an undirected one stays if either end keeps it.

    With `directed`, as in the iTopicModel paper, a link runs only from the end that keeps it.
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

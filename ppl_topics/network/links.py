"""One set of links, and the rules that turn a list of pairs into it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network.matrices import (
    compact,
    entry_rows,
    kept_entries,
    scaled_by_ends,
    with_values,
)

_ENTRIES_AT_ONCE = 2**16


class Degrees(NamedTuple):
    """Each document's summed link weights, and their mean over the linked documents."""

    each: np.ndarray
    mean: float


@dataclass(frozen=True, eq=False)
class Links:
    """Weighted links between documents. An undirected link is stored in both directions."""

    matrix: sparse.csr_array  # [documents, documents], sorted
    directed: bool = False
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # aligned with matrix.data
    # Of undirected links, also aligned: whether the link was given in this entry's direction.
    listed: np.ndarray | None = None
    whole_degrees: Degrees | None = None  # of the larger network that these links are a piece of

    @classmethod
    def from_pairs(
        cls,
        size: int,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        directed: bool = False,
        attributes: dict[str, np.ndarray] | None = None,
    ) -> "Links":
        """Links from the positions of their ends.

        A repeated unweighted pair is one link, and repeated weights add up. An undirected pair
        listed both ways takes the larger weight. A link has the attributes of its first row.
        """
        values = np.ones(len(sources), dtype=bool) if weights is None else weights
        matrix = sparse.csr_array((values, (sources, targets)), shape=(size, size))
        matrix.eliminate_zeros()
        if not directed:
            matrix = matrix.maximum(matrix.T)
        matrix = compact(matrix)
        matrix.data = matrix.data.astype(float, copy=False)
        if not attributes:
            return cls(matrix, directed)

        def pair_numbers(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            if not directed:
                one, other = np.minimum(one, other), np.maximum(one, other)
            return one.astype(np.int64) * size + other

        pairs, first = np.unique(pair_numbers(sources, targets), return_index=True)
        rows = first[np.searchsorted(pairs, pair_numbers(entry_rows(matrix), matrix.indices))]
        return cls(matrix, directed, {name: column[rows] for name, column in attributes.items()})

    @property
    def sources(self) -> np.ndarray:
        """The row of each stored entry; `matrix.indices` holds the targets."""
        return entry_rows(self.matrix)

    @property
    def count(self) -> int:
        """The number of links, counting an undirected one once."""
        return self.matrix.nnz if self.directed else self.matrix.nnz // 2

    @cached_property
    def degrees(self) -> Degrees:
        """A directed link counts half at each end."""
        if self.whole_degrees is not None:
            return self.whole_degrees
        each = link_ends(self.matrix)
        return Degrees(each, float(each.sum() / (np.count_nonzero(each) or 1)))

    def normalised(self) -> sparse.csr_array:
        """w_ij · mean degree / √(d_i d_j): a link counts for less the more its ends have."""
        each, mean = self.degrees
        return scaled_by_ends(self.matrix, np.sqrt(mean / np.where(each, each, 1)))

    def as_listed(self) -> sparse.csr_array | None:
        """The links in the direction that they were given in, if they had one."""
        if self.directed:
            return self.matrix
        return None if self.listed is None else kept_entries(self.matrix, self.listed)

    def listed_from(self, sources: np.ndarray, targets: np.ndarray) -> "Links":
        """The same links, which remember that they were given as these pairs."""
        if self.directed or not self.matrix.nnz:
            return self
        given = sparse.csr_array(
            (np.ones(len(sources), bool), (sources, targets)), self.matrix.shape
        )
        return replace(self, listed=given[self.sources, self.matrix.indices])

    def at(self, matrix: sparse.csr_array, entries: np.ndarray) -> "Links":
        """Links with this matrix, whose entries are these of the present one."""
        attributes = {name: values[entries] for name, values in self.attributes.items()}
        listed = None if self.listed is None else self.listed[entries]
        return Links(matrix, self.directed, attributes, listed)

    def subset(self, rows: np.ndarray) -> "Links":
        """The links among `rows` (positions or a mask), renumbered in that order."""
        if not self.attributes and self.listed is None:
            return Links(compact(self.matrix[rows][:, rows]), self.directed)
        whole = self.matrix
        numbers = np.arange(1, whole.nnz + 1)
        matrix = with_values(whole, numbers)
        matrix = compact(matrix[rows][:, rows])
        kept = matrix.data - 1
        matrix.data = whole.data[kept]
        return self.at(matrix, kept)

    def table(self, ids: pd.Index) -> pd.DataFrame:
        """One row per stored entry: source, target, weight, then the attributes."""
        named = pd.CategoricalDtype(ids)
        return pd.DataFrame(
            {
                "source": pd.Categorical.from_codes(self.sources, dtype=named),
                "target": pd.Categorical.from_codes(self.matrix.indices, dtype=named),
                "weight": self.matrix.data,
                **self.attributes,
            }
        )


def link_ends(matrix: sparse.csr_array) -> np.ndarray:
    """The mean of each document's outgoing and incoming weights, with no copy of a mapped file."""
    ends = np.zeros(matrix.shape[0])
    step = max(_ENTRIES_AT_ONCE, len(ends))
    for first in range(0, matrix.nnz, step):
        at = slice(first, min(first + step, matrix.nnz))
        lengths = np.diff(matrix.indptr.clip(at.start, at.stop))
        for rows in (np.arange(len(ends)).repeat(lengths), matrix.indices[at]):
            ends += np.bincount(rows, matrix.data[at], len(ends))
    return ends / 2

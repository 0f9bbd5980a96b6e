"""One set of links, and the rules that turn a list of pairs into it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network.matrices import compact, entry_rows


@dataclass(frozen=True, eq=False)
class Links:
    """Weighted links between documents. An undirected link is stored in both directions."""

    matrix: sparse.csr_array  # [documents, documents], sorted
    directed: bool = False
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # aligned with matrix.data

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

    def subset(self, rows: np.ndarray) -> "Links":
        """The links among `rows` (positions or a mask), renumbered in that order."""
        if not self.attributes:
            return Links(compact(self.matrix[rows][:, rows]), self.directed)
        whole = self.matrix
        numbers = np.arange(1, whole.nnz + 1)
        matrix = sparse.csr_array((numbers, whole.indices, whole.indptr), shape=whole.shape)
        matrix = compact(matrix[rows][:, rows])
        kept = matrix.data - 1
        matrix.data = whole.data[kept]
        return Links(matrix, self.directed, {k: v[kept] for k, v in self.attributes.items()})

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

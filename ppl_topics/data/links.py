"""One set of links, and every form that it may be given in."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.ids import id_text, locate
from ppl_topics.data.matrices import (
    checked_matrix,
    compact,
    entry_rows,
    kept_entries,
    scaled_by_ends,
    with_values,
)
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.io.edge_lists import edge_table, graph_edges, is_graph, read_links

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
    # For links that were made from the words: makes them again from another network's.
    rebuild: Callable[[Any], "Links"] | None = None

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
            return Links(compact(self.matrix[rows][:, rows]), self.directed, rebuild=self.rebuild)
        whole = self.matrix
        numbers = np.arange(1, whole.nnz + 1)
        matrix = with_values(whole, numbers)
        matrix = compact(matrix[rows][:, rows])
        kept = matrix.data - 1
        matrix.data = whole.data[kept]
        return replace(self.at(matrix, kept), rebuild=self.rebuild)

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


def named_forms(links: Any) -> dict[Any, Any]:
    """Name -> links as they were given. A dict with the two ends is one table, not two sets."""
    if isinstance(links, dict) and {"source", "target"} <= links.keys():
        links = pd.DataFrame(links)
    named = links if isinstance(links, dict) else {"links": links}
    return {name: form for name, form in named.items() if form is not None}


def as_link_sets(links: Any, ids: pd.Index, directed: bool) -> dict[str, Links]:
    """Named sets of links over `ids`. Whatever is dropped is counted in one warning."""
    named = named_forms(links)
    sets, losses = {}, []
    for name, form in named.items():
        sets[str(name)], dropped = _as_links(form, ids, directed)
        if dropped:
            losses.append(" and ".join(dropped) + (f" in {name!r}" if len(named) > 1 else ""))
    if losses:
        warnings.warn(f"Dropped {'; '.join(losses)}.", DataWarning, stacklevel=3)
    return sets


def _as_links(form: Any, ids: pd.Index, directed: bool) -> tuple[Links, list[str]]:
    size = len(ids)
    if isinstance(form, Links):
        _require_square(form.matrix.shape, size)
        return form, []
    if sparse.issparse(form) or _is_adjacency(form, size):
        matrix = checked_matrix(form, "link weights")
        _require_square(matrix.shape, size)
        return _from_matrix(matrix, directed)
    if isinstance(form, str | PathLike):
        form = read_links(form, ids=ids)
    elif is_graph(form):
        form = graph_edges(form)
    elif not isinstance(form, pd.DataFrame):
        form = _pair_table(form)
        form.attrs["unordered"] = True
    directed = directed or form.attrs.get("directed", False)
    return _from_table(edge_table(form), ids, directed, form.attrs.get("unordered", False))


def _is_adjacency(form: Any, size: int) -> bool:
    if isinstance(form, list) and len(form) == size:  # two or three rows could also be links
        return all(isinstance(r, list) and len(r) == size and r[n] == 0 for n, r in enumerate(form))
    if not (isinstance(form, np.ndarray) and form.ndim == 2 and form.dtype.kind in "biuf"):
        return False
    return form.shape == (size, size) or form.shape[1] > 3


def _require_square(shape: tuple[int, ...], size: int) -> None:
    if shape != (size, size):
        raise InputError(
            f"A link matrix must be square, {size:,} by {size:,} for these documents, "
            f"but its shape is {shape}."
        )


def _pair_table(pairs: Any) -> pd.DataFrame:
    if isinstance(pairs, np.ndarray) and pairs.ndim == 2:
        return pd.DataFrame(pairs)
    rows = list(pairs) if isinstance(pairs, Iterable) else [None]
    if not all(isinstance(row, tuple | list | np.ndarray) and len(row) in (2, 3) for row in rows):
        raise InputError(
            "Links must be a file, an edge table, a square matrix, a networkx graph, or a list "
            "of (source, target) or (source, target, weight)."
        )
    return pd.DataFrame(rows, dtype=object) if rows else pd.DataFrame(columns=[0, 1])


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _from_matrix(matrix: sparse.csr_array, directed: bool) -> tuple[Links, list[str]]:
    sources, targets, weights = entry_rows(matrix), matrix.indices, matrix.data
    if loops := int((sources == targets).sum()):
        keep = sources != targets
        sources, targets, weights = sources[keep], targets[keep], weights[keep]
    links = Links.from_pairs(matrix.shape[0], sources, targets, weights, directed=directed)
    return links, [_counted(loops, "self-link")] if loops else []


def _from_table(
    edges: pd.DataFrame, ids: pd.Index, directed: bool, unordered: bool
) -> tuple[Links, list[str]]:
    sources, targets = locate(ids, edges["source"]), locate(ids, edges["target"])
    known = (sources >= 0) & (targets >= 0)
    keep = known & (sources != targets)
    dropped = []
    if loops := int(known.sum() - keep.sum()):
        dropped.append(_counted(loops, "self-link"))
    if not known.all():
        row = int(known.argmin())
        example = id_text(edges["source" if sources[row] < 0 else "target"].iloc[row])[:80]
        if not known.any():
            raise InputError(
                f"No link matches the documents: the links have ids such as {example!r}, "
                f"and the documents have ids such as {ids[0]!r}."
            )
        unknown = _counted(int((~known).sum()), "link")
        dropped.append(f"{unknown} to unknown ids (such as {example!r})")
    rows = keep if dropped else slice(None)
    columns = {name: edges[name].to_numpy()[rows] for name in edges.columns[2:]}
    weights = columns.pop("weight", None)
    links = Links.from_pairs(
        len(ids), sources[rows], targets[rows], weights, directed=directed, attributes=columns
    )
    return links if unordered else links.listed_from(sources[rows], targets[rows]), dropped

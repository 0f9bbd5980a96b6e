"""Every form that links may be given in, brought to `Links`."""

import warnings
from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import DataWarning, InputError
from ppl_topics.network.links import Links
from ppl_topics.network.matrices import checked_matrix, entry_rows
from ppl_topics.tables.edge_lists import read_links
from ppl_topics.tables.edge_tables import edge_table
from ppl_topics.tables.graphs import graph_edges, is_graph
from ppl_topics.tables.ids import id_text, locate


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

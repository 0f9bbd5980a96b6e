"""Tables of links: which columns are the ends, and which is the weight."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.columns import column_named, listed, name_words, plain_name, typed
from ppl_topics.tables.ids import id_text

_END_NAMES = [
    ("source", "target"),
    ("citing", "cited"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("source", "destination"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
]
_END_SUFFIXES = ["", "id", "nodeid", "node", "paper", "paperid", "doi"]
_SOURCE_WORDS = {"source", "citing", "from", "src", "by"}  # `cited_by` holds the citing paper
_TARGET_WORDS = {"target", "cited", "to", "dst", "destination", "reference", "references", "cites"}
_WEIGHT_NAMES = ["weight", "weights", "edgeweight", "linkweight"]
COLUMN_NAMES = {
    *(end + suffix for ends in _END_NAMES for end in ends for suffix in _END_SUFFIXES),
    *_WEIGHT_NAMES,
}


def end_columns(columns: Iterable[Any]) -> tuple[Any, Any] | None:
    """The source and target columns, if their names say which they are."""
    named = {plain_name(column): column for column in columns}
    for source, target in _END_NAMES:
        for suffix in _END_SUFFIXES:
            if source + suffix in named and target + suffix in named:
                return named[source + suffix], named[target + suffix]
    return None


def _source_first(pair: list[Any]) -> list[Any]:
    """Two columns in their order, unless their names put the target first."""
    words = [name_words(name) for name in pair]
    leaning = [1 if w & _SOURCE_WORDS else -1 if w & _TARGET_WORDS else 0 for w in words]
    return pair[::-1] if leaning[0] < leaning[1] else pair


def edge_table(
    table: pd.DataFrame, source: Any = None, target: Any = None, weight: Any = None
) -> pd.DataFrame:
    """The table with columns source, target, weight (if it has one), then its attributes."""
    columns = list(table.columns)
    if table.columns.has_duplicates:
        raise InputError(f"The links have two columns of one name: {listed(columns)}.")
    unnamed = columns == list(range(len(columns)))
    if weight is not None:
        weight = column_named(columns, weight)
    elif unnamed and len(columns) == 3:
        weight = 2
    else:
        weight = next((name for name in columns if plain_name(name) in _WEIGHT_NAMES), None)
    others = [name for name in columns if name not in (weight, "Unnamed: 0")]  # saved row numbers
    only_two = len(others) == 2 and not {"source", "target"} & set(map(plain_name, others))
    ends = end_columns(others) or (_source_first(others) if only_two else others[:2] * unnamed)
    if source is not None or target is not None:
        usual = ends or ("source", "target")
        ends = [
            column_named(columns, usual[end] if name is None else name)
            for end, name in enumerate([source, target])
        ]
    if len(set(ends)) < 2:
        raise InputError(
            f"The links need a 'source' and a 'target' column, but have {listed(columns)}; "
            "name the two with source= and target=."
        )
    edges = {"source": table[ends[0]], "target": table[ends[1]]}
    if weight is not None:
        edges["weight"] = _weights(table[weight], *edges.values())
    for name in others:
        if name not in ends:
            taken = name in ("source", "target", "weight")
            edges[f"{name}_column" if taken else str(name)] = typed(table[name])
    result = pd.DataFrame(edges, copy=False)
    roles = zip(["source", "target", "weight"], [*ends, weight], strict=True)
    result.attrs["taken"] = ", ".join(  # what a reader could not guess from the names
        f"column {name + 1 if unnamed else repr(name)} as the {role}"
        for role, name in roles
        if name is not None and plain_name(name) != role
    )
    return result


def joined_edges(tables: list[tuple[str, pd.DataFrame]], weight: str = "weight") -> pd.DataFrame:
    """One edge table from several, each with its name."""
    by_weight = {weight in table: name for name, table in tables if len(table)}
    if len(by_weight) > 1:
        raise InputError(
            f"The links of {by_weight[True]} have weights, but those of {by_weight[False]} have "
            "none; give weights in both or in neither."
        )
    filled = [table for _, table in tables if len(table)]
    return pd.concat(filled or [tables[0][1]], ignore_index=True)


def _weights(column: pd.Series, sources: pd.Series, targets: pd.Series) -> pd.Series:
    weights = pd.to_numeric(typed(column), errors="coerce").astype(float)
    usable = (np.isfinite(weights) & (weights >= 0)).to_numpy()
    if not usable.all():
        row = int(usable.argmin())
        found = id_text(column.iloc[row]) or "NaN or blank"
        raise InputError(
            f"The link from {id_text(sources.iloc[row])!r} to {id_text(targets.iloc[row])!r} has "
            f"weight {found[:40]}, but a weight must be a plain number such as 1234.5, "
            "and not negative, NaN or infinite."
        )
    return weights

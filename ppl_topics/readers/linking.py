"""The links that were given beside the documents."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_topics.network.link_forms import named_forms
from ppl_topics.tables.edge_lists import read_links
from ppl_topics.tables.edge_tables import joined_edges
from ppl_topics.tables.ids import id_key


def parts_of(form: Any) -> list[Any]:
    """The files and tables of a list of them; any other form of links is one part."""
    return form if isinstance(form, list) and form and all(map(_is_table, form)) else [form]


def _is_table(form: Any) -> bool:
    return isinstance(form, str | PathLike | pd.DataFrame)


def given_links(
    links: Any,
    ids: pd.Index,
    aliases: dict[str, str],
    directed: bool,
    options: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    """Name -> links, with files read, and with documents' other ids turned into their own."""
    forms = named_forms(links)
    for name, form in forms.items():
        parts = parts_of(form)
        if not all(map(_is_table, parts)):
            continue
        tables = [read_links(part, ids=ids, **options) for part in parts]
        notes += [note for table in tables for note in table.attrs["notes"]]
        names = [
            f"table {number}" if isinstance(part, pd.DataFrame) else Path(part).name
            for number, part in enumerate(parts, 1)
        ]
        edges = joined_edges(list(zip(names, tables, strict=True)))
        edges.attrs = {
            "directed": all(table.attrs["directed"] for table in tables),
            "unordered": any(table.attrs["unordered"] for table in tables),
        }
        for end in ("source", "target") if aliases else ():
            others = edges[end][~edges[end].isin(ids)]
            own = {other: aliases.get(id_key(other), other) for other in others.unique()}
            edges.loc[others.index, end] = others.map(own)
        forms[name] = _with_gephi_types(edges, directed, notes)
    return forms


def _with_gephi_types(edges: pd.DataFrame, directed: bool, notes: list[str]) -> pd.DataFrame:
    """Gephi marks links Directed unless told otherwise, so only `directed` makes them so."""
    column = next((name for name in edges if name.lower() == "type"), None)
    if column is None:
        return edges
    types = edges[column].astype(str).str.lower()
    if not directed and (types == "directed").any():
        notes.append(
            "Read the links as undirected, though their Type says Directed; "
            "directed=True (--directed) keeps their direction."
        )
    if directed and (both := types == "undirected").any():
        mirrored = edges[both].rename(columns={"source": "target", "target": "source"})
        return pd.concat([edges, mirrored], ignore_index=True)
    return edges

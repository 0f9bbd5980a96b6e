"""Tables from any source, as one table of documents with duplicates merged."""

import html
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.readers.exports import export_of, without_notices
from ppl_topics.readers.roles import find_roles
from ppl_topics.tables.columns import column_named, listed, plain_name, typed
from ppl_topics.tables.ids import as_text, id_key
from ppl_topics.tables.lists import cell_text, is_list
from ppl_topics.tables.nested import unnested

_SHARED_ROLES = ("title", "authors", "year", "venue", "doi", "keywords")
_DESCRIBING_ROLES = ("doi", "title", "authors", "cited_name", "year", "venue", "cited_venue")
_PLACING_ROLES = ("volume", "page", "article")
_MARKUP = re.compile(r"</?(?:i|b|em|sub|sup|inf|scp|italic|(?:jats|mml):[\w-]+)(?: [^<>]{0,200})?>")


@dataclass
class Records:
    """One row a document. `fields` has a column for each role; both frames share an index."""

    fields: pd.DataFrame
    metadata: pd.DataFrame
    columns: dict[str, Any]
    bibliographic: bool  # an export, or a table whose ids are DOIs
    is_export: bool
    has_ids: bool


def records_of(
    table: pd.DataFrame, source: str, chosen: dict[str, Any], like: Any, notes: list[str]
) -> Records:
    if table.empty:
        raise InputError(f"{source} has no documents: there are no rows under {listed(table)}.")
    if table.columns.has_duplicates:
        raise InputError(f"{source} has two columns of one name: {listed(table)}.")
    if "abstract_inverted_index" in table or export_of(table):
        table = unnested(table, source)
    export = export_of(table)
    chosen = {**_as_before(table, like), **chosen}
    roles = find_roles(table, source, export, chosen)
    fields = pd.DataFrame({"text": _texts(table, roles, export is not None)}, dtype=object)
    for role in ("id", "accession", *_DESCRIBING_ROLES, *_PLACING_ROLES):
        if role in roles:
            fields[role] = pd.Series(map(cell_text, table[roles[role]].tolist()), dtype=object)
    for role in ("references", "cited_by"):
        if role in roles:
            fields[role] = pd.Series(table[roles[role]].tolist(), dtype=object)
    if "doi" in fields:
        fields["doi"] = [doi if id_key(doi).startswith("10.") else "" for doi in fields["doi"]]
    id_roles = [role for role in ("id", "doi", "accession") if role in roles]
    by_doi = not export and id_roles[:1] == ["doi"]
    if id_roles and (export or by_doi):
        fields["id"] = [
            next(filter(None, ids), f"{source}:{row}")
            for row, ids in enumerate(fields[id_roles].to_numpy().tolist(), 1)
        ]
        roles["id"] = roles[id_roles[0]]
    elif not id_roles and table.columns[0] == "Unnamed: 0" and table.iloc[:, 0].is_unique:
        roles["id"] = table.columns[0]  # row names, as pandas and R save them
        fields["id"] = as_text(table.iloc[:, 0]).tolist()
    elif not id_roles and table.index.is_unique and not table.index.equals(fields.index):
        roles["id"] = table.index.name or "index"
        fields["id"] = as_text(table.index).tolist()
    notes.append(_taken(source, export.name if export else None, roles, len(table)))

    dropped = [*roles["text"], roles.get("references"), roles.get("cited_by")]
    dropped += [roles.get("id")] if not export or "id" in id_roles else []
    kept = [roles.get(role) for role in ("title", "keywords", "authors", "year", "venue")]
    decimal_comma = table.attrs.get("decimal_comma", False)
    names = {name: str(name) for name in table if name in kept or name not in dropped}
    for role in _SHARED_ROLES if export else ():
        if roles.get(role) in names and role not in map(plain_name, names):
            names[roles[role]] = role
    metadata = pd.DataFrame(
        {new: _plain(table[old], decimal_comma) for old, new in names.items()}, index=fields.index
    )
    columns: dict[str, Any] = {r: names[roles[r]] for r in _SHARED_ROLES if roles.get(r) in names}
    columns["text"] = [str(name) for name in roles["text"]]
    columns.update({role: str(roles[role]) for role in ("id", "references") if role in roles})
    is_export = export is not None
    return Records(fields, metadata, columns, is_export or by_doi, is_export, "id" in fields)


def _as_before(table: pd.DataFrame, like: Any) -> dict[str, Any]:
    """The id and text columns that an earlier network was read with, if this table has them."""
    before = {} if like is None else like.columns
    names = set(map(plain_name, table))
    chosen = {}
    if "text" in before and names.issuperset(map(plain_name, before["text"])):
        chosen["text"] = before["text"]
    is_doi = "doi" in plain_name(before.get("id"))  # found again anyway, and may have blanks
    if "id" in before and plain_name(before["id"]) in names and not is_doi:
        chosen["id"] = column_named(table, before["id"])
    return {role: name for role, name in chosen.items() if role == "text" or not export_of(table)}


def _texts(table: pd.DataFrame, roles: dict[str, Any], is_export: bool) -> list[Any]:
    parts = []
    for name in roles["text"]:
        cells = table[name].tolist()
        if name == roles.get("abstract") or "abstract" in plain_name(name):
            cells = [without_notices(cell_text(cell)) for cell in cells]
        if is_export:  # publishers' markup, which would become the words "sub" and "jats"
            cells = [_MARKUP.sub("", html.unescape(cell_text(cell))) for cell in cells]
        parts.append(cells)
    if len(parts) == 1:
        return parts[0]
    return ["\n".join(map(cell_text, cells)) for cells in zip(*parts, strict=True)]


def _plain(column: pd.Series, decimal_comma: bool) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype == object:
        cells = [cell_text(cell) if is_list(cell) else cell for cell in column.tolist()]
        column = pd.Series(cells, dtype=object)
    return typed(column, decimal_comma=True) if decimal_comma else column


def _taken(source: str, export: str | None, roles: dict[str, Any], rows: int) -> str:
    parts = [f"the id from {roles['id']!r}" if "id" in roles else "row numbers as ids"]
    parts.append("the text from " + " + ".join(map(repr, roles["text"])))
    parts += [
        f"the {role} from {roles[role]!r}" for role in ("references", "authors") if role in roles
    ]
    kind = f" ({export})" if export else ""
    return f"Read {rows:,} rows of {source}{kind}, taking {', '.join(parts[:-1])} and {parts[-1]}."


def joined(parts: list[Records]) -> Records:
    """One after another. Columns of the same role or name line up under their first name."""
    if len(parts) == 1:
        return parts[0]
    if len({part.has_ids for part in parts}) > 1:
        raise InputError("Some of the files have an id column and some do not.")
    columns: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    tables = []
    for part in parts:
        columns = {**part.columns, **columns}
        names = {name: spellings.setdefault(plain_name(name), name) for name in part.metadata}
        names.update({part.columns[r]: columns[r] for r in _SHARED_ROLES if r in part.columns})
        table = part.metadata.rename(columns=names)
        tables.append(table.loc[:, ~table.columns.duplicated()].astype(object))
    return Records(
        pd.concat([part.fields for part in parts], ignore_index=True).fillna(""),
        pd.concat(tables, ignore_index=True),
        columns,
        all(part.bibliographic for part in parts),
        any(part.is_export for part in parts),
        parts[0].has_ids,
    )

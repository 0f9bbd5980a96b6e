"""A table from any source, as the fields and the metadata of its documents."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppl_topics.data.authors import lists_every_author
from ppl_topics.data.ids import as_text, id_key
from ppl_topics.errors import InputError
from ppl_topics.io.columns import (
    cell_text,
    column_named,
    is_list,
    listed,
    plain_name,
    typed,
    ungrouped,
)
from ppl_topics.io.exports import Export, export_of, tidied
from ppl_topics.io.json_files import unnested
from ppl_topics.io.markup import plain_line, without_markup, without_notices
from ppl_topics.io.roles import REMOVED, find_roles

# In an export's metadata, the columns of these roles are named for them.
_RENAMED_ROLES = ("title", "authors", "year", "venue", "doi", "keywords", "citation_count", "type")
SHARED_ROLES = (*_RENAMED_ROLES, "author_ids", "volume", "page", "accession")
_TEXT_FIELDS = (
    *("id", "accession", "doi", "title", "authors", "author_ids", "cited_name", "year"),
    *("venue", "cited_venue", "volume", "page", "article", "citation_count"),
)
_DATABASES = {"WOS:": "Web of Science", "ISI:": "Web of Science", "2-s2": "Scopus"}
LINKING_ROLES = ("references", "cited_by", "parent", "hyperlinks")
_SHOWN_ROLES = ("title", "venue", "keywords", "authors")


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
    attrs = table.attrs
    if "export" not in attrs and ("abstract_inverted_index" in table or export_of(table)):
        table = unnested(table, source)
    export = export_of(table)
    chosen = {**attrs.get("roles", {}), **_as_before(table, like), **chosen}
    roles = find_roles(table, source, export, chosen)
    if export:
        table = tidied(table, export, roles, chosen)
    for name in (roles[role] for role in ("year", "citation_count") if role in roles):
        table = table.copy(deep=False)
        table[name] = table[name].map(ungrouped)
    fields = _fields(table, roles, export is not None)
    id_roles: list[str] = [role for role in ("id", "doi", "accession") if role in roles]
    by_doi = not export and id_roles[:1] == ["doi"]
    fields["source"], fields["database"] = source, _databases(fields, export, source)
    if id_roles and (export or by_doi):
        used = next((role for role in id_roles if any(fields[role])), id_roles[0])
        fields["id"] = [
            next(filter(None, ids), f"{source}:{row}")
            for row, ids in enumerate(fields[id_roles].to_numpy().tolist(), 1)
        ]
        roles["id"] = roles[used]
    elif not id_roles and table.columns[0] == "Unnamed: 0" and table.iloc[:, 0].is_unique:
        roles["id"] = table.columns[0]  # row names, as pandas and R save them
        fields["id"] = as_text(table.iloc[:, 0]).tolist()
    elif not id_roles and table.index.is_unique and not table.index.equals(fields.index):
        roles["id"] = table.index.name or "index"
        fields["id"] = as_text(table.index).tolist()
    if export:
        _require_content(fields, id_roles, source)
    notes.append(_taken(source, export.name if export else None, roles, len(table)))

    dropped = [*roles["text"], *(roles.get(r) for r in ("references", "cited_by", "hyperlinks"))]
    dropped += [roles.get("id")] if not export or "id" in id_roles else []
    kept = [roles.get(role) for role in ("title", "keywords", "authors", "year", "venue")]
    names = {name: str(name) for name in table if name in kept or name not in dropped}
    for role in _RENAMED_ROLES if export else ():
        if roles.get(role) in names and plain_name(role) not in map(plain_name, names.values()):
            names[roles[role]] = role
    shown = [roles.get(role) for role in _SHOWN_ROLES]
    decimal_comma = attrs.get("decimal_comma", False)
    metadata = pd.DataFrame(
        {new: _plain(table[old], old in shown, decimal_comma) for old, new in names.items()},
        index=fields.index,
    )
    columns: dict[str, Any] = {
        role: names[roles[role]] for role in SHARED_ROLES if roles.get(role) in names
    }
    if (
        "author_ids" in columns
        and "authors" in chosen
        and not lists_every_author(chosen["authors"])
    ):
        columns["author_ids"] = None  # they are not the ids of what was chosen
    columns["text"] = [str(name) for name in roles["text"]]
    columns.update({role: str(roles[role]) for role in ("id", "references") if role in roles})
    is_export = export is not None
    return Records(fields, metadata, columns, is_export or by_doi, is_export, "id" in fields)


def _fields(table: pd.DataFrame, roles: dict[str, Any], is_export: bool) -> pd.DataFrame:
    fields = pd.DataFrame({"text": _texts(table, roles, is_export)}, dtype=object)
    for role in (*_TEXT_FIELDS, *LINKING_ROLES):
        if role in roles:
            cells = table[roles[role]].tolist()
            cells = cells if role in LINKING_ROLES else map(cell_text, cells)
            fields[role] = pd.Series(
                map(plain_line, cells) if role in _SHOWN_ROLES else cells, dtype=object
            )
    if "doi" in fields:
        fields["doi"] = [doi if id_key(doi).startswith("10.") else "" for doi in fields["doi"]]
    return fields


def _databases(fields: pd.DataFrame, export: Export | None, source: str) -> list[str]:
    """Where each record is from. Any database may write RIS and BibTeX."""
    usual = "" if export is None else export.name if export.signs else source
    accessions = fields.get("accession", [""] * len(fields))
    return [_DATABASES.get(accession[:4], usual) for accession in accessions]


def _require_content(fields: pd.DataFrame, id_roles: list[str], source: str) -> None:
    described = [
        "text",
        *(role for role in ("title", "authors", "doi", "accession") if role in fields),
    ]
    for row, (id, *cells) in enumerate(fields.reindex(columns=["id", *described]).to_numpy(), 1):
        if (not id_roles or id == f"{source}:{row}") and not "".join(cells).strip():
            raise InputError(f"Record {row:,} of {source} has no id, title, abstract or author.")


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
        if is_export:
            cells = [without_markup(cell_text(cell)) for cell in cells]
        if name == roles.get("abstract") or "abstract" in plain_name(name):
            cells = [without_notices(cell_text(cell)) for cell in cells]
        parts.append(["" if isinstance(cell, str) and cell in REMOVED else cell for cell in cells])
    if len(parts) == 1:
        return parts[0]
    return ["\n".join(map(cell_text, cells)) for cells in zip(*parts, strict=True)]


def _plain(column: pd.Series, is_shown: bool, decimal_comma: bool) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype == object or (is_shown and isinstance(column.dtype, pd.StringDtype)):
        cells = [cell_text(cell) if is_list(cell) else cell for cell in column.tolist()]
        if is_shown:
            cells = [_without_tags(cell) if isinstance(cell, str) else cell for cell in cells]
        column = pd.Series(cells, dtype=object)
    return typed(column, decimal_comma=True) if decimal_comma else column


def _without_tags(cell: str) -> str:
    return cell if without_markup(cell) == cell else plain_line(cell)


def _taken(source: str, export: str | None, roles: dict[str, Any], rows: int) -> str:
    parts = [f"the id from {roles['id']!r}" if "id" in roles else "row numbers as ids"]
    parts.append("the text from " + " + ".join(map(repr, roles["text"])))
    named = [role for role in ("references", "parent", "authors") if role in roles]
    parts += [f"the {role} from {roles[role]!r}" for role in named]
    kind = f" ({export})" if export else ""
    read = f"{rows:,} row{'s' * (rows != 1)}"
    return f"Read {read} of {source}{kind}, taking {', '.join(parts[:-1])} and {parts[-1]}."

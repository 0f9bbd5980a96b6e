"""A table from any source, as the fields and the metadata of its documents."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppl_topics.data.authors import lists_every_author
from ppl_topics.data.ids import as_text, id_key, id_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import (
    NO_NUMBER,
    cell_text,
    column_named,
    find_column,
    is_filled,
    is_list,
    listed,
    plain_name,
    typed,
    ungrouped,
)
from ppl_topics.io.exports import SCOPUS, WOS, Export, export_of, tidied, years_in
from ppl_topics.io.json_files import unnested
from ppl_topics.io.markup import plain_line, without_markup, without_notices
from ppl_topics.io.roles import ID_ROLES, REMOVED, find_roles

# In an export's metadata, the columns of these roles are named for them.
_RENAMED_ROLES = ("title", "authors", "year", "venue", "doi", "keywords", "citation_count", "type")
SHARED_ROLES = (*_RENAMED_ROLES, "date", "language", "author_ids", "volume", "page", "accession")
_TEXT_FIELDS = (
    *(*ID_ROLES, "title", "authors", "author_ids", "cited_name", "year", "type"),
    *("venue", "cited_venue", "volume", "page", "article", "citation_count", "database"),
)
_DATABASES = {"WOS:": WOS.name, "ISI:": WOS.name, "2-s2": SCOPUS.name}
LINKING_ROLES = ("references", "cited_by", "parent", "hyperlinks")
_SHOWN_ROLES = ("title", "venue", "keywords", "authors")
_NOTED_ROLES = ("title", "authors", "year", "venue", "doi", "type", "citation_count", "references")
# What Qualtrics and SurveyMonkey put in the further rows of their headers.
_SURVEY_HEADER = re.compile(r"""\{.ImportId.:.*|Response ?ID|Open-Ended Response""")
_FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ TZe%]*")
_NOTICE_TYPE = re.compile(
    r"(?i)(?:^|[;,/] *)((?:published )?errat(?:um|a)|corrigendum"
    r"|retraction (?:of publication|notice)|(?P<vague>correction|retraction))(?: *[;,/]|$)"
)
# "Correction for attenuation" and "Errata in medical journals" are papers.
_NOTICE_TITLE = re.compile(
    r"(?i)\[?(?:(?:errat(?:um|a)|corrigend(?:um|a)|(?:author|publisher) correction|"
    r"retraction not(?:ic)?e|notice of retraction)(?: *[^\w\s]| to\b| for\b|$)"
    r"|(?:correction|retraction)(?:(?: to| of)? *[:“\"]|s?\.?$| for \S+ et al))"
    r"|.*\((?:retraction of )?vol \w+, (?:pg|art no) \w+, \d{4}\)$"
)


@dataclass
class Records:
    """One row a document. `fields` has a column for each role; both frames share an index."""

    fields: pd.DataFrame
    metadata: pd.DataFrame
    columns: dict[str, Any]
    bibliographic: bool  # an export, or a table whose ids are DOIs
    is_export: bool
    has_ids: bool
    files: list[dict[str, Any]]  # as in `Screening`


def records_of(
    table: pd.DataFrame, source: str, chosen: dict[str, Any], like: Any, notes: list[str]
) -> Records:
    table = _without_extra_headers(table, source, notes)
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
    table = _with_roles_mended(table, roles)
    fields = _fields(table, roles, export is not None)
    wants_ids = chosen.get("id") is not False
    id_roles: list[str] = [role for role in ID_ROLES if role in roles and wants_ids]
    by_doi = not export and id_roles[:1] == ["doi"]
    bibliographic = bool(export or by_doi)
    fields["source"], fields["row"] = source, range(1, len(fields) + 1)
    if bibliographic:
        fields["database"], fields["number"] = _databases(fields, export, source)
    are_papers = bibliographic or {"title", "venue"} <= roles.keys()
    fields["notice"] = _notices(fields, are_papers) if are_papers or "type" in roles else ""
    if id_roles and bibliographic:
        used = next((role for role in id_roles if any(fields[role])), id_roles[0])
        fields["id"] = [
            next(filter(None, ids), f"{source}:{row}")
            for row, ids in enumerate(fields[id_roles].to_numpy().tolist(), 1)
        ]
        roles["id"] = roles[used]
    elif wants_ids and not id_roles:
        if table.columns[0] == "Unnamed: 0" and table.iloc[:, 0].is_unique:
            roles["id"] = table.columns[0]  # row names, as pandas and R save them
            fields["id"] = as_text(table.iloc[:, 0]).tolist()
        elif table.index.is_unique and not table.index.equals(fields.index):
            roles["id"] = table.index.name or "index"
            fields["id"] = as_text(table.index).tolist()
    if export:
        _require_content(fields, id_roles, source)
    kind = attrs.get("format", export.name if export else "")
    empty = [role for role in _NOTED_ROLES if not any(map(is_filled, fields.get(role, ())))]
    notes.append(_taken(source, kind, {r: roles[r] for r in roles if r not in empty}, len(table)))

    dropped = [*roles["text"], *(roles.get(r) for r in ("references", "cited_by", "hyperlinks"))]
    dropped += [roles.get("id")] if not export or "id" in id_roles else []
    kept = [roles.get(role) for role in ("title", "keywords", "authors", "year", "date", "venue")]
    names = {name: str(name) for name in table if name in kept or name not in dropped}
    for role in _RENAMED_ROLES if export else ():
        is_free = roles.get(role) in names and names[roles[role]] not in _RENAMED_ROLES
        if is_free and plain_name(role) not in map(plain_name, names.values()):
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
    columns |= {role: None for role in ("year", "date") if chosen.get(role) is False}
    if "author_ids" in columns and not lists_every_author(chosen.get("authors", "authors")):
        columns["author_ids"] = None  # they are not the ids of what was chosen
    columns["text"] = [str(name) for name in roles["text"]]
    columns.update({role: str(roles[role]) for role in ("id", "references") if role in roles})
    file = {"file": source, "format": kind, "records": len(table)}
    return Records(fields, metadata, columns, bibliographic, bool(export), "id" in fields, [file])


def _without_extra_headers(table: pd.DataFrame, source: str, notes: list[str]) -> pd.DataFrame:
    """A survey's export repeats its header, as questions and as codes. Other tables add units."""
    top = [list(map(cell_text, row)) for row in table.iloc[:200].to_numpy(object).tolist()]
    extra = 0
    for number, cells in enumerate(top[:2] if "export" not in table.attrs else [], 1):
        is_marked = any(map(_SURVEY_HEADER.fullmatch, cells)) or set("".join(cells)) == {"-"}
        is_marked = len(cells) > 2 and (is_marked or (not cells[0] and "Response" in cells))
        if is_marked or (extra == number - 1 and _labels_numbers(cells, top[2:])):
            extra = number
    if extra:
        notes.append(f"Left out {extra} more row{'s' * (extra > 1)} of the header of {source}.")
        is_numbered = table.index.equals(pd.RangeIndex(len(table)))
        return table.iloc[extra:].reset_index(drop=True) if is_numbered else table.iloc[extra:]
    return table


def _labels_numbers(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has words, and no figure, over the columns that hold only numbers or dates.

    One such word may be an answer, unless the row has nothing else but brackets.
    """
    labels, has_text = set(), False
    for cell, *column in zip(row, *below, strict=True):
        if cell.lower() in NO_NUMBER:
            continue
        filled = [value for value in column if value.lower() not in NO_NUMBER]
        if len(filled) > 1 and all(map(_FIGURES.fullmatch, filled)):
            labels.add(cell)
        elif filled and all(re.fullmatch(r"(?=\D*\d)\S+", code) for code in [cell, *filled]):
            return False  # it has an id, as the rows below have
        else:
            has_text |= not re.fullmatch(r"\(.*\)|\[.*\]", cell)
    return len(labels) > has_text and not any(map(_FIGURES.fullmatch, labels))


def _with_roles_mended(table: pd.DataFrame, roles: dict[str, Any]) -> pd.DataFrame:
    """Years, counts, volumes and pages as whole numbers, and titles with their subtitles."""
    table = table.copy(deep=False)
    for role in roles.keys() & {"year", "citation_count", "volume", "page", "article"}:
        table[roles[role]] = table[roles[role]].map(_whole_number)
    if "title" in roles and "subtitle" in roles:
        pairs = table[[roles["title"], roles["subtitle"]]].map(cell_text).to_numpy().tolist()
        table[roles["title"]] = [
            title if rest.lower() in title.lower() else f"{title}: {rest}" for title, rest in pairs
        ]
        if roles["title"] in roles["text"]:
            roles["text"] = [name for name in roles["text"] if name != roles["subtitle"]]
    return table


def _whole_number(cell: Any) -> Any:
    """pandas and spreadsheets save 1200 as 1200.0, 1,200 or 1.20E+03."""
    if isinstance(cell, str) and re.fullmatch(r"\d{1,9}[.,]00?|\d(?:[.,]\d+)?E\+\d\d", cell):
        return id_text(float(cell.replace(",", ".")))
    return ungrouped(cell)


def _fields(table: pd.DataFrame, roles: dict[str, Any], is_export: bool) -> pd.DataFrame:
    fields = pd.DataFrame({"text": _texts(table, roles, is_export)}, dtype=object)
    for role in (*_TEXT_FIELDS, *LINKING_ROLES):
        if role in roles:
            cells = table[roles[role]].tolist()
            cells = cells if role in LINKING_ROLES else map(cell_text, cells)
            fields[role] = pd.Series(
                map(plain_line, cells) if role in _SHOWN_ROLES else cells, dtype=object
            )
    if "year" in fields:
        fields["year"] = years_in(fields["year"])
    if "doi" in fields:
        fields["doi"] = [doi if id_key(doi).startswith("10.") else "" for doi in fields["doi"]]
    return fields


def _databases(fields: pd.DataFrame, export: Export | None, source: str) -> tuple[list[str], ...]:
    """Where each record is from, and its number there, after the name of the numbering.

    Any database may write RIS and BibTeX. There, a numbering is named by the database that the
    record gives, if any, and by the shape of the number.
    """
    named = export.name if export and export.signs else ""
    databases, numbers = [], []
    cells = fields.reindex(columns=["accession", "id", "database"], fill_value="").to_numpy()
    for accession, id, given in cells:
        known = _DATABASES.get(accession[:4], named)
        number = id_key(accession or (id if named else "")).replace("ISI:", "WOS:")
        databases.append(known or (source if export else ""))
        numbers.append(number and f"{known or given + re.sub('[0-9]', '0', number)}\n{number}")
    return databases, numbers


def _notices(fields: pd.DataFrame, are_papers: bool) -> list[str]:
    """Why each record is taken for an erratum or a retraction notice; blank if it is not."""
    reasons = []
    for kind, title in fields.reindex(columns=["type", "title"], fill_value="").to_numpy():
        if (found := _NOTICE_TYPE.search(kind)) and (are_papers or not found["vague"]):
            reasons.append(f"its type is {found[1]}")
        else:
            reasons.append("its title says so" * bool(are_papers and _NOTICE_TITLE.match(title)))
    return reasons


def _require_content(fields: pd.DataFrame, id_roles: list[str], source: str) -> None:
    described = [
        "text",
        *(role for role in ("title", "authors", *ID_ROLES[1:]) if role in fields),
    ]
    for row, (id, *cells) in enumerate(fields.reindex(columns=["id", *described]).to_numpy(), 1):
        if (not id_roles or id == f"{source}:{row}") and not "".join(cells).strip():
            raise InputError(f"Record {row:,} of {source} has no id, title, abstract or author.")


def _as_before(table: pd.DataFrame, like: Any) -> dict[str, Any]:
    """The columns that an earlier network was read with, if this table has them."""
    before = {} if like is None else like.columns
    names = set(map(plain_name, table))
    chosen = {}
    if "text" in before and names.issuperset(map(plain_name, before["text"])):
        chosen["text"] = before["text"]
    is_doi = "doi" in plain_name(before.get("id"))  # found again anyway, and may have blanks
    if "id" in before and plain_name(before["id"]) in names and not is_doi:
        chosen["id"] = column_named(table, before["id"])
    for role in ("title", "year", "venue"):
        if before.get(role) is not None and (name := find_column(table, before[role])) is not None:
            chosen[role] = name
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
    cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    return cell if without_markup(cell) == cell else plain_line(cell)


def _taken(source: str, export: str, roles: dict[str, Any], rows: int) -> str:
    parts = [f"the id from {roles['id']!r}" if "id" in roles else "row numbers as ids"]
    parts.append("the text from " + " + ".join(map(repr, roles["text"])))
    noted = (*_NOTED_ROLES, "date", "parent")
    words = {role: role.replace("_", " ").replace("doi", "DOI") for role in noted}
    parts += [f"the {word} from {roles[role]!r}" for role, word in words.items() if role in roles]
    found = {*roles, *["year"] * ("date" in roles)}
    missing = ", ".join(words[role] for role in _NOTED_ROLES if role not in found)
    kind = f" ({export})" if export else ""
    read = f"Read {rows:,} row{'s' * (rows != 1)} of {source}{kind}"
    taken = f"{read}, taking {', '.join(parts[:-1])} and {parts[-1]}."
    return taken + f" No column was found for: {missing}." * bool(missing)

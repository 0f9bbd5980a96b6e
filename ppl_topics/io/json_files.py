"""JSON and JSON Lines: the records inside whatever an API wraps them in, flattened to a table."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import cell_text, is_list, plain_name
from ppl_topics.io.files import File, parsing

# Where Semantic Scholar puts a cited or citing paper.
_WRAPPERS = ("citedPaper", "citingPaper")
# What stands for an object in a list: an author's name, or a reference's id or text.
_NAMES = ("author.display_name", "raw_author_name", "display_name", "name", "literal", "keyword")
_IDS = ("paperId", "externalIds.DOI", "lens_id", "id", "doi", "DOI", "unstructured", "title")
_NAME_PARTS = (("family", "given"), ("last_name", "first_name"), ("lastName", "firstName"))
_AUTHOR_LISTS = ("author", "authors", "authorships")
_AUTHOR_IDS = ("author.id", "authorId", "researcher_id", "ORCID", "orcid", "id")


def _whole(text: str) -> str:
    """JSON can hold half of a character, as where an emoji was cut in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _uninverted(index: Any) -> str:
    """OpenAlex gives an abstract as word -> its positions. In a table's cell, that is JSON text."""
    if not isinstance(index, dict | list) and not id_text(index):
        return ""
    index = dict((json.loads(index) if isinstance(index, str) else index) or {})
    placed = [(place, word) for word, places in index.items() for place in places or ()]
    return " ".join(word for _, word in sorted(placed))


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _first(flat: dict[str, Any], keys: Iterable[str]) -> str:
    return next((cell_text(flat[key]) for key in keys if flat.get(key)), "")


def _standing_for(flat: dict[str, Any]) -> str:
    for parts in _NAME_PARTS:
        if flat.get(parts[0]):
            name = ", ".join(cell_text(flat[part]) for part in parts if flat.get(part))
            return f"{_first(flat, ['non-dropping-particle'])} {name}".strip()
    if (text := _first(flat, _NAMES + _IDS)) or not flat.get("year"):
        return text
    # One of Crossref's references in parts, spelled as Scopus would.
    keys = ("author", "article-title", "volume-title", "journal-title", "volume", "first-page")
    clauses = ["p. " * (k == "first-page") + cell_text(flat[k]) for k in keys if flat.get(k)]
    return ", ".join([*clauses, f"({cell_text(flat['year'])})"])


def _item(value: Any, name: str, depth: int) -> str:
    if isinstance(value, str):
        return _whole(value.strip())
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(name)
    if isinstance(value, dict):
        return _standing_for(_flattened(value, name, depth))
    if isinstance(value, list | tuple):
        return " ".join(_item(inner, name, depth + 1) for inner in value)
    return _whole(id_text(value))


def _flattened(record: dict[str, Any], name: str, depth: int = 1) -> dict[str, Any]:
    """Objects become dotted columns, as in OpenAlex's own CSV, and lists hold text."""
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(name)
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key == "abstract_inverted_index":
            flat["abstract"] = id_text(record.get("abstract")) or _uninverted(value)
        elif isinstance(value, dict):
            prefix = "" if key in _WRAPPERS else f"{key}."
            flat.update((prefix + k, v) for k, v in _flattened(value, name, depth + 1).items())
        elif key in _AUTHOR_LISTS and isinstance(value, list) and any(map(_is_object, value)):
            people = [_flattened(item, name, depth + 1) for item in filter(_is_object, value)]
            named = [(text, person) for person in people if (text := _standing_for(person))]
            flat[key] = [text for text, _ in named]
            if any(ids := [_first(person, _AUTHOR_IDS) for _, person in named]):
                flat["author_ids"] = "; ".join(ids)
        elif isinstance(value, list):
            flat[key] = [text for item in value if (text := _item(item, name, depth + 1))]
        elif value is not None or key not in flat:
            flat[key] = _whole(value) if isinstance(value, str) else value
    return flat


def records_table(records: Iterable[Any], name: str, *, are_flat: bool = False) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    columns: set[str] = set()
    for record in records:
        if not isinstance(record, dict):
            raise InputError(f"{name} must hold one object a record, but has {record!r:.40}.")
        if row := record if are_flat else _flattened(record, name):
            rows.append(row)
            columns.update(row)
            limits.check_columns(len(columns), name)
    if not rows:
        raise InputError(f"{name} holds no records.")
    limits.require_memory(32 * len(rows) * len(columns), f"Reading {name}")
    return pd.DataFrame(rows, dtype=object)  # as objects, long integers keep every digit


def _nested(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.startswith(("{'", '{"', "[{'", '[{"')) and cell.endswith(("}", "]"))
    return isinstance(cell, dict) or (is_list(cell) and any(isinstance(i, dict) for i in cell))


def _parsed(cell: Any) -> Any:
    """An object or a list, from a cell that holds it as such, as JSON or as Python prints it."""
    if is_list(cell):
        return list(cell)
    if not (_nested(cell) and isinstance(cell, str)):
        return cell
    try:
        return json.loads(cell)
    except ValueError:
        try:
            return ast.literal_eval(cell)
        except (ValueError, SyntaxError):  # OpenAlex joins several objects with a bar
            return cell


def unnested(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table that was made of an API's records, flattened as the records themselves would be."""
    nested = [c for c in table if any(map(_nested, table[c].iloc[:1000].tolist()))]
    if not nested and "abstract_inverted_index" not in table:
        return table
    with parsing(name, "a table of nested records"):
        parsed = table.assign(**{column: table[column].map(_parsed) for column in nested})
        return records_table(parsed.to_dict("records"), name).set_axis(table.index)


_SPACE = re.compile(r"[\s\x1e\ufeff]*")
_PAGES = ("results", "data", "records", "documents", "papers", "works", "items", "nodes")
_OF_A_RECORD = {"id", "paperid", "doi", "title", "text", "abstract", "body"}
_WITHIN_A_RECORD = re.compile("author|referenc|citation|cite|keyword|concept|topic|location")
_OF_AN_ERROR = {"error", "errors", "message", "code", "status", "statuscode", "detail"}
_WRAPPINGS = 4


def _values(text: str) -> Iterator[Any]:
    """Each JSON value in the text: one for JSON, one a line for JSON Lines."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        value, position = decoder.raw_decode(text, position)
        yield value


def _familiar(record: Any, known: Collection[str]) -> int:
    return sum(plain_name(key) in known for key in record) if isinstance(record, dict) else 0


def _table_of(value: dict[str, Any], known: Collection[str]) -> list[Any] | None:
    """The records of a table as pandas saves it: by columns, by rows, or split."""
    parts = list(value.values())
    if {"columns", "data"} <= value.keys() <= {"columns", "data", "index"}:
        return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    if len(parts) < 2 or not all(isinstance(part, list | dict) for part in parts):
        return None
    if all(_familiar(part, known) > _familiar(value, known) for part in parts):
        return [{"id": key, **part} for key, part in value.items()]
    cells = [[*(part.values() if isinstance(part, dict) else part)] for part in parts]
    if len(set(map(len, parts))) == 1 and not all(isinstance(c[0], dict) for c in cells if c):
        return pd.DataFrame(value, dtype=object).to_dict("records")
    return None


def _contents(value: dict[str, Any], known: Collection[str], alone: bool) -> Any:
    """What an object wraps, or None if it is a record itself."""
    lists = {
        key: part
        for key, part in value.items()
        if isinstance(part, list) and (key in _PAGES or any(isinstance(i, dict) for i in part[:9]))
    }
    if _OF_A_RECORD.intersection(map(plain_name, value)):
        # A lone object with a title may be a collection; one of many is a record.
        inner = [part for key, part in lists.items() if not _WITHIN_A_RECORD.search(key.lower())]
        pages = [part for part in inner if len(part) > 1 and _familiar(part[0], _OF_A_RECORD) > 1]
        return max(pages, key=len) if alone and pages and "DOI" not in value else None
    if lists and (alone or lists.keys() & set(_PAGES) or not _familiar(value, known)):
        best = max(lists, key=lambda k: (_familiar(next(iter(lists[k]), 0), known), k in _PAGES))
        return lists[best]
    wrapped = [part for part in value.values() if isinstance(part, dict)]
    if wrapped and not _familiar(value, known) and (alone or {"data", "message"} & value.keys()):
        return value.get("data") or value.get("message") or max(wrapped, key=len)
    return None


def _records(value: Any, known: Collection[str], name: str, alone: bool, depth: int) -> Any:
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(name)
    if isinstance(value, list):
        for item in value:
            yield from _records(item, known, name, False, depth + 1)
    elif not isinstance(value, dict):
        yield from [value] * (value is not None)  # a batch has null for a paper that was not found
    elif alone and (table := _table_of(value, known)) is not None:
        yield from table
    elif depth < _WRAPPINGS and isinstance(inner := _contents(value, known, alone), list | dict):
        yield from _records(inner, known, name, alone, depth + 1)
    elif value and set(map(plain_name, value)) <= _OF_AN_ERROR and (alone or len(value) > 1):
        raise InputError(f"{name} holds a server's message in place of records: {value!r:.100}.")
    else:
        yield value


def read_json(file: File, known: Collection[str]) -> pd.DataFrame:
    """`known` holds the plain names of the fields that the wanted records may have."""
    with parsing(file.name, "JSON"):
        values = _values(file.text)
        first = list(islice(values, 2))
        if len(first) == 1 and isinstance(graph := first[0], dict) and "nodes" in graph:
            for key in sorted({"links", "edges"} & graph.keys()):
                file.notes.append(
                    f"Left out the {key!r} of {file.name}: give them as links=, or save the "
                    "graph as GraphML."
                )
        pages = (_records(v, known, file.name, len(first) < 2, 0) for v in chain(first, values))
        return records_table(chain.from_iterable(pages), file.name)

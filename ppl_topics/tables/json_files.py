"""JSON and JSON Lines: finding the records among whatever an API wraps them in."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.nested import records_table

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

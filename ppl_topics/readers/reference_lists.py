"""Splitting a cell of references into the references."""

import re
from collections.abc import Container
from typing import Any

from ppl_topics.readers.citations import BRACKETED_YEAR, DOI, LONGEST_REFERENCE, TAGGED
from ppl_topics.tables.ids import id_key, id_text
from ppl_topics.tables.lists import list_items

_SEPARATOR = re.compile(r"[;|\n](?<![Cc][Oo];(?=2-))")  # old Wiley DOIs end in ".CO;2-X"
_STARTS_WITH_NAME = re.compile(r"[^\d,]{2,40},? (?:[A-Z]\.-? ?){1,4}(?:,|$)")
# Dimensions writes [authors]|[their ids]|source|year|volume|issue|pages|DOI|id|times cited;
_DIMENSIONS = re.compile(r"\|(10\.\d+/[^|]*)?\|(pub\.\d+)")
# What a database writes for a work that it could not make out. Many different works share it.
_UNKNOWN = r"\[(?i:anonymous|no title captured|no author name available)\]|undefined"
_NO_WORK = re.compile(rf"(?:{_UNKNOWN})(?:, \(?\d{{4}}\)?)?(?:, [A-Z]+)?|\(\d{{4}}\)")


def split_references(cell: Any, ids: Container[str]) -> list[str]:
    """The references in one cell. `ids` holds the `id_key` of each document."""
    return [text for text in _entries(cell, ids) if not _NO_WORK.fullmatch(text) or text in ids]


def _entries(cell: Any, ids: Container[str]) -> list[str]:
    if isinstance(cell, str) and "|pub." in cell and (found := _DIMENSIONS.findall(cell)):
        return [id if id in ids else doi or id for doi, id in found]
    if (items := list_items(cell)) is not None:
        return items
    text = id_text(cell)
    if len(text) < LONGEST_REFERENCE and id_key(text) in ids:
        return [text]
    pieces = [piece for piece in map(str.strip, _SEPARATOR.split(text)) if piece]
    if BRACKETED_YEAR.search(text) and not any(map(TAGGED.match, pieces[:3])):
        return _rejoined([piece for piece in pieces if piece != "undefined"])
    if len(pieces) == 1 and not (TAGGED.match(text) and re.match("[^,]* |[^,]*, [A-Z]", text)):
        text = pieces[0]
        parts = [part for part in map(str.strip, text.split(",")) if part]
        if all(" " not in part or id_key(part) in ids for part in parts):
            return parts
        if all(id_key(word) in ids or re.search(r"\d", word) for word in text.split()):
            return text.split()
    return pieces


def _rejoined(pieces: list[str]) -> list[str]:
    """Scopus puts a semicolon between the authors of a reference, as well as after it."""
    references: list[list[str]] = []
    previous = ""
    for piece in pieces:
        ended = not previous or BRACKETED_YEAR.search(previous) or DOI.search(previous)
        if ended or (previous.count(" ") > 4 and _STARTS_WITH_NAME.match(piece)):
            references.append([])
        references[-1].append(piece)
        previous = piece
    return ["; ".join(reference) for reference in references]

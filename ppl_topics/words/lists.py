"""The user's own lists of words, and thesaurus, as values or in files."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.delimited import read_rows
from ppl_topics.tables.files import File
from ppl_topics.tables.formats import format_of
from ppl_topics.tables.workbooks import read_sheet

_THESAURUS_HEADER = {"label", "replaceby", "term", "word", "replacement", "from", "to"}


def word_list(given: Any, option: str) -> list[str]:
    """From a list, or from a file with one entry a line, or with commas between them."""
    if isinstance(given, str | PathLike):
        if not (file := File(given)).path.is_file():
            raise InputError(f"{option} must be a list or a file, and there is no file {given!s}.")
        text = re.sub(r"(?m)^#\s.*", "", file.text)
        given = filter(None, (entry.strip(' "') for entry in re.split("[\n\t,;]", text)))
    elif not isinstance(given, Iterable):
        raise InputError(f"{option} must be a list or a file, not {given!r}.")
    return sorted(map(str, given))


def thesaurus_pairs(given: Any) -> list[list[str]]:
    """Each term and what replaces it, from a dict or from a table such as VOSviewer's."""
    if isinstance(given, str | PathLike):
        file = File(given)
        if format_of(file) == "excel":
            rows = read_sheet(file, _THESAURUS_HEADER).cells
        else:
            rows = read_rows(file.text, file.name, _THESAURUS_HEADER, headed=False).cells
        given = rows[set(map(plain_name, filter(None, rows[0]))) <= _THESAURUS_HEADER :]
    elif not isinstance(given, Iterable):
        raise InputError(f"thesaurus must be a dict or a file, not {given!r}.")
    found: dict[str, str] = {}
    for row in given.items() if isinstance(given, Mapping) else given:
        cells = [] if isinstance(row, str) else [" ".join(str(c or "").split()) for c in row]
        if not cells or not cells[0] or any(cells[2:]):
            raise InputError(f"A thesaurus has a term and its replacement, not {row!r:.80}.")
        term, replacement = [*cells, ""][:2]
        if found.setdefault(term, replacement) != replacement:
            raise InputError(
                f"The thesaurus replaces {term!r} by both {found[term]!r} and {replacement!r}."
            )
    for term in found:  # a replacement may itself be replaced
        path, last = {term}, term
        while (following := found.get(last, last)) != last:
            if following in path:
                raise InputError(f"The thesaurus goes round in a circle from {term!r}.")
            path.add(last := following)
        found.update((each, last) for each in path - {last})
    return [[term, replacement] for term, replacement in found.items()]

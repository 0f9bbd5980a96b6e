"""Scopus writes a cell for each of a paper's funding texts, however many its header names."""

import re
from itertools import chain
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name

_LAST_CELLS = {"eid": re.compile(r"2-s2\.0-\d+"), "source": re.compile("Scopus")}
_REFERENCES = re.compile(r"\(\d{4}\).{0,200}\bpp?\. \d|\bpp?\. \d.{0,30}\(\d{4}\)")


def _shift(row: list[Any], names: list[str], padded: bool) -> int:
    """How far right of their columns the cells after the funding stand."""
    for name, pattern in _LAST_CELLS.items():
        if name in names:
            own = names.index(name)
            for place in chain([own] * (own < len(row)), reversed(range(len(row)))):
                if isinstance(row[place], str) and pattern.fullmatch(row[place].strip()):
                    return place - own
    return 0 if padded or _LAST_CELLS.keys() & names else len(row) - len(names)


def _fault(name: str, row: list[Any], cause: str) -> InputError:
    return InputError(f"In {name}, the row that starts {str(row[0])[:40]!r} {cause}.")


def realign(header: list[Any], rows: list[list[Any]], padded: bool, name: str) -> int:
    """Move the rows' cells under their columns, and count the rows that needed it.

    `padded` rows come from a spreadsheet, so their length says nothing.
    """
    names = [plain_name(cell) for cell in header]
    while names and not names[-1]:
        names.pop()
    funding = [place for place, name in enumerate(names) if name.startswith("funding")]
    if not funding or not {"eid", "sourcetitle", "authorsid"} & set(names):
        return 0
    start, end, moved = funding[0], funding[-1] + 1, 0
    for row in rows:
        if not (shift := _shift(row, names, padded)):
            continue
        if end + shift < start:
            raise _fault(name, row, f"lacks {-shift} cells, more than its funding could explain")
        if shift < 0:
            row[end + shift : end + shift] = [""] * -shift
        else:
            texts = [cell for cell in row[end - 1 : end + shift] if isinstance(cell, str) and cell]
            if any(map(_REFERENCES.search, texts)):
                cause = "a quotation mark in its references is not doubled"
                raise _fault(name, row, f"has {shift} more cells than the header: {cause}")
            row[end - 1 : end + shift] = [" ".join(texts)]
        while len(row) > len(header) and not (isinstance(row[-1], str) and row[-1]):
            row.pop()
        moved += 1
    return moved

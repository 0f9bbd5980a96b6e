"""The same work, exported twice or by two databases, becomes one document."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.readers.citations import DISTINCTIVE_TITLE, first_author, folded
from ppl_topics.readers.records import Records
from ppl_topics.tables.ids import id_key
from ppl_topics.tables.lists import cell_text


def aliases_of(fields: pd.DataFrame) -> list[list[str]]:
    """For each row, the ids it goes by."""
    roles = [role for role in ("id", "doi", "accession") if role in fields]
    return [[id_key(name) for name in row if name] for row in fields[roles].to_numpy().tolist()]


def first_rows(records: Records) -> list[int]:
    """For each row, the first row that describes the same work."""
    roles = ["id", "text", "doi", "title", "year", "authors", "volume", "page"]
    rows = records.fields.reindex(columns=roles, fill_value="").to_numpy().tolist()
    first = list(range(len(rows)))
    dois = [id_key(row[2]) for row in rows]
    pages = [re.split("[-–]", row[-1].lower())[0].strip() for row in rows]
    volumes = [folded(row[-2]) for row in rows]
    seen: dict[Any, int] = {}

    def root(row: int) -> int:
        while first[row] != row:
            first[row] = first[first[row]]
            row = first[row]
        return row

    for row, names in enumerate(aliases_of(records.fields)):
        id, text, _, title, year, authors, *_ = rows[row]
        keys: list[Any] = list(names) if records.bibliographic else [id]
        if records.bibliographic and year and (title := folded(title)):
            work = (title, year, first_author(authors)[0])
            if len(title) >= DISTINCTIVE_TITLE:
                keys.append(work)
            elif volumes[row] and pages[row]:
                keys.append((*work, volumes[row], pages[row]))
        for key in keys:
            low, high = sorted([root(seen.setdefault(key, row)), root(row)])
            if not records.bibliographic and cell_text(rows[low][1]) != cell_text(text):
                raise InputError(f"Duplicate id {id!r}: the files give it two different texts.")
            differ = any(m[low] and m[high] and m[low] != m[high] for m in (dois, volumes, pages))
            if isinstance(key, tuple) and differ:
                continue  # namesakes, such as a conference paper and its journal version
            first[high], dois[low] = low, dois[low] or dois[high]
    return [root(row) for row in range(len(rows))]


def merged(records: Records, first: list[int]) -> Records:
    """Each work keeps its first row, with gaps filled from its others, and the longest text."""
    others = defaultdict(list)
    for row, kept in enumerate(first):
        if row != kept:
            others[kept].append(row)
    if not others:
        return records
    keep = [row for row, kept in enumerate(first) if row == kept]

    def combined(table: pd.DataFrame, longest: str | None = None) -> pd.DataFrame:
        columns = {}
        for name in table:
            cells = table[name].tolist()
            for kept, rows in others.items():
                if name == longest:
                    choices = [cells[row] for row in [kept, *rows]]
                    cells[kept] = max(choices, key=lambda cell: len(cell_text(cell)))
                elif not cell_text(cells[kept]):
                    filled = (cells[row] for row in rows if cell_text(cells[row]))
                    cells[kept] = next(filled, cells[kept])
            columns[name] = pd.Series([cells[row] for row in keep], dtype=object)
        return pd.DataFrame(columns, index=range(len(keep)))

    return replace(
        records, fields=combined(records.fields, "text"), metadata=combined(records.metadata)
    )

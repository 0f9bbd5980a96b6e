"""Finding a table's header among the titles and empty rows that people leave around it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.files import File

SEARCHED_ROWS = 50


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int]:
    """The row where the table starts, and how many `known` column names it holds."""
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    best, most, widest = 0, 0, 0
    for number, cells in enumerate(filled):
        names = len({plain_name(cell) for cell in cells if len(cell) < 80}.intersection(known))
        # One familiar word may be a mere value, unless only narrower rows stand above it.
        if names > most and (names > 1 or len(cells) > widest):
            best, most = number, names
        elif names == most == 1 and len(filled[best]) == 1 < len(cells):
            best = number  # the row above was a title
        widest = max(widest, len(cells))
    if most or not widest:
        return best, most
    usual = Counter(len(cells) for cells in reversed(filled) if cells).most_common(1)[0][0]
    # A header has no name over the row names that pandas and R save.
    corners = [bool(cells) and not row[0].strip() for row, cells in zip(rows, filled, strict=True)]
    spare = sum(corners) == 1
    return next(n for n, cells in enumerate(filled) if len(cells) + spare * corners[n] >= usual), 0


def without_empty_rows(grid: pd.DataFrame) -> pd.DataFrame:
    empty = grid.index
    for column in grid:
        empty = empty[grid.loc[empty, column].str.strip() == ""]
        if empty.empty:
            return grid
    return grid.drop(empty)


def is_footer(row: Iterable[str]) -> bool:
    """A row of totals, or the end of a code fence."""
    first, *others = (cell.strip() for cell in row)
    if first == "```":
        return not any(others)
    sums = [cell for cell in others if cell]
    is_total = re.fullmatch(r"(grand )?totals?:?", first, re.IGNORECASE)
    return bool(is_total and sums and not re.search(r"[^\W\d]", "".join(sums)) and not others[0])


def with_header(grid: pd.DataFrame, file: File) -> pd.DataFrame:
    """A grid of text, with its first row as the column names."""
    header, body = grid.iloc[0], grid.iloc[1:]
    if len(body) > 1 and is_footer(body.iloc[-1]):
        file.notes.append(f"Left out the last row of {file.name}, {body.iat[-1, 0]!r}.")
        body = body.iloc[:-1]
    repeats = body[body.iloc[:, 0].str.lstrip("\ufeff") == header.iloc[0]]  # files joined by `cat`
    if grid.shape[1] > 1 and not repeats.empty:
        body = body.drop(repeats.index[(repeats == header).iloc[:, 1:].all(axis=1)])
    last_named = max(column for column, cell in header.items() if cell.strip())
    names = {}
    seen: Counter[str] = Counter()
    for column, cell in header.items():
        cell = " ".join(cell.split())
        if not cell:
            values = body[column][body[column].str.strip() != ""]
            if values.empty:
                continue
            if column > last_named:
                raise InputError(
                    f"In {file.name}, the row that starts {body.at[values.index[0], 0][:40]!r} "
                    "has more cells than the header: quote any cell that holds the separator."
                )
            cell = f"Unnamed: {column}"
        names[column] = cell + "_" * seen[cell]  # still the same name, so taking it is ambiguous
        seen[cell] += 1
    return body[list(names)].rename(columns=names).reset_index(drop=True)

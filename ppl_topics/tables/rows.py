"""Rows of cells as a file has them, and whether they line up under its header."""

import re
from dataclasses import dataclass

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.headers import is_footer

_NUMBER = re.compile(r"[-+]?[\d.,]+")
_SAMPLE = 1000


@dataclass
class Rows:
    """The header, and then the rows that are not empty."""

    cells: list[list[str]]
    lines: list[int] | None = None  # where each row starts; None in a sheet, whose cells stay put
    decimal_comma: bool = False

    def grid(self, name: str) -> pd.DataFrame:
        """With short rows padded."""
        width = max(map(len, self.cells))
        limits.check_columns(width, name)
        limits.require_memory(24 * width * len(self.cells), f"Reading {name}")
        padded = [row + [""] * (width - len(row)) for row in self.cells]
        grid = pd.DataFrame(padded, dtype=object)
        grid.attrs["decimal_comma"] = self.decimal_comma
        return grid

    def fault(self, row: int, name: str, cause: str) -> InputError:
        where = f"row {row + 1:,}" if self.lines is None else f"line {self.lines[row]:,}"
        opening = self.cells[row][0][:40]
        return InputError(f"In {name}, {where}, which starts {opening!r}, {cause}.")


def _kind(cell: str) -> str:
    return "number" if _NUMBER.fullmatch(cell) else "prose" if cell.count(" ") > 3 else "word"


def require_aligned(rows: Rows, name: str, notes: list[str]) -> None:
    """Refuse a row whose cells cannot be told to stand under their own column names."""
    header = rows.cells[0]
    width = max(column for column, cell in enumerate(header) if cell.strip()) + 1
    short = []
    for number, row in enumerate(rows.cells):
        if len(row) > width and any(map(str.strip, row[width:])):
            stray = next((cell for cell in row if cell.count('"') % 2), None)
            cure = (
                "quote any cell that holds the separator"
                if stray is None
                else f"double the quotation mark in {stray[-40:]!r}"
            )
            cause = f"has more cells than the header ({len(row):,}, not {width:,}): {cure}"
            raise rows.fault(number, name, cause)
        if len(row) < width and not (row is rows.cells[-1] and is_footer(row)):
            short.append(number)
    if not short or rows.lines is None:
        return
    # Some programs leave out the empty cells that end a row. Then no row ends with one.
    whole = [row for row in rows.cells[1:] if len(row) >= width]
    trims = all(row[width - 1].strip() for row in whole)
    kinds = [
        {_kind(row[column]) for row in whole[:_SAMPLE] if row[column]} for column in range(width)
    ]
    for number in short:
        row = rows.cells[number]
        fits = (not cell or _fits(cell, seen) for cell, seen in zip(row, kinds, strict=False))
        if not (trims and len(row) > 1 and all(fits)):
            cure = "the file is cut short" if row is rows.cells[-1] else "a line break splits it"
            cause = f"has fewer cells than the header ({len(row):,}, not {width:,})"
            raise rows.fault(number, name, f"{cause}: a cell is missing, or {cure}")
    notes.append(f"Rows of {name} that end early, whose last cells count as empty: {len(short):,}.")


def _fits(cell: str, seen: set[str]) -> bool:
    return not seen or _kind(cell) in seen

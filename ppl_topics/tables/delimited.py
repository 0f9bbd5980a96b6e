"""Text with one row a line: CSV, TSV and their relatives, as a grid of text."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.files import parsing
from ppl_topics.tables.headers import SEARCHED_ROWS, find_header, without_empty_rows
from ppl_topics.tables.rows import Rows

_SAMPLE = 130_000  # below the csv module's limit for one field
_LINE = re.compile(r".*\n|.+")


@dataclass
class _Layout:
    separator: str
    skipped: int  # lines above the table
    width: int
    merit: tuple[float, ...]


def _layout(sample: str, separator: str, known: Collection[str]) -> _Layout:
    """How the text would read with this separator, and how believable that is."""
    lines = sample.split("\n")
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, starts, line = [], [], 0
    for row in reader:
        if any(cell.strip() for cell in row):
            rows.append(row)
            starts.append(line)
        line = reader.line_num
        if len(rows) == SEARCHED_ROWS:
            break
    if not rows:
        return _Layout(separator, 0, 1, (-1,))
    header, names = find_header(rows, known)
    widths = [len(row) for row in rows[header:]]
    if separator == " " and (
        widths[0] > max(widths[1:], default=widths[0]) or "," in lines[starts[header]]
    ):
        names = 0  # the words of longer names, such as "Source paper"
    regular = widths.count(widths[0]) / len(widths if names else rows)
    return _Layout(separator, starts[header], max(widths), (names, widths[0] > 1, regular))


def _quoting(text: str, layout: _Layout, name: str) -> int:
    """A stray opening quote would swallow rows. In a tab-separated file, it is just a quote."""
    separator, tabs = re.escape(layout.separator), layout.separator == "\t"
    fields = rf'[{separator}\n] *+"((?:[^"]++|"")*+)("(?= *+(?:[{separator}\n]|$)))?'
    spans_lines = False
    for match in re.finditer(fields, f"\n{text}") if '"' in text else ():
        field, closed = match.groups()
        spans_lines |= "\n" in field
        if tabs and not closed:
            return csv.QUOTE_NONE
        if not closed and "\n" in field:
            line = layout.skipped + text.count("\n", 0, match.start()) + 1
            raise InputError(f"In {name}, the quote that opens on line {line:,} is never closed.")
    if tabs and spans_lines:  # two stray quotes can pair up; then every line is still a whole row
        lines = [line for line in text.split("\n")[1:] if line]
        if len({line.count("\t") for line in lines}) == 1:
            return csv.QUOTE_NONE
    return csv.QUOTE_MINIMAL


def _body(
    text: str, name: str, known: Collection[str], separators: str, headed: bool = True
) -> tuple[str, _Layout]:
    """The text from the header down."""
    text = text.lstrip("\n") if text.startswith("\n" * SEARCHED_ROWS) else text
    layouts = [_layout(text[:_SAMPLE], separator, known) for separator in separators]
    layout = max(layouts, key=lambda layout: layout.merit)
    limits.check_columns(layout.width, name)
    if not headed and layout.merit[0] < 2:
        layout.skipped = 0
    text = text[sum(map(len, islice(io.StringIO(text[:_SAMPLE]), layout.skipped))) :]
    cells = (text.count("\n") + 1) * layout.width  # short rows are padded
    limits.require_memory(24 * cells if cells > len(text) else 0, f"Reading {name}")
    return text, layout


def read_rows(text: str, name: str, known: Collection[str], *, headed: bool = True) -> Rows:
    """Each row with just the cells that it has, so that a short or long one can be seen.

    Unless it is `headed`, a table without familiar column names starts on the first line.
    """
    cells, lines = [], []
    longest_field = csv.field_size_limit(2**31 - 1)
    try:
        with parsing(name, "a table"):
            text, layout = _body(text, name, known, ",\t;|", headed)
            reader = csv.reader(
                (line[0] for line in _LINE.finditer(text)),
                delimiter=layout.separator,
                quoting=_quoting(text, layout, name),  # type: ignore[arg-type]
                skipinitialspace=True,
            )
            line = 0
            for row in reader:
                if any(map(str.strip, row)):
                    cells.append(row)
                    lines.append(layout.skipped + line + 1)
                line = reader.line_num
    finally:
        csv.field_size_limit(longest_field)
    if not cells:
        raise InputError(f"{name} is empty.")
    return Rows(cells, lines, decimal_comma=layout.separator == ";")


def read_grid(text: str, name: str, known: Collection[str]) -> pd.DataFrame:
    """A long, narrow list, in less memory than its rows would take. White space may separate."""
    with parsing(name, "a table"):
        text, layout = _body(text, name, known, "\t;,| ")
        grid = pd.read_csv(
            io.BytesIO(b"\n" * layout.skipped + text.encode()),  # errors keep their line numbers
            sep=r"\s+" if layout.separator == " " else layout.separator,
            quoting=_quoting(text, layout, name),
            names=range(layout.width + 1),  # one spare, for rows that end with a separator
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    if not isinstance(grid.index, pd.RangeIndex):
        raise InputError(f"The first row of {name} cannot be split into columns: check its quotes.")
    grid = without_empty_rows(grid)
    if grid.empty:
        raise InputError(f"{name} is empty.")
    grid.attrs["decimal_comma"] = layout.separator == ";"
    return grid

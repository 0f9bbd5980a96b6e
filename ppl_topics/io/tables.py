"""Tables in text, workbooks and Parquet: the rows, and the header among titles and empty rows."""

import csv
import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import plain_name
from ppl_topics.io.files import OLD_WORKBOOK, File, parsing
from ppl_topics.io.json_files import records_table

_Sheet = Callable[[], Iterator[list[str]]]

SEARCHED_ROWS = 50
_SAMPLED_ROWS = 1000
_SAMPLE = 130_000  # characters, below the csv module's limit for one field
_EXCEL_ROWS = 2**20
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_LINE = re.compile(r".*\n|.+")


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
        {_kind(row[column]) for row in whole[:_SAMPLED_ROWS] if row[column]}
        for column in range(width)
    ]
    for number in short:
        row = rows.cells[number]
        pairs = zip(row, kinds, strict=False)
        fits = (_kind(cell) in seen for cell, seen in pairs if cell and seen)
        if not (trims and len(row) > 1 and all(fits)):
            cure = "the file is cut short" if row is rows.cells[-1] else "a line break splits it"
            cause = f"has fewer cells than the header ({len(row):,}, not {width:,})"
            raise rows.fault(number, name, f"{cause}: a cell is missing, or {cure}")
    notes.append(f"Rows of {name} that end early, whose last cells count as empty: {len(short):,}.")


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


def _shown(value: Any, number_format: str | None) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = id_text(value)
    if not isinstance(value, str) and text.isdigit() and re.fullmatch("00+", number_format or ""):
        return text.zfill(len(number_format or ""))  # 7, shown as 007
    return text


def _xlsx_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the stated size is often wrong, and may be enormous
    for row in islice(sheet.iter_rows(), _EXCEL_ROWS):
        yield [
            _shown(cell.value, cell.number_format) if cell.data_type != "e" else "" for cell in row
        ]


def _xlsx_sheets(file: File) -> dict[str, _Sheet]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: partial(_xlsx_rows, sheet) for sheet in visible}


def _xls_sheets(file: File) -> dict[str, _Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=file.data, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
    )

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _shown(xlrd.xldate_as_datetime(cell.value, book.datemode), "")
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
            return _shown(cell.value, style.format_str if style else "")
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return str(bool(cell.value))
        return "" if cell.ctype == xlrd.XL_CELL_ERROR else id_text(cell.value)

    def rows(sheet: Any) -> Iterator[list[str]]:
        return ([shown(cell) for cell in row] for row in sheet.get_rows())

    return {sheet.name: partial(rows, sheet) for sheet in book.sheets() if not sheet.visibility}


def _filled_rows(sheet: _Sheet) -> Iterator[list[str]]:
    for cells in sheet():
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield cells


def read_sheet(file: File, known: Collection[str]) -> Rows:
    """From the header down, of the first sheet with the most `known` column names."""
    with parsing(file.name, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        sheets = (_xls_sheets if file.data.startswith(OLD_WORKBOOK) else _xlsx_sheets)(file)
        found = []
        for title, sheet in sheets.items():
            if top := [*islice(_filled_rows(sheet), SEARCHED_ROWS)]:
                found.append((title, *find_header(top, known)))
        if not found:
            raise InputError(f"{file.name} is empty.")
        title, header, _ = max(found, key=lambda candidate: candidate[2])
        if len(found) > 1:
            file.notes.append(f"Read the sheet {title!r} of {file.name}, and no other.")
        rows, width = [], 0
        for row in islice(_filled_rows(sheets[title]), header, None):
            rows.append(row)
            width = max(width, len(row))
            if len(rows) % 1024 == 0:
                limits.require_memory(32 * width * len(rows), f"Reading {file.name}")
        return Rows(rows)


def read_parquet(file: File) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    with parsing(file.name, "Parquet"):
        source = parquet.ParquetFile(io.BytesIO(file.data))
        about = source.metadata
        limits.check_columns(about.num_columns, file.name)
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        size = max(size, 8 * about.num_rows * about.num_columns)
        limits.check_decompressed(size, len(file.data), file.name)
        batches, size = [], 0
        # A repeated value is stored once, so only reading shows the real size.
        for batch in source.iter_batches(batch_size=256, use_threads=False):
            batches.append(batch)
            size += batch.nbytes
            limits.check_decompressed(size, len(file.data), file.name)
            if len(batches) % 64 == 1:
                limits.require_memory(4 * size, f"Reading {file.name}")
        table = pa.Table.from_batches(batches, source.schema_arrow)
        table = table.select([name for name in table.column_names if name != "__index_level_0__"])
        if any(pa.types.is_nested(field.type) for field in table.schema):
            return records_table(table.to_pylist(), file.name)
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=True, use_threads=False)

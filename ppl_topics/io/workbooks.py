"""Binary tables: Excel workbooks and Parquet files."""

import datetime
import io
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError
from ppl_topics.io.delimited import SEARCHED_ROWS, Rows, find_header
from ppl_topics.io.files import OLD_WORKBOOK, File, parsing
from ppl_topics.io.json_files import records_table

_EXCEL_ROWS = 2**20
_Sheet = Callable[[], Iterator[list[str]]]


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

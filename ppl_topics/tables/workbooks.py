"""Excel workbooks, as a grid of text."""

import datetime
import io
import re
import warnings
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.headers import SEARCHED_ROWS, find_header
from ppl_topics.tables.ids import id_text

_EXCEL_ROWS = 2**20


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    return "" if value is None or cell.data_type == "e" else id_text(value)


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the stated size is often wrong, and may be enormous
    for row in islice(sheet.iter_rows(), _EXCEL_ROWS):
        cells = [_shown(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield cells


def read_sheet(file: File, known: Collection[str]) -> pd.DataFrame:
    """From the header down, of the first sheet with the most `known` column names."""
    import openpyxl

    with parsing(file.name, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
        found = []
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible" and (top := [*islice(_rows(sheet), SEARCHED_ROWS)]):
                found.append((sheet, *find_header(top, known)))
        if not found:
            raise InputError(f"{file.name} is empty.")
        sheet, header, _ = max(found, key=lambda candidate: candidate[2])
        if len(found) > 1:
            file.notes.append(f"Read the sheet {sheet.title!r} of {file.name}, and no other.")
        rows, width = [], 0
        for row in islice(_rows(sheet), header, None):
            rows.append(row)
            width = max(width, len(row))
            if len(rows) % 1024 == 0:
                limits.require_memory(32 * width * len(rows), f"Reading {file.name}")
        return pd.DataFrame(rows, dtype=str).fillna("")

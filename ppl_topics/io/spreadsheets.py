"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from ppl_topics.data.ids import id_text
from ppl_topics.io.columns import plain_name
from ppl_topics.io.files import File, format_of

_TRIGGER = "[=+@＝＋－＠-]"
_FORMULA = rf"^(?:[\s\p{{Z}}\p{{C}}]*{_TRIGGER}|[\t\r])"
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
# Where the list separator is not a comma, quotes are no help: "a;=1+1" splits into two cells.
_INNER_FORMULA = rf'([;\t\r\n])("*{_TRIGGER})'
# There, too, a bare -1 would make one formula of the rest of its line.
_NEEDS_QUOTES = r'[,";\t\r\n]|^[+-]'
_ROWS_AT_ONCE = 50_000


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str]) -> None:
    """Write the columns, without the index, as UTF-8. Numbers read back exactly.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. A file that is not
    plain ASCII starts with a byte order mark, without which Excel garbles accents.
    """
    names = _inert(pd.Series(table.columns.map(str)))
    columns = [
        pa.array(column, from_pandas=True) if column.dtype.kind in "iuf" else _inert(column)
        for _, column in table.items()
    ]
    with ExitStack() as stack:
        if isinstance(target, str | PathLike):
            texts = (each for each in (names, *columns) if pa.types.is_large_string(each.type))
            is_ascii = all(
                compute.all(compute.string_is_ascii(x), min_count=0).as_py() for x in texts
            )
            encoding = "utf-8" if is_ascii else "utf-8-sig"
            target = stack.enter_context(Path(target).open("w", encoding=encoding, newline=""))
        _write_rows([names[i : i + 1] for i in range(len(names))], target)
        _write_rows(columns, target)


def topic_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The index as a column, then topic_0, topic_1, ..."""
    return table.add_prefix("topic_").reset_index()


def read_back(path: str | PathLike[str], known: Sequence[str]) -> pd.DataFrame:
    """A table as text, however a spreadsheet saved it. `known` names some of its columns."""
    from ppl_topics.io.sources import read_table

    file = File(path)
    table = read_table(file, format_of(file), set(map(plain_name, known)))
    return table.map(lambda cell: without_guards(id_text(cell)))


def without_guards(text: str) -> str:
    """A cell as it was before `write_csv` put apostrophes into it."""
    return re.sub(rf"(^|[;\t\r\n])'(?=[\s\"]*{_TRIGGER})", r"\1", text)


def _inert(column: pd.Series) -> pa.Array:
    texts = pa.array(column.astype("string[pyarrow]")).cast(pa.large_string())
    is_formula = compute.and_not(
        compute.match_substring_regex(texts, _FORMULA),
        compute.match_substring_regex(texts, _NUMBER),
    )
    texts = compute.replace_substring_regex(texts, _INNER_FORMULA, r"\1'\2")
    return compute.if_else(is_formula, compute.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _write_rows(columns: list[pa.Array], file: IO[str]) -> None:
    """Arrow quotes all text or none."""
    quoted = any(
        compute.any(compute.match_substring_regex(column, _NEEDS_QUOTES)).as_py()
        for column in columns
        if pa.types.is_large_string(column.type)
    )
    options = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    for rows in pa.table(columns, [""] * len(columns)).to_batches(_ROWS_AT_ONCE):
        text = pa.BufferOutputStream()
        csv.write_csv(rows, text, options)
        file.write(text.getvalue().to_pybytes().decode())

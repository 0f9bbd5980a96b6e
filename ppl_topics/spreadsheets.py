"""CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import re
from os import PathLike
from typing import IO, Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str]) -> None:
    """Write the columns, without the index, as UTF-8."""
    texts = [name for name, column in table.items() if column.dtype.kind not in "biufMm"]
    safe = table.copy(deep=False)
    for name in texts:
        safe[name] = table[name].astype(object).map(inert)
    # Where the list separator is a semicolon, only quotes keep "a;=1+1" in one cell.
    risky = any(safe[name].astype(str).str.contains(r"[;\t\r]").any() for name in texts)
    quoting = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    safe.rename(columns=inert).to_csv(target, index=False, quoting=quoting, lineterminator="\n")

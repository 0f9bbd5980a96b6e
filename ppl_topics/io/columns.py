"""Column names as people write them, and cells of text that hold numbers or lists."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError

_LISTS = (list, tuple, set, np.ndarray)
_ITEM = r"""'([^']*+)'|"([^"]*+)"|([^\s,'"\[\]]++)"""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+,?\s*+)*+\]")
_PRINTED_OTHERWISE = re.compile(r"(?s)(?:c\(|\{|\((?='))(.*)[)}]")  # R's vector, a set, a tuple
NO_NUMBER = ["", "na", "n/a", "nan", "null", "none", "-", "#n/a", "#div/0!", "#value!", "#ref!"]
_NO_NUMBER = f"(?:{'|'.join(NO_NUMBER)})"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
_ODD_SHARE = 0.05
_GROUP_MARKS = " '’\u00a0\u202f"
_GROUPED = re.compile(rf"[1-9][0-9]{{0,2}}(?:[.,{_GROUP_MARKS}][0-9]{{3}})+")


def is_list(cell: Any) -> bool:
    return isinstance(cell, _LISTS)


def list_items(cell: Any) -> list[str] | None:
    """The items of a list, or of one that was saved as text: `['a', 'b']`. None for other cells."""
    if is_list(cell):
        items = sorted(cell, key=str) if isinstance(cell, set) else cell
        return [text for item in items if (text := id_text(item))]
    if isinstance(cell, str) and (other := _PRINTED_OTHERWISE.fullmatch(cell)):
        cell = f"[{other[1]}]"
    if isinstance(cell, str) and cell.startswith("[") and _PRINTED_LIST.fullmatch(cell):
        found = re.findall(_ITEM, cell)
        if "," in cell or not any(bare and not re.search(r"\d", bare) for *_, bare in found):
            return [text for item in found if (text := "".join(item).strip())]
    return None


def cell_text(cell: Any) -> str:
    return "; ".join(list_items(cell) or ()) if is_list(cell) else id_text(cell)


def is_filled(cell: Any) -> bool:
    return bool(len(cell) if is_list(cell) else id_text(cell))


def plain_name(name: Any) -> str:
    """`Paper_Title`, `paperTitle` and ` PAPER TITLE` are all `papertitle`."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def name_words(name: Any) -> set[str]:
    """`Paper_Title` and `paperTitle` both have the words `paper` and `title`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return set(re.findall(r"[^\W_]+", spaced.lower()))


def find_column(columns: Iterable[Any], name: Any) -> Any:
    """The column of that name, or else the only one that differs from it in case or punctuation."""
    columns = list(columns)
    if name in columns:
        return name
    matches = [column for column in columns if plain_name(column) == plain_name(name)]
    return matches[0] if len(matches) == 1 else None


def column_named(columns: Iterable[Any], name: Any) -> Any:
    """As `find_column`, for a column that must be there."""
    if (column := find_column(columns := list(columns), name)) is None:
        raise InputError(f"There is no column {name!r}; the columns are {listed(columns)}.")
    return column


def listed(names: Iterable[Any], most: int = 30) -> str:
    shown = [repr(str(name)[:60]) for name in names]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def _number_pattern(point: str) -> tuple[str, str]:
    """A number with this decimal mark, and the marks that may group its thousands."""
    groups = _GROUP_MARKS + ("," if point == "." else ".")
    whole = f"(?:0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}}){{1,4}})"
    number = f"[-+]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
    return number, groups


def _read_numbers(cells: pd.Series, point: str) -> pd.Series | None:
    """The cells as numbers with this decimal mark, if every one of them can be read so."""
    number, groups = _number_pattern(point)
    if not all(re.fullmatch(number, cell.translate(_FULL_WIDTH)) for cell in cells.array[:20]):
        return None
    if cells.str.contains("[０-９]").any():
        cells = cells.str.translate(_FULL_WIDTH)
    if not cells.str.fullmatch(number).all():
        return None
    cells = cells.str.replace(f"[{groups}]", "", regex=True).str.replace(",", ".")
    return cells.astype(float if cells.str.contains("[.eE]").any() else np.int64)


def ungrouped(cell: Any) -> Any:
    """13,235 and 13.235 are both 13235, where only a whole number can be meant."""
    is_grouped = isinstance(cell, str) and _GROUPED.fullmatch(cell.strip())
    return re.sub("[^0-9]", "", cell) if is_grouped else cell


def _marks_thousands(cells: pd.Series, mark: str) -> bool:
    """Whether the mark stands only in groups of three, among several numbers that are too small."""
    marked = cells.str.contains(mark, regex=False)
    small = cells.str.fullmatch("[0-9]{1,3}")
    is_grouped = cells.str.fullmatch(_GROUPED.pattern)
    return bool(small.sum() >= 3 and marked.any() and (small | marked & is_grouped).all())


def odd_cells(column: pd.Series) -> pd.Series | None:
    """Where a column of text would be numbers but for a few cells, such as "in press"."""
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return None
    cells = column.dropna().astype(str)
    if 2 * cells[:100].str.fullmatch(r"[-+\d.,eE]+").sum() <= len(cells[:100]):
        return None
    cells = cells[~cells.str.lower().isin(NO_NUMBER)]
    points = [~cells.str.fullmatch(_number_pattern(point)[0]) for point in ".,"]
    odd = min(points, key=lambda misfits: misfits.sum())
    if not odd.any():  # 1,234 is a thousand or is one
        odd = cells.str.contains(",", regex=False)
    few = 0 < odd.sum() <= max(1, _ODD_SHARE * len(cells)) and len(cells) > 2
    is_code = cells[odd].str.fullmatch(r"\d+(?: ?[;|] ?\d+)*").any()  # 007, or a list of ids
    return odd.reindex(column.index, fill_value=False) if few and not is_code else None


def typed(column: pd.Series, decimal_comma: bool = False) -> pd.Series:
    """Text as numbers if all of it is numbers, with blanks missing.

    Codes such as 007 stay text. So does a column where every comma could mark either thousands
    or decimals (1,234), unless the other cells tell, or the file is known to use `decimal_comma`.
    """
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in ("mixed", "mixed-integer") and all(map(pd.api.types.is_scalar, column)):
        column = column.map(id_text)  # 2001 from one file and "2002" from another
    elif kind != "string":
        return column.infer_objects()
    cells = column.reset_index(drop=True).dropna().astype(str).str.strip()
    filled = cells[cells != ""]
    cells = filled[~filled.str.fullmatch(_NO_NUMBER, case=False)]
    numbers = _read_numbers(cells, ".")
    is_plain = numbers is not None and not cells.str.contains("[.,]").any()
    with_comma = None if is_plain else _read_numbers(cells, ",")
    if numbers is None:
        numbers = with_comma
    elif with_comma is not None and not numbers.equals(with_comma):
        has_comma = cells.str.contains(",", regex=False).any()
        if decimal_comma and (has_comma or _marks_thousands(cells, ".")):
            numbers = with_comma
        elif has_comma and not _marks_thousands(cells, ","):
            numbers = None
    if numbers is None or (cells.empty and not filled.empty):
        numbers = filled
    return numbers.reindex(range(len(column))).set_axis(column.index).rename(column.name)

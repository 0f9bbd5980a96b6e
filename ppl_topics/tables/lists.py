"""Cells that hold lists, as such or saved as text."""

import re
from typing import Any

import numpy as np

from ppl_topics.tables.ids import id_text

_ITEM = r"""'([^']*+)'|"([^"]*+)"|([^\s,'"\[\]]++)"""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+,?\s*+)*+\]")
_PRINTED_OTHERWISE = re.compile(r"(?s)(?:c\(|\{|\((?='))(.*)[)}]")  # R's vector, a set, a tuple


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | np.ndarray)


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

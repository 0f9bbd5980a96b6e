"""Groups that documents belong to, such as their authors."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network.matrices import compact
from ppl_topics.tables.ids import id_text
from ppl_topics.tables.lists import list_items

_INITIALS = re.compile(r"(?:[^\W\d_]\.[- ]?)+|[A-Z]{1,2}|Jr\.?|Sr\.?|III")
_NOBODY = {"anonymous", "anon", "unknown", "etal", "na", "none", "noauthornameavailable", "deleted"}


def split_names(cells: Iterable[Any]) -> list[list[str]]:
    """The names in each cell. Commas separate names only in a column with no other separator."""
    cells = list(cells)
    texts = [cell for cell in cells if isinstance(cell, str) and list_items(cell) is None]
    if any(re.search("[;|\n]", text) for text in texts):
        separator = "[;|\n]"
    elif _commas_separate(texts):
        separator = ",? and |,? & |,"
    else:
        separator = " and | & "
    lists = []
    for cell in cells:
        names = list_items(cell)
        if names is None:
            names = []
            for part in filter(None, map(str.strip, re.split(separator, id_text(cell)))):
                if names and "," in separator and _is_initials(part, names[-1]):
                    names[-1] += f", {part}"
                else:
                    names.append(part)
        lists.append([name for name in names if name_key(name) not in _NOBODY])
    return lists


def _is_initials(part: str, previous: str) -> bool:
    return bool(_INITIALS.fullmatch(part)) and not _INITIALS.fullmatch(previous)


def _commas_separate(texts: list[str]) -> bool:
    """Whether "A, B" is two people, and not a surname and a given name."""
    parts = [part for text in texts for part in re.split(" and | & ", text) if "," in part]
    if any(part.count(",") > 1 or ", " not in part for part in parts):
        return True
    return all(" " in name.strip() for part in parts for name in part.split(","))


def name_key(name: str) -> str:
    """`Author, A.` and `AUTHOR A` are one person."""
    return re.sub(r"[\s.,\-\[\]/]+", "", unicodedata.normalize("NFKC", name)).casefold()


def membership(lists: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, pd.Index]:
    """[rows, groups] of ones, and the groups' names as first spelled."""
    numbers: dict[str, int] = {}
    names: list[str] = []
    columns: list[int] = []
    starts = [0]
    for row in lists:
        groups = set()
        for name in row:
            if key := name_key(name):
                groups.add(numbers.setdefault(key, len(numbers)))
                if len(numbers) > len(names):
                    names.append(name)
        columns += groups
        starts.append(len(columns))
    entries = (np.ones(len(columns), dtype=np.int32), np.array(columns, dtype=np.int64), starts)
    matrix = sparse.csr_array(entries, shape=(len(starts) - 1, len(names)))
    return compact(matrix), pd.Index(names, dtype=str)

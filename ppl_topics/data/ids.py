"""Ids are text, whatever type they arrive in."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError

_DOI = re.compile(r"(?:https?://(?:dx\.)?doi\.org/|doi:?\s*)?(10\.\d+/.+)", re.IGNORECASE)
_OPENALEX = re.compile(r"https?://openalex\.org/(W\d+)", re.IGNORECASE)
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")


def is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def id_text(value: Any) -> str:
    """1, 1.0 and " 1" are all "1"; a missing value is empty."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if is_missing(value) else str(value)


def id_key(text: str) -> str:
    """What the spellings of one id share: a DOI has no case, and some affixes are optional."""
    if match := _DOI.fullmatch(text):
        return match[1].lower()
    match = _OPENALEX.fullmatch(text) or _WHOLE_FLOAT.fullmatch(text)
    return match[1] if match else text.removesuffix(".txt")


def _column(values: Any) -> Any:
    if isinstance(values, pd.Series | pd.Index | np.ndarray):
        return values
    # Objects, or one missing value would turn 20-digit integers into floats.
    return pd.Series([values] if np.isscalar(values) else list(values), dtype=object)


def as_text(values: Any) -> pd.Index:
    return pd.Index([id_text(value) for value in _column(values).tolist()], dtype=str)


def numbered(size: int) -> pd.Index:
    return pd.RangeIndex(size).astype(str)


def checked_ids(values: Any, size: int) -> pd.Index:
    if values is None:
        return numbered(size).rename("id")
    ids = as_text(values).rename("id")
    if len(ids) != size:
        raise InputError(f"There are {len(ids):,} ids for {size:,} documents.")
    if (blank := ids == "").any():
        raise InputError(f"Document {blank.argmax() + 1:,} has a blank id.")
    if (repeated := ids.duplicated()).any():
        raise InputError(f"Duplicate id {ids[repeated][0]!r}: each document needs its own id.")
    return ids


def factorised(values: Any) -> tuple[np.ndarray, pd.Index]:
    """A code for each value, and the text of each code: a repeated id is spelled only once."""
    try:
        codes, distinct = pd.factorize(_column(values), use_na_sentinel=False)
    except TypeError as error:
        raise InputError(f"An id must be text or a number ({error}).") from error
    return codes, as_text(distinct)


def locate(ids: pd.Index, values: Any) -> np.ndarray:
    """The position of each value in `ids`, or -1."""
    codes, names = factorised(values)
    found = ids.get_indexer(names)
    if (unknown := found < 0).any():
        keys = pd.Series(np.arange(len(ids)), index=[id_key(name) for name in ids.tolist()])
        keys = keys[~keys.index.duplicated(keep=False)]
        wanted = [id_key(name) for name in names[unknown].tolist()]
        found[unknown] = keys.reindex(wanted, fill_value=-1)
    return found.astype(np.int32)[codes]

"""The documents' other columns, and the groups that they put documents in."""

import warnings
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.authors import name_key
from ppl_topics.data.ids import as_text, id_key, locate
from ppl_topics.data.matrices import compact
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.io.columns import odd_cells, plain_name, typed

_USUAL_NAMES = {
    "authors": ("authors", "author"),
    "author_ids": ("authorids", "authorsid", "authorid"),
    "venue": ("venue", "conference", "journal"),
    "citation_count": ("citationcount", "citedby", "citedbycount", "timescited", "tc"),
    "type": ("documenttype", "dt"),
}
YEAR = r"(?<![\d.])(1[0-9]{3}|2[01][0-9]{2})(?!\d)"


def role_values(metadata: pd.DataFrame, columns: Mapping[str, Any], role: str) -> pd.Series | None:
    """The column that was read for this role, or else one that is named for it."""
    usual = _USUAL_NAMES.get(role, (plain_name(role),))
    if role in columns and columns[role] is None:
        return None
    names = [columns.get(role), *(name for name in metadata if plain_name(name) in usual)]
    values = next((metadata[n] for n in names if np.isscalar(n) and n in metadata), None)
    if role == "doi":
        dois = as_text(metadata.index if values is None else values).map(id_key)
        dois = pd.Series(dois, metadata.index, name=role).where(dois.str.match(r"10\.\d+/"))
        return None if values is None and dois.isna().all() else dois
    if values is None or values.dtype.kind in "iuf" or role not in ("year", "citation_count"):
        return values
    text = pd.Series(as_text(values), metadata.index, name=values.name)
    return pd.to_numeric(text.str.extract(YEAR)[0] if role == "year" else text, errors="coerce")


def matched_metadata(metadata: Any, ids: pd.Index) -> pd.DataFrame:
    """Rows meet documents by id if the table is indexed by the ids, and otherwise in order."""
    table = pd.DataFrame(metadata)
    if table.shape[1] == 0:
        return pd.DataFrame(index=ids)
    if len(table) != len(ids):
        raise InputError(f"The metadata has {len(table):,} rows for {len(ids):,} documents.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The metadata has two columns named {name!r}.")
    # A sorted or shuffled table keeps its old row numbers, which are not ids.
    if table.index.name is not None or not pd.api.types.is_integer_dtype(table.index):
        index = as_text(table.index)
        if index.is_unique and ((rows := locate(index, ids)) >= 0).all():
            table = table.iloc[rows]
    return table.set_axis(ids)


def typed_metadata(table: pd.DataFrame, mended: Container[Any] = ()) -> pd.DataFrame:
    """Columns of numbers as numbers: those that are `mended`, even with a few odd cells."""
    columns = {}
    for name in table:
        column = columns[name] = typed(table[name])
        if name in mended and (odd := odd_cells(column)) is not None:
            columns[name] = typed(column.mask(odd))
            columns[spare := f"{name} (as written)"] = column
            warnings.warn(
                f"The column {name!r} holds numbers, so {odd.sum():,} other cells, such as "
                f"{column[odd].iloc[0]!r:.40} for {odd.idxmax()!r}, count as missing; "
                f"{spare!r} keeps them.",
                DataWarning,
                stacklevel=4,
            )
    return pd.DataFrame(columns, index=table.index)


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

"""Several files' records as one table."""

from collections import Counter
from typing import Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.readers.records import SHARED_ROLES, Records
from ppl_topics.tables.columns import listed, plain_name
from ppl_topics.tables.lists import cell_text


def joined(parts: list[Records]) -> Records:
    """One after another. Columns of the same role or name line up under their first name."""
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        source = part.fields["source"].iloc[0]
        if not any(cell_text(text) for text in part.fields["text"]):
            raise InputError(f"{source} has no text in {listed(part.columns['text'])}.")
        if part.is_export and not part.has_ids:
            part.fields["id"] = [f"{source}:{row + 1}" for row in range(len(part.fields))]
            part.has_ids = True
    if len({part.has_ids for part in parts}) > 1:
        lacking = next(part for part in parts if not part.has_ids).fields["source"].iloc[0]
        raise InputError(f"Some of the files have an id column, and {lacking} does not.")
    columns: dict[str, Any] = {}
    for part in parts:
        columns = {**part.columns, **columns}
    shared = [role for role in SHARED_ROLES if columns.get(role)]
    spellings: dict[str, str] = {}
    tables = []
    for part in parts:
        names = {part.columns[role]: columns[role] for role in shared if part.columns.get(role)}
        taken = set(map(plain_name, names.values()))
        for name in part.metadata:
            if name not in names and plain_name(name) not in taken:
                names[name] = spellings.setdefault(plain_name(name), name)
        table = part.metadata[[n for n in part.metadata if n in names]].rename(columns=names)
        tables.append(table.loc[:, ~table.columns.duplicated()].astype(object))
    metadata = pd.concat(tables, ignore_index=True)
    for name in filter(None, map(columns.get, ("venue", "type"))):
        metadata[name] = _one_spelling(metadata[name].tolist())
    return Records(
        pd.concat([part.fields for part in parts], ignore_index=True).fillna(""),
        metadata,
        columns,
        all(part.bibliographic for part in parts),
        any(part.is_export for part in parts),
        parts[0].has_ids,
    )


def _one_spelling(cells: list[Any]) -> pd.Series:
    """Web of Science writes a journal in capitals, and with & for "and"."""
    counts = Counter(map(cell_text, cells))
    keys = {name: plain_name(name.replace("&", "and")) for name in counts}
    best = {keys[n]: n for n in sorted(counts, key=lambda name: (not name.isupper(), counts[name]))}
    return pd.Series([best[keys[cell_text(cell)]] for cell in cells], dtype=object)

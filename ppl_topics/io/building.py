"""From the records of all the files to a network without links."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.dates import far
from ppl_topics.data.embeddings import of_kept_records
from ppl_topics.data.ids import checked_ids, id_key
from ppl_topics.data.metadata import matched_metadata, time_column, times_in, typed_metadata
from ppl_topics.errors import InputError
from ppl_topics.io.columns import cell_text, listed, plain_name
from ppl_topics.io.duplicates import bearers_of, distinct_ids, first_rows, merged
from ppl_topics.io.records import LINKING_ROLES, SHARED_ROLES, Records
from ppl_topics.io.works import cited_earlier, resolve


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


def network_of(
    parts: list[Records], options: dict[str, Any], notes: list[str]
) -> tuple[DocumentNetwork, dict[str, str]]:
    """The documents without links, and the other ids (such as DOIs) that they go by."""
    for part in parts:
        if part.has_ids and not part.bibliographic and len(parts) > 1:
            checked_ids(part.fields["id"], len(part.fields))
    every = joined(parts)
    if not every.has_ids:
        every.fields["id"] = pd.Series(map(str, range(len(every.fields))), dtype=object)
    first = list(range(len(every.fields)))
    titled = every.bibliographic and "title" in every.fields
    repeats = titled and every.fields["id"].map(id_key).duplicated().any()
    if every.is_export or repeats or len(parts) > 1:
        first = first_rows(every)
    records = merged(every, first)
    if duplicates := len(first) - len(records.fields):
        notes.append(f"Merged {duplicates:,} duplicate records into others.")
    names, sharing = distinct_ids(records.fields) if titled else (records.fields["id"], 0)
    if sharing:
        notes.append(f"Kept apart {sharing:,} different papers that share a DOI or another id.")
    ids = checked_ids(names, len(records.fields))
    if records.bibliographic and (twice := pd.Index(map(id_key, ids)).duplicated()).any():
        raise InputError(f"Duplicate id {ids[twice][0]!r}: DOIs are the same in any case.")
    kept, documents = np.unique(first, return_inverse=True)
    options = options | {"embeddings": of_kept_records(options.get("embeddings"), kept, len(first))}
    net = DocumentNetwork.from_texts(records.fields["text"].tolist(), ids=ids, **options)
    notes += net.notes
    # An export's volumes, pages and the like are codes, however many of them are numbers.
    mended = {records.columns.get(role) for role in ("year", "citation_count")}
    if not records.is_export:
        codes = [records.columns.get(r) for r in ("volume", "page", "accession", "author_ids")]
        mended.update(name for name in records.metadata if name not in codes)
    net.metadata = typed_metadata(
        matched_metadata(records.metadata, ids), mended, like=options["like"]
    )
    net.columns = records.columns
    years = times_in(net, name := time_column(net))
    if years is not None and (apart := far(years)).any():
        named = listed(f"{year} in {id}" for id, year in net.metadata[name][apart].items())
        notes.append(f"Trends and effects leave out years far from all the others: {named}.")
    if empty := int((np.diff(net.counts.indptr) == 0).sum()):
        notes.append(f"Documents with no words, which keep their rows: {empty:,}.")
    if any(role in every.fields for role in LINKING_ROLES):
        net.references = resolve(every.fields, documents)
        if options["like"] is not None:
            earlier = cited_earlier(every.fields, ids[documents], options["like"])
            net.references = replace(net.references, earlier=earlier)
    if "doi" not in every.fields and not every.is_export:
        return net, {}
    bearers = bearers_of(every.fields, ids[documents].tolist())
    return net, {alias: min(found) for alias, found in bearers.items() if len(found) == 1}

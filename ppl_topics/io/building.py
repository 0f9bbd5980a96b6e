"""From the records of all the files to a network without links."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_topics.data import DocumentNetwork, expressions
from ppl_topics.data.dates import RECENT_SERIALS, far, is_within
from ppl_topics.data.embeddings import of_kept_records
from ppl_topics.data.ids import as_text, checked_ids, id_key
from ppl_topics.data.metadata import (
    matched_metadata,
    one_spelling,
    role_values,
    time_column,
    times_in,
    typed_metadata,
)
from ppl_topics.data.network import Screening
from ppl_topics.errors import InputError
from ppl_topics.io.columns import cell_text, find_column, listed, plain_name
from ppl_topics.io.duplicates import Duplicates, bearers_of, distinct_ids, merged, repeated_id
from ppl_topics.io.records import LINKING_ROLES, SHARED_ROLES, Records
from ppl_topics.io.works import cited_earlier, resolve


def joined(parts: list[Records]) -> Records:
    """One after another. Columns of the same role or name line up under one name."""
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
    spellings: dict[str, str] = {}
    for part in sorted(parts, key=lambda part: (not part.is_export, list(part.metadata))):
        columns = {**part.columns, **columns}
        spellings = {plain_name(name): name for name in part.metadata} | spellings
    shared = [role for role in SHARED_ROLES if columns.get(role)]
    tables = []
    for part in parts:
        names = {part.columns[role]: columns[role] for role in shared if part.columns.get(role)}
        taken = set(map(plain_name, names.values()))
        for name in part.metadata:
            if name not in names and plain_name(name) not in taken:
                names[name] = spellings[plain_name(name)]
        table = part.metadata[[n for n in part.metadata if n in names]].rename(columns=names)
        tables.append(table.loc[:, ~table.columns.duplicated()].astype(object))
    metadata = pd.concat(tables, ignore_index=True)
    return Records(
        pd.concat([part.fields for part in parts], ignore_index=True).fillna(""),
        metadata,
        columns,
        all(part.bibliographic for part in parts),
        any(part.is_export for part in parts),
        parts[0].has_ids,
        [file for part in parts for file in part.files],
    )


class Built(NamedTuple):
    net: DocumentNetwork  # without links
    ids: pd.Index  # of its documents and of those that were left out, which links may name
    aliases: dict[str, str]  # other ids that they go by, such as DOIs


def network_of(
    parts: list[Records],
    options: dict[str, Any],
    where: str | None,
    keep_notices: bool,
    notes: list[str],
) -> Built:
    for part in parts:
        if part.has_ids and not part.bibliographic:
            _require_distinct(
                pd.Index(part.fields["id"]), f"it is in two rows of {part.files[0]['file']}"
            )
    every = joined(parts)
    if not every.has_ids:
        every.fields["id"] = pd.Series(map(str, range(len(every.fields))), dtype=object)
    titled = every.bibliographic and "title" in every.fields
    duplicates = Duplicates(every)
    records = merged(every, duplicates.works)
    if count := len(every.fields) - len(records.fields):
        notes.append(f"Duplicate records that were merged into others: {count:,}.")
    names, sharing = distinct_ids(records.fields) if titled else (records.fields["id"], 0)
    if sharing:
        notes.append(f"Kept apart {sharing:,} different papers that share a DOI or another id.")
    if records.bibliographic:
        _require_distinct(pd.Index(map(id_key, names)), "DOIs are the same in any case")
    ids = checked_ids(names, len(records.fields))
    documents = np.empty(len(every.fields), int)
    sizes = list(map(len, duplicates.works))
    documents[list(chain(*duplicates.works))] = np.repeat(np.arange(len(ids)), sizes)
    metadata = _metadata(records, ids, options["like"])
    left_out = _left_out(records, metadata, where, keep_notices, notes)
    kept = np.delete(np.arange(len(ids)), list(left_out))
    best = np.array([rows[0] for rows in duplicates.works])
    embeddings = of_kept_records(options["embeddings"], best[kept], len(documents))
    texts = records.fields["text"].iloc[kept].tolist()
    net = DocumentNetwork.from_texts(texts, ids=ids[kept], **options | {"embeddings": embeddings})
    net.metadata, net.columns = metadata.iloc[kept], records.columns
    outcomes = {best[document]: outcome for document, outcome in left_out.items()}
    decisions = _decisions(every.fields, duplicates, ids[documents].tolist(), outcomes)
    net.screening = Screening(every.files, decisions, where)
    notes += net.notes + _notes_on(net)
    if any(role in every.fields for role in LINKING_ROLES):
        net.references = resolve(every.fields, documents)
        if options["like"] is not None:
            earlier = cited_earlier(every.fields, ids[documents], options["like"])
            net.references = replace(net.references, earlier=earlier)
        if left_out:
            net.references = net.references.subset(kept, net.ids)
    if "doi" not in every.fields and not every.is_export:
        return Built(net, ids, {})
    bearers = bearers_of(every.fields, ids[documents].tolist())
    return Built(
        net, ids, {alias: min(found) for alias, found in bearers.items() if len(found) == 1}
    )


def _require_distinct(ids: pd.Index, cause: str) -> None:
    if (twice := ids.duplicated() & (ids != "")).any():
        raise repeated_id(ids[twice][0], cause)


def _metadata(records: Records, ids: pd.Index, like: Any) -> pd.DataFrame:
    table, columns = matched_metadata(records.metadata, ids), records.columns
    for role in ("venue", "type") if records.bibliographic else ("venue",):
        if columns.get(role):
            earlier = None if like is None else like.column(role)
            table[columns[role]] = _respelled(table[columns[role]], earlier, role == "venue")
    # An export's volumes, pages and the like are codes, however many of them are numbers.
    mended = {columns.get(role) for role in ("year", "citation_count")}
    if not records.is_export:
        codes = [columns.get(role) for role in ("volume", "page", "accession", "author_ids")]
        mended.update(name for name in table if name not in codes)
    return typed_metadata(table, mended, date=columns.get("date"), like=like)


def _respelled(column: pd.Series, earlier: pd.Series | None, are_journals: bool) -> Any:
    """With one spelling for each name, which is the `earlier` documents' if they have one."""
    known = [] if earlier is None else as_text(earlier).unique().tolist()
    cells = as_text(column).tolist()
    spelled = one_spelling([*known, *cells], are_journals=are_journals)
    kept = dict(zip(spelled, known, strict=False)) | dict(zip(known, known, strict=True))
    pairs = zip(cells, spelled[len(known) :], strict=True)
    names = [kept.get(cell, kept.get(name, name)) for cell, name in pairs]
    return column if names == cells else names


def _left_out(
    records: Records,
    metadata: pd.DataFrame,
    where: str | None,
    keep_notices: bool,
    notes: list[str],
) -> dict[int, tuple[str, str]]:
    """A document's number -> the outcome that leaves it out, and the reason."""
    reasons = [] if keep_notices else records.fields["notice"]
    found = {number: ("notice", reason) for number, reason in enumerate(reasons) if reason}
    if notices := len(found):
        notes.append(
            f"Errata and retraction notices that were left out: {notices:,}; "
            "keep_notices=True (--keep-notices) keeps them."
        )
    if where is not None:
        table = metadata.copy(deep=False)
        values = {role: role_values(metadata, records.columns, role) for role in SHARED_ROLES}
        for role, column in (values | {"id": metadata.index}).items():
            if column is not None:
                table[find_column(metadata, role) or role] = column
        for number in np.flatnonzero(~expressions.where(table, where)).tolist():
            found.setdefault(number, ("filtered", f"fails {where}"))
        notes.append(f"Records that fail {where!r}, and were left out: {len(found) - notices:,}.")
    if len(found) == len(metadata):
        raise InputError(f"No record is left. {' '.join(notes[-1 - bool(notices and where) :])}")
    return found


def _decisions(
    fields: pd.DataFrame,
    duplicates: Duplicates,
    ids: list[str],
    left_out: dict[int, tuple[str, str]],
) -> list[list[Any]]:
    """The rows of `Screening.table`. `ids` has the document's for each record."""
    found = [
        (row, "merged", ids[row], duplicates.reasons[row])
        for work in duplicates.works
        for row in work[1:]
    ]
    found += [(row, outcome, "", reason) for row, (outcome, reason) in left_out.items()]
    for row, (other, reason) in duplicates.near().items():
        if row not in left_out and other not in left_out:
            found.append((row, "kept apart", ids[other], reason))
    cells = fields.reindex(columns=["source", "row", "id", "title", "year"], fill_value="")
    records = cells.to_numpy(object)
    for row, outcome, *_ in found:
        if outcome != "merged":
            records[row, 2] = ids[row]
    return [[*records[row], *decision] for row, *decision in sorted(found)]


def _notes_on(net: DocumentNetwork) -> list[str]:
    notes = []
    years = times_in(net, name := time_column(net))
    if years is not None and (apart := far(years)).any():
        named = ", ".join(f"{year} ({id})" for id, year in net.metadata[name][apart][:10].items())
        notes.append(f"Trends and effects leave out years far from all the others: {named}.")
    if years is None and (name := net.columns.get("year") or net.columns.get("date")):
        for cell in net.metadata[name].dropna()[:1]:
            notes.append(
                f"There are no trends, since {name!r} holds cells such as {cell_text(cell)!r:.40}: "
                "write years as 1998, or dates as 1998-03-31."
            )
    elif years is None:
        for name in (n for n, cells in net.metadata.items() if is_within(cells, RECENT_SERIALS)):
            notes.append(f"If {name!r} holds Excel's dates, date={name!r} (--date) reads them so.")
    if empty := net.flow()["without_words"]:
        notes.append(f"Documents with no words, which keep their rows: {empty:,}.")
    return notes

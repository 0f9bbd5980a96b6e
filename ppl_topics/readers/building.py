"""From the records of all the files to a network without links."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.embeddings import of_kept_records
from ppl_topics.network.metadata import matched_metadata, typed_metadata
from ppl_topics.readers.duplicates import bearers_of, distinct_ids, first_rows, merged
from ppl_topics.readers.joining import joined
from ppl_topics.readers.records import LINKING_ROLES, Records
from ppl_topics.readers.resolving import cited_earlier, resolve
from ppl_topics.tables.ids import checked_ids, id_key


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
    net.metadata = typed_metadata(matched_metadata(records.metadata, ids), mended)
    net.columns = records.columns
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

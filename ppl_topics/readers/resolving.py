"""From lists of references, replies and hyperlinks to a matrix of what each document cites."""

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network import DocumentNetwork, References
from ppl_topics.network.matrices import compact
from ppl_topics.readers.reference_lists import split_references
from ppl_topics.readers.replies import answered
from ppl_topics.readers.works import Works
from ppl_topics.tables.ids import id_key
from ppl_topics.tables.lists import cell_text, list_items


def resolve(fields: pd.DataFrame, documents: np.ndarray) -> References:
    """`documents` numbers the rows of `fields`; rows that are duplicates share a number."""
    works = Works(fields, documents)
    blank = [""] * len(fields)
    lists = [split_references(cell, works.ids) for cell in fields.get("references", blank)]
    parents = answered(fields["parent"], fields["id"]) if "parent" in fields else blank
    for own, *more in zip(lists, parents, fields.get("hyperlinks", blank), strict=True):
        own += [id for ids in more for id in ids]
    references = [reference for entries in lists for reference in entries]
    numbers = works.number(list(dict.fromkeys(references)))
    rows = np.repeat(documents, [len(entries) for entries in lists]).tolist()
    columns = [numbers[reference] for reference in references]
    for work, cell in zip(documents.tolist(), fields.get("cited_by", blank), strict=True):
        for name in map(id_key, list_items(cell) or ()):
            if name in works.ids:
                rows.append(works.by_name[name])
                columns.append(work)
    entries = (np.ones(len(rows), dtype=bool), (np.array(rows, int), np.array(columns, int)))
    cited = sparse.csr_array(entries, shape=(works.size, next(works.numbers)))
    return References(compact(cited.astype(np.int32)), np.arange(works.size))


def cited_earlier(fields: pd.DataFrame, ids: pd.Index, earlier: DocumentNetwork) -> pd.DataFrame:
    """Links from the rows of `fields`, which have these ids, to an earlier network's documents."""
    known = {"id": earlier.ids.tolist()}
    for role in ("doi", "accession", "title", "authors", "year", "venue", "volume", "page"):
        if (column := earlier.column(role)) is not None:
            known[role] = list(map(cell_text, column.tolist()))
    both = pd.concat([pd.DataFrame(known, dtype=object), fields], ignore_index=True).fillna("")
    # A new row may be an earlier document again.
    again = earlier.ids.get_indexer(ids)
    numbers = np.where(again < 0, len(earlier) + np.arange(len(ids)), again)
    cited = resolve(both, np.r_[np.arange(len(earlier)), numbers]).cited
    cited = cited[numbers][:, : len(earlier)].tocoo()
    return pd.DataFrame({"source": ids[cited.row], "target": earlier.ids[cited.col]})

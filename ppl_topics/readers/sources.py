"""From what the user gave as documents to files and tables, and from a file to its table."""

from collections.abc import Collection, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.readers.bibtex import read_bibtex
from ppl_topics.readers.folders import read_folder
from ppl_topics.readers.roles import not_a_table
from ppl_topics.readers.scopus_rows import realign
from ppl_topics.readers.tagged import read_tagged
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.delimited import read_rows
from ppl_topics.tables.files import File
from ppl_topics.tables.formats import TAGGED_FORMATS
from ppl_topics.tables.graphs import is_graph
from ppl_topics.tables.headers import with_header
from ppl_topics.tables.json_files import read_json
from ppl_topics.tables.parquet import read_parquet
from ppl_topics.tables.rows import require_aligned
from ppl_topics.tables.workbooks import read_sheet

_REALIGNED = (
    "Moved the cells of {:,} rows of {} that have fewer or more funding texts than its header."
)


def sources_of(
    documents: Any, encoding: str | None, others: list[Path], notes: list[str]
) -> Iterator[Any]:
    """Paths of files, and tables."""
    if isinstance(documents, list | tuple | Iterator):
        documents = list(documents)
        if not documents:
            raise InputError("No files of documents were given.")
        for each in documents:
            is_table = isinstance(each, pd.DataFrame)
            if is_table and each.index.name is None and each.index.inferred_type == "integer":
                each = each.reset_index(drop=True)  # row numbers, which tables would share
            yield from sources_of(each, encoding, others, notes)
    elif isinstance(documents, pd.DataFrame):
        documents = _realigned(documents, notes)
        index = documents.index
        is_column = index.name is not None and index.name not in documents
        yield documents.reset_index().set_axis(index) if is_column else documents
    elif isinstance(documents, str | PathLike) and Path(documents).expanduser().is_dir():
        found = read_folder(Path(documents).expanduser(), encoding, others, notes)
        yield from found if isinstance(found, list) else [found]
    elif is_graph(documents):
        raise InputError("Give a graph as the links, with a table of its nodes as the documents.")
    else:
        yield documents


def _realigned(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """pandas pads a short row at its end, which leaves Scopus's cells under the wrong names."""
    if "fundingtext1" not in map(plain_name, table):
        return table
    rows = table.to_numpy(object).tolist()
    if not (moved := realign(list(table), rows, True, "the table")):
        return table
    notes.append(_REALIGNED.format(moved, "the table"))
    rows = [(row + [""] * table.shape[1])[: table.shape[1]] for row in rows]
    return pd.DataFrame(rows, table.index, table.columns, object)


def read_table(file: File, format: str, known: Collection[str]) -> pd.DataFrame:
    """`known` holds the plain column names by which a header is recognised."""
    if format == "json":
        return read_json(file, known)
    if format == "parquet":
        return read_parquet(file)
    if format == "bibtex":
        return read_bibtex(file)
    if format in TAGGED_FORMATS and "\t" not in file.text[:10]:
        return read_tagged(file, format)
    rows = read_sheet(file, known) if format == "excel" else read_rows(file.text, file.name, known)
    header, *body = rows.cells
    # Any text is a table of one column, so its name or its first line must say that it is one.
    is_table = format == "excel" or file.suffix in (".csv", ".tsv")
    is_name = plain_name(header[0]) in known and header[0][:1].isalnum()  # not "# Title"
    if len(header) == 1 and not (is_table or is_name):
        raise not_a_table(file.name, header)
    if moved := realign(header, body, rows.lines is None, file.name):
        file.notes.append(_REALIGNED.format(moved, file.name))
    try:
        require_aligned(rows, file.name, file.notes)
    except InputError:
        if len(header) > 1 or plain_name(header[0]) in known:
            raise
        raise not_a_table(file.name, header) from None
    return with_header(rows.grid(file.name), file)

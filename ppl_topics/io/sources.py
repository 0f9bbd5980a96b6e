"""From the given documents to files and tables, and from a file to its table."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.io.bibtex import read_bibtex
from ppl_topics.io.columns import plain_name
from ppl_topics.io.edge_lists import is_graph
from ppl_topics.io.files import TAGGED_FORMATS, File
from ppl_topics.io.json_files import read_json
from ppl_topics.io.pages import read_folder
from ppl_topics.io.roles import not_a_table
from ppl_topics.io.tables import read_parquet, read_rows, read_sheet, require_aligned, with_header
from ppl_topics.io.tagged import read_tagged

_REALIGNED = (
    "Moved the cells of {:,} rows of {} that have fewer or more funding texts than its header."
)
_LAST_CELLS = {"eid": re.compile(r"2-s2\.0-\d+"), "source": re.compile("Scopus")}
_REFERENCES = re.compile(r"\(\d{4}\).{0,200}\bpp?\. \d|\bpp?\. \d.{0,30}\(\d{4}\)")


def _shift(row: list[Any], names: list[str], padded: bool) -> int:
    """How far right of their columns the cells after the funding stand."""
    for name, pattern in _LAST_CELLS.items():
        if name in names:
            own = names.index(name)
            for place in chain([own] * (own < len(row)), reversed(range(len(row)))):
                if isinstance(row[place], str) and pattern.fullmatch(row[place].strip()):
                    return place - own
    return 0 if padded or _LAST_CELLS.keys() & names else len(row) - len(names)


def _fault(name: str, row: list[Any], cause: str) -> InputError:
    return InputError(f"In {name}, the row that starts {str(row[0])[:40]!r} {cause}.")


def realign(header: list[Any], rows: list[list[Any]], padded: bool, name: str) -> int:
    """Move the rows' cells under their columns, and count the rows that needed it.

    `padded` rows come from a spreadsheet, so their length says nothing.
    """
    names = [plain_name(cell) for cell in header]
    while names and not names[-1]:
        names.pop()
    funding = [place for place, name in enumerate(names) if name.startswith("funding")]
    if not funding or not {"eid", "sourcetitle", "authorsid"} & set(names):
        return 0
    start, end, moved = funding[0], funding[-1] + 1, 0
    for row in rows:
        if not (shift := _shift(row, names, padded)):
            continue
        if end + shift < start:
            raise _fault(name, row, f"lacks {-shift} cells, more than its funding could explain")
        if shift < 0:
            row[end + shift : end + shift] = [""] * -shift
        else:
            texts = [cell for cell in row[end - 1 : end + shift] if isinstance(cell, str) and cell]
            if any(map(_REFERENCES.search, texts)):
                cause = "a quotation mark in its references is not doubled"
                raise _fault(name, row, f"has {shift} more cells than the header: {cause}")
            row[end - 1 : end + shift] = [" ".join(texts)]
        while len(row) > len(header) and not (isinstance(row[-1], str) and row[-1]):
            row.pop()
        moved += 1
    return moved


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
    elif isinstance(documents, str) and _is_prose(documents):
        raise InputError(
            f"There is no file {documents!r:.60}. If that is a document's text, give the texts "
            "to DocumentNetwork.from_texts, or in a DataFrame's column 'text'."
        )
    elif isinstance(documents, str | PathLike) and Path(documents).expanduser().is_dir():
        found = read_folder(Path(documents).expanduser(), encoding, others, notes)
        yield from found if isinstance(found, list) else [found]
    elif is_graph(documents):
        raise InputError("Give a graph as the links, with a table of its nodes as the documents.")
    else:
        yield documents


def _is_prose(name: str) -> bool:
    """Whether it is no file, and is unlike a file's name. pathlib would fail on a long text."""
    is_like_a_name = len(name) < 256 and (" " not in name or re.search(r"\.\w{1,7}$", name))
    return not (is_like_a_name or os.path.exists(os.path.expanduser(name)))  # noqa: PTH110, PTH111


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

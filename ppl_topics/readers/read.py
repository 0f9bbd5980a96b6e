"""`read_network`: from whatever the user has to a `DocumentNetwork`."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork, Tokeniser
from ppl_topics.readers.counts import read_counts, read_words
from ppl_topics.readers.duplicates import aliases_of, first_rows, merged
from ppl_topics.readers.folders import read_folder
from ppl_topics.readers.linking import given_links, own_links
from ppl_topics.readers.records import joined, records_of
from ppl_topics.readers.resolving import cited_earlier, resolve
from ppl_topics.readers.roles import KNOWN_NAMES
from ppl_topics.readers.web_of_science import read_tagged
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.files import File
from ppl_topics.tables.formats import COUNT_FORMATS, GRAPH_FORMATS, format_of
from ppl_topics.tables.graphs import graph_edges, is_graph, node_table, read_graph
from ppl_topics.tables.ids import checked_ids, id_key
from ppl_topics.tables.read import read_table

_log = logging.getLogger("ppl_topics")


def read_network(
    documents: Any,
    links: Any = None,
    *,
    directed: bool = False,
    id: str | None = None,
    text: str | list[str] | None = None,
    references: str | bool | None = None,
    authors: str | bool | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    vocabulary: Any = None,
    like: Any = None,
    **tokeniser_options: Any,
) -> DocumentNetwork:
    """Read documents and their links. `net.notes` says what was taken from where.

    documents: a file, a folder, a DataFrame, or a list of them.
    links: a file or any form that `DocumentNetwork.from_counts` takes, or a dict of them. Without
        it, the links are the citations among the documents, or else their shared authors.
    id, text, references, authors: columns of the documents, where they are not the ones found.
        `references` and `authors` also take True (link by that column) and False (do not).
    source, target, weight: columns of the links.
    format, encoding: of the documents, where they are not recognised.
    vocabulary: a list of words, or a file with one a line: the columns of a file of counts,
        or the only words to count in texts.
    like: an earlier network, whose tokeniser, vocabulary and columns are used.
    tokeniser_options: see `Tokeniser`.
    """
    Tokeniser(**tokeniser_options)  # a misspelled option fails before the reading, not after
    others = _files_in(links) + _files_in(vocabulary)
    if isinstance(vocabulary, str | PathLike):
        vocabulary = read_words(File(vocabulary, encoding))
    wishes = {"id": id, "text": text, "references": references, "authors": authors}
    chosen = {role: name for role, name in wishes.items() if name is not None and name is not True}
    known = KNOWN_NAMES | {plain_name(name) for v in chosen.values() for name in np.ravel(v)}
    notes: list[str] = []
    parts, graphs = [], []
    net = None
    aliases: dict[str, str] = {}
    sources = list(_sources(documents, encoding, others, notes))
    for table in sources:
        name = "the table"
        if not isinstance(table, pd.DataFrame):
            file = File(table, encoding)
            name, kind = file.name, format_of(file, format)
            if kind in COUNT_FORMATS:
                if len(sources) > 1 or chosen or tokeniser_options:
                    raise InputError(
                        f"{name} holds counts, so it is read alone, without the options for "
                        "columns and for tokenising."
                    )
                net = _counted(file, kind, vocabulary, like)
                notes += file.notes
                break
            if kind in GRAPH_FORMATS:
                graphs.append(read_graph(file, kind))
                table = node_table(graphs[-1], name)
            elif kind == "wos" and "\t" not in file.text[:10]:
                table = read_tagged(file)
            else:
                table = read_table(file, kind, known)
            notes += file.notes
            del file
        parts.append(records_of(table, name, chosen, like, notes))
        if not parts[-1].has_ids and name != "the table" and _names_ids(links):
            raise InputError(
                f"{name} has no 'id' column for the links to refer to; name one with id= (--id)."
            )
    if net is None:
        options = {"vocabulary": vocabulary, "like": like, **tokeniser_options}
        net, aliases = _tokenised(parts, options, notes)
    if links is None and graphs:
        links = pd.concat([graph_edges(graph) for graph in graphs], ignore_index=True)
        links.attrs["directed"] = any(graph.is_directed() for graph in graphs)
    ends = {"source": source, "target": target, "weight": weight, "encoding": encoding}
    forms = given_links(links, net.ids, aliases, directed, ends, notes)
    forms.update(own_links(net, references, authors, bool(forms), directed, notes))
    if len(forms) == 1 and not isinstance(links, dict):
        forms = {"links": forms.popitem()[1]}
    net.notes = notes
    for note in notes:
        _log.info(note)
    return net.with_links(forms, directed=directed)


def _names_ids(links: Any) -> bool:
    if isinstance(links, str | PathLike):
        return File(links).suffix != ".mtx"
    return isinstance(links, pd.DataFrame) or is_graph(links)


def _files_in(given: Any) -> list[Path]:
    each = given.values() if isinstance(given, dict) else [given]
    return [Path(path).expanduser() for path in each if isinstance(path, str | PathLike)]


def _sources(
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
            yield from _sources(each, encoding, others, notes)
    elif isinstance(documents, pd.DataFrame):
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


def _counted(file: File, format: str, vocabulary: Any, like: Any) -> DocumentNetwork:
    if vocabulary is None and like is not None:
        vocabulary = like.vocabulary
    counts = read_counts(file, format, None if vocabulary is None else len(vocabulary))
    net = DocumentNetwork.from_counts(
        counts.matrix, ids=counts.ids, metadata=counts.metadata, vocabulary=vocabulary
    )
    if like is None and net.counts.nnz == 0:
        raise InputError(f"No words are left: every count in {file.name} is zero.")
    return net if like is None else net.with_vocabulary(like.vocabulary)


def _tokenised(
    parts: list[Any], options: dict[str, Any], notes: list[str]
) -> tuple[DocumentNetwork, dict[str, str]]:
    """The documents without links, and the other ids (such as DOIs) that they go by."""
    for part in parts:
        if part.has_ids and not part.is_export and len(parts) > 1:
            checked_ids(part.fields["id"], len(part.fields))
    every = joined(parts)
    if not every.has_ids:
        every.fields["id"] = pd.Series(map(str, range(len(every.fields))), dtype=object)
    first = list(range(len(every.fields)))
    if every.is_export or len(parts) > 1:
        first = first_rows(every)
    records = merged(every, first)
    if duplicates := len(first) - len(records.fields):
        notes.append(f"Merged {duplicates:,} duplicate records into others.")
    ids = checked_ids(records.fields["id"], len(records.fields))
    if records.bibliographic and (twice := pd.Index(map(id_key, ids)).duplicated()).any():
        raise InputError(f"Duplicate id {ids[twice][0]!r}: DOIs are the same in any case.")
    net = DocumentNetwork.from_texts(
        records.fields["text"].tolist(), ids=ids, metadata=records.metadata, **options
    )
    net.columns = records.columns
    if empty := int((np.diff(net.counts.indptr) == 0).sum()):
        notes.append(f"Documents with no words, which keep their rows: {empty:,}.")
    documents = np.unique(first, return_inverse=True)[1]
    if "references" in every.fields or "cited_by" in every.fields:
        net.references = resolve(every.fields, documents)
        if options["like"] is not None:
            earlier = cited_earlier(every.fields, ids[documents], options["like"])
            net.references = replace(net.references, earlier=earlier)
    if "doi" not in every.fields and not every.is_export:
        return net, {}
    named = zip(ids[documents].tolist(), aliases_of(every.fields), strict=True)
    return net, {alias: id for id, aliases in named for alias in aliases}

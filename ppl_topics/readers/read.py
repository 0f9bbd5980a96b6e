"""`read_network`: from whatever the user has to a `DocumentNetwork`."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork, Tokeniser
from ppl_topics.network.link_forms import named_forms
from ppl_topics.readers.building import network_of
from ppl_topics.readers.counts import read_counts, read_words
from ppl_topics.readers.linking import given_links, parts_of
from ppl_topics.readers.own_links import kinds_named, own_links, usual_links
from ppl_topics.readers.records import records_of
from ppl_topics.readers.roles import KNOWN_NAMES
from ppl_topics.readers.sources import read_table, sources_of
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.edge_tables import joined_edges
from ppl_topics.tables.files import File
from ppl_topics.tables.formats import COUNT_FORMATS, GRAPH_FORMATS, format_of
from ppl_topics.tables.graphs import graph_edges, is_graph, node_table, read_graph

_log = logging.getLogger("ppl_topics")


def read_network(
    documents: Any,
    links: Any = None,
    *,
    network: str | list[str] | None = None,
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
    embeddings: Any = None,
    **tokeniser_options: Any,
) -> DocumentNetwork:
    """Read documents and their links. `net.notes` says what was taken from where.

    documents: a file, a folder, a DataFrame, or a list of them.
    links: a file or any form that `DocumentNetwork.from_counts` takes, or a dict of them. Without
        it, the links are the citations among the documents, or else their shared authors.
    network: links to build from the documents: any of "citations", "coupling", "co-citation",
        "authors" and "words".
    id, text, references, authors: columns of the documents, where they are not the ones found.
        `references` and `authors` also take True (link by that column) and False (do not).
    source, target, weight: columns of the links.
    format, encoding: of the documents, where they are not recognised.
    vocabulary: a list of words, or a file with one a line: the columns of a file of counts,
        or the only words to count in texts.
    like: an earlier network, whose tokeniser, vocabulary and columns are used.
    embeddings: a sentence-transformers model's name or folder, or a vector for each document.
    tokeniser_options: see `Tokeniser`.
    """
    Tokeniser(**tokeniser_options)  # a misspelled option fails before the reading, not after
    kinds = [] if network is None else kinds_named(network)
    others = _files_in(vocabulary, embeddings, *tokeniser_options.values())
    link_parts = [part for form in named_forms(links).values() for part in parts_of(form)]
    others += _files_in(*link_parts)
    needs_ids = any(map(_names_ids, link_parts))
    if isinstance(vocabulary, str | PathLike):
        vocabulary = read_words(File(vocabulary, encoding))
    wishes = {"id": id, "text": text, "references": references, "authors": authors}
    chosen = {role: name for role, name in wishes.items() if name is not None and name is not True}
    known = KNOWN_NAMES | {plain_name(name) for v in chosen.values() for name in np.ravel(v)}
    notes: list[str] = []
    parts, graphs = [], []
    net = None
    aliases: dict[str, str] = {}
    sources = list(sources_of(documents, encoding, others, notes))
    for given in sources:
        table = given
        name = getattr(table, "attrs", {}).get("folder", "the table")
        if not isinstance(table, pd.DataFrame):
            file = File(table, encoding)
            name, kind = file.name, format_of(file, format)
            if kind in COUNT_FORMATS:
                if len(sources) > 1 or chosen or tokeniser_options:
                    raise InputError(
                        f"{name} holds counts, so it is read alone, without the options for "
                        "columns and for tokenising."
                    )
                net = _counted(file, kind, vocabulary, like).with_embeddings(embeddings)
                notes += file.notes
                break
            if kind in GRAPH_FORMATS:
                graph = read_graph(file, kind)
                graphs.append((name, graph))
                table = node_table(graph, name)
            else:
                table = read_table(file, kind, known)
            notes += file.notes
            del file
        parts.append(records_of(table, name, chosen, like, notes))
        if not parts[-1].has_ids and not isinstance(given, pd.DataFrame) and needs_ids:
            raise InputError(
                f"{name} has no 'id' column for the links to refer to; name one with id= (--id)."
            )
    if net is None:
        options = {
            "vocabulary": vocabulary,
            "like": like,
            "embeddings": embeddings,
            **tokeniser_options,
        }
        net, aliases = network_of(parts, options, notes)
    if links is None and graphs:
        edges = [(name, graph_edges(graph)) for name, graph in graphs]
        links = joined_edges(edges, weight or "weight")
        is_directed = any(graph.is_directed() for _, graph in graphs)
        links.attrs = {"directed": is_directed, "unordered": not is_directed}
    ends = {"source": source, "target": target, "weight": weight, "encoding": encoding}
    forms = given_links(links, net.ids, aliases, directed, ends, notes)
    net = net.with_links(forms, directed=directed)
    kinds += [kind for kind, wish in [("citations", references), ("authors", authors)] if wish]
    if forms and net.references is None and not references:  # the given links are the citations
        kinds = [kind for kind in kinds if kind != "citations"]
    if kinds or forms:
        link_sets = net.link_sets | own_links(net, list(dict.fromkeys(kinds)), directed, notes)
        if len(link_sets) == 1 and not (network or isinstance(links, dict)):
            link_sets = {"links": link_sets.popitem()[1]}
    else:
        link_sets = usual_links(net, like, authors is None, directed, notes)
    if net.references is not None and net.references.earlier is not None:
        notes.append(f"Resolved {len(net.references.earlier):,} references to earlier documents.")
    net.notes = notes
    for note in notes:
        _log.info(note)
    return net.with_links(link_sets)


def _names_ids(links: Any) -> bool:
    if isinstance(links, str | PathLike):
        return File(links).suffix != ".mtx"
    return isinstance(links, pd.DataFrame) or is_graph(links)


def _files_in(*given: Any) -> list[Path]:
    return [Path(path).expanduser() for path in given if isinstance(path, str | PathLike)]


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

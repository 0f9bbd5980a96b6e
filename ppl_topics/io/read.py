"""`read_network`: from whatever the user has to a `DocumentNetwork`."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import link_builders as build
from ppl_topics.data import DocumentNetwork, Links, Tokeniser
from ppl_topics.data.ids import id_key
from ppl_topics.data.links import as_link_sets, named_forms
from ppl_topics.errors import InputError
from ppl_topics.io.building import Built, network_of
from ppl_topics.io.columns import plain_name
from ppl_topics.io.counts import read_counts, read_words
from ppl_topics.io.edge_lists import (
    graph_edges,
    is_graph,
    joined_edges,
    node_table,
    read_graph,
    read_links,
)
from ppl_topics.io.files import COUNT_FORMATS, GRAPH_FORMATS, File, format_of
from ppl_topics.io.records import records_of
from ppl_topics.io.roles import KNOWN_NAMES
from ppl_topics.io.sources import read_table, sources_of


def parts_of(form: Any) -> list[Any]:
    """The files and tables of a list of them; any other form of links is one part."""
    return form if isinstance(form, list) and form and all(map(_is_table, form)) else [form]


def _is_table(form: Any) -> bool:
    return isinstance(form, str | PathLike | pd.DataFrame)


def given_links(
    links: Any,
    ids: pd.Index,
    aliases: dict[str, str],
    directed: bool,
    options: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    """Name -> links, with files read, and with documents' other ids turned into their own."""
    forms = named_forms(links)
    for name, form in forms.items():
        parts = parts_of(form)
        if not all(map(_is_table, parts)):
            continue
        tables = [read_links(part, ids=ids, **options) for part in parts]
        notes += [note for table in tables for note in table.attrs["notes"]]
        names = [
            f"table {number}" if isinstance(part, pd.DataFrame) else Path(part).name
            for number, part in enumerate(parts, 1)
        ]
        edges = joined_edges(list(zip(names, tables, strict=True)))
        edges.attrs = {
            "directed": all(table.attrs["directed"] for table in tables),
            "unordered": any(table.attrs["unordered"] for table in tables),
        }
        for end in ("source", "target") if aliases else ():
            others = edges[end][~edges[end].isin(ids)]
            own = {other: aliases.get(id_key(other), other) for other in others.unique()}
            edges.loc[others.index, end] = others.map(own)
        forms[name] = _with_gephi_types(edges, directed, notes)
    return forms


def _with_gephi_types(edges: pd.DataFrame, directed: bool, notes: list[str]) -> pd.DataFrame:
    """Gephi marks links Directed unless told otherwise, so only `directed` makes them so."""
    column = next((name for name in edges if name.lower() == "type"), None)
    if column is None:
        return edges
    types = edges[column].astype(str).str.lower()
    if not directed and (types == "directed").any():
        notes.append(
            "Read the links as undirected, though their Type says Directed; "
            "directed=True (--directed) keeps their direction."
        )
    if directed and (both := types == "undirected").any():
        mirrored = edges[both].rename(columns={"source": "target", "target": "source"})
        return pd.concat([edges, mirrored], ignore_index=True)
    return edges


_STRONGEST = 10  # links that a document keeps, where it could have hundreds
# Name -> its builder, and what two linked documents have in common.
_BUILT: dict[str, tuple[Callable[[DocumentNetwork], Links], str]] = {
    "coupling": (partial(build.bibliographic_coupling, top=_STRONGEST), "cite the same works"),
    "co-citation": (partial(build.co_citation, top=_STRONGEST), "are cited together"),
    "authors": (build.shared_authors, "share an author"),
    "words": (partial(build.shared_words, top=_STRONGEST), "share words"),
}
KINDS = ("citations", *_BUILT)
_SPARSE = 0.25  # past this share of papers without a citation, coupling is added
_FEWEST_PAPERS = 50  # for that share to mean something


def kinds_named(network: Any) -> list[str]:
    """From "citations,authors" or a list of names."""
    by_letters = {kind.replace("-", "").removesuffix("s"): kind for kind in KINDS}
    kinds = []
    for name in network.split(",") if isinstance(network, str) else network:
        letters = "".join(filter(str.isalpha, str(name).lower())).removesuffix("s")
        if letters not in by_letters:
            raise InputError(f"Unknown network {name!r}; the networks are {', '.join(KINDS)}.")
        kinds.append(by_letters[letters])
    return list(dict.fromkeys(kinds))


def _uncited_share(net: DocumentNetwork) -> float:
    if net.citations is None or len(net) < _FEWEST_PAPERS:
        return 0
    return float(np.mean(net.citations.sum(axis=0) + net.citations.sum(axis=1) == 0))


def usual_links(
    net: DocumentNetwork, like: Any, authors: bool, directed: bool, notes: list[str]
) -> dict[str, Links]:
    """Citations, with coupling if they are sparse; or else, if `authors` allows, shared authors.

    Documents that are read `like` others get the networks that those have.
    """
    cites = net.references is not None and net.references.cited.nnz > 0
    has_authors = authors and "authors" in net.columns
    before = ["links"] if like is None else list(like.link_sets) or ["links"]
    can = {"authors": has_authors, "words": True}
    kinds = [kind for kind in before if kind in KINDS and can.get(kind, cites)]
    found = {}
    if "links" in before or (len(before) == 1 and before[0] not in KINDS):
        main = ["citations"] if cites else ["authors"] if has_authors else []
        for links in own_links(net, main, directed, notes).values():
            found["links"] = links
    if like is None and "references" in net.columns and _uncited_share(net) > _SPARSE:
        kinds = ["coupling"]
    built = own_links(net, kinds, directed, notes)
    if like is None and built:
        notes.append(
            f"Added that bibliographic coupling since {_uncited_share(net):.0%} of the papers "
            "neither cite nor are cited by another; network='citations' (--network citations) "
            "leaves it out."
        )
    return found | built


def own_links(
    net: DocumentNetwork, kinds: list[str], directed: bool, notes: list[str]
) -> dict[str, Links]:
    """Name -> links, for each kind that gives any."""
    found = {}
    for kind in kinds:
        if kind != "citations":
            builder, shared = _BUILT[kind]
            order = np.argsort(net.ids)  # so that the order of the rows breaks no tie
            found[kind] = builder(net.subset(order)).subset(np.argsort(order))
            notes.append(f"Linked {found[kind].count:,} pairs of documents that {shared}.")
            continue
        if net.references is None:
            raise InputError("No column of references was found; name one with references=.")
        found[kind] = build.citations(net, directed=directed)
        if "references" in net.columns:
            notes.append(
                f"Resolved {net.references.citations().nnz:,} of {net.references.cited.nnz:,} "
                f"references to documents in the collection, which gives "
                f"{found[kind].count:,} links."
            )
        else:
            notes.append(f"Found {found[kind].count:,} links from one document to another.")
    return {name: links for name, links in found.items() if links.count}


_log = logging.getLogger("ppl_topics")


@contextmanager
def _seldom_collected() -> Iterator[None]:
    """Reading makes millions of small objects, which the garbage collector would search in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and 5_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def read_network(
    documents: Any,
    links: Any = None,
    *,
    network: str | list[str] | None = None,
    directed: bool = False,
    where: str | None = None,
    keep_notices: bool = False,
    id: str | bool | None = None,
    text: str | list[str] | None = None,
    references: str | bool | None = None,
    authors: str | bool | None = None,
    title: str | None = None,
    year: str | bool | None = None,
    date: str | bool | None = None,
    venue: str | None = None,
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
    """Read documents and their links from files or tables.

    The format and the columns are recognised, and `net.notes` says what was taken from where.
    Duplicate records are merged, and `net.screening.table()` lists them.

    Parameters
    ----------
    documents : path, DataFrame, or a list of them
        A table, a bibliographic export, a file of counts, a graph, or a folder of pages.
    links : path, DataFrame, matrix, graph, list of pairs, or a dict of these, optional
        By default, the citations among the documents, or else their shared authors.
    network : str or list of str, optional
        Links to build from the documents: any of "citations", "coupling", "co-citation",
        "authors" and "words".
    directed : bool
        Whether a link runs only from its source to its target.
    where : str, optional
        A condition that a record must meet, such as "year >= 2010". It may name any column or
        role, and use `and`, `or`, `not`, comparisons, `in [...]` and `'vole' in title`. Letter
        case makes no difference, and a name with spaces goes in backticks. A blank cell passes
        only `!=` and `not in`.
    keep_notices : bool
        Whether errata and retraction notices count as documents.
    id : str or False, optional
        The column of ids. By default it is one named like `id` or `paper_id`, a column of DOIs,
        or a DataFrame's index. Without one, or with False, the rows are numbered from 0.
    text : str or list of str, optional
        By default `text` alone; or else the title, abstract and keywords; or else the one column
        of prose.
    references, authors : str or bool, optional
        Their columns. True links the documents by them, and False does not.
    title, venue : str, optional
        Their columns, where they are not the ones found.
    year, date : str or False, optional
        Their columns, which are otherwise found by name or by their values. False means none.
    source, target, weight : str, optional
        The columns of a table of links.
    format : str, optional
        For a file that is not recognised: "csv", "excel", "parquet", "json", "wos", "ris",
        "bibtex", "medline", "pubmedxml", "endnote", "graphml", "gexf", "linqs", "ldac", "uci" or
        "mtx".
    encoding : str, optional
        For text that is not in UTF-8, UTF-16 or Windows-1252.
    vocabulary : list of str or path, optional
        The columns of a file of counts, or the only words to count in texts. A file has one a line.
    like : DocumentNetwork, optional
        An earlier network, whose tokeniser, vocabulary and columns are used.
    embeddings : str, path or array, optional
        A sentence-transformers model's name or folder, or a vector for each document.
    **tokeniser_options
        How texts become words, as in `DocumentNetwork.from_texts`.

    Returns
    -------
    DocumentNetwork

    Examples
    --------
    >>> recent = pt.read_network("documents.csv", links="links.csv", where="year >= 2020")
    >>> int(recent.column("year").min())
    2020
    >>> papers = pd.DataFrame({"id": ["a", "b"], "text": ["fox dens", "owls"], "cites": ["", "a"]})
    >>> pt.read_network(papers)
    <DocumentNetwork: 2 documents, 3 distinct words, 3 tokens, 1 links>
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
    wishes |= {"title": title, "year": date if year is None else year, "date": date, "venue": venue}
    chosen = {role: name for role, name in wishes.items() if name is not None and name is not True}
    known = KNOWN_NAMES | {plain_name(name) for v in chosen.values() for name in np.ravel(v)}
    notes: list[str] = []
    sources = list(sources_of(documents, encoding, others, notes))
    parts, graphs, counted = [], [], None
    with _seldom_collected():
        for given in sources:
            table, name = given, getattr(given, "attrs", {}).get("folder", "the table")
            if not isinstance(given, pd.DataFrame):
                file = File(given, encoding)
                name, kind = file.name, format_of(file, format)
                if kind in COUNT_FORMATS:
                    if len(sources) > 1 or chosen or where or tokeniser_options:
                        raise InputError(
                            f"{name} holds counts, so it is read alone, without the options for "
                            "columns, for filtering and for tokenising."
                        )
                    net = read_counts(file, kind, vocabulary, like).with_embeddings(embeddings)
                    counted = Built(net, net.ids, {})
                    notes += file.notes
                    break
                if kind in GRAPH_FORMATS:
                    graphs.append((name, graph := read_graph(file, kind)))
                    table = node_table(graph, name)
                else:
                    table = read_table(file, kind, known)
                notes += file.notes
                del file
            parts.append(records_of(table, name, chosen, like, notes))
            if not parts[-1].has_ids and not isinstance(given, pd.DataFrame) and needs_ids:
                raise InputError(
                    f"{name} has no 'id' column for the links to refer to; "
                    "name one with id= (--id)."
                )
        options = dict(tokeniser_options, vocabulary=vocabulary, like=like, embeddings=embeddings)
        keep_notices = keep_notices or like is not None
        net, ids, aliases = counted or network_of(parts, options, where, keep_notices, notes)
    if links is None and graphs:
        edges = [(name, graph_edges(graph)) for name, graph in graphs]
        links = joined_edges(edges, weight or "weight")
        is_directed = any(graph.is_directed() for _, graph in graphs)
        links.attrs = {"directed": is_directed, "unordered": not is_directed}
    ends = {"source": source, "target": target, "weight": weight, "encoding": encoding}
    forms = as_link_sets(given_links(links, ids, aliases, directed, ends, notes), ids, directed)
    if len(ids) > len(net):
        forms = {name: each.subset(ids.get_indexer(net.ids)) for name, each in forms.items()}
    net = net.with_links(forms)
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

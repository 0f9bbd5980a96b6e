"""Files and tables of links: edge lists, graphs and matrices, and which columns are the ends."""

import io
import re
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import limits
from ppl_topics.data.ids import factorised, id_text, locate
from ppl_topics.errors import InputError
from ppl_topics.io.columns import column_named, listed, name_words, plain_name, typed
from ppl_topics.io.files import GRAPH_FORMATS, File, check_xml, format_of, parsing
from ppl_topics.io.json_files import read_json, records_table
from ppl_topics.io.tables import read_grid, read_parquet, read_sheet, with_header

_GEXF = "http://www.gexf.net/1.2draft"


def _plain_gexf(data: bytes) -> bytes:
    """The same graph in the dialect that networkx reads.

    Gephi has used several namespaces, and writes timestamps, attribute types and mixtures of
    directed and undirected edges that networkx refuses.
    """
    root = ElementTree.fromstring(data)
    for element in root.iter():
        space, _, name = element.tag.rpartition("}")
        if (time := element.attrib.pop("timestamp", None)) is not None:
            element.attrib.update(start=time, end=time)
        if name == "attributes":  # of a value that changes over time, the last is kept
            element.set("mode", "static")
        element.tag = f"{{{_GEXF}{'/viz' if space.endswith('/viz') else ''}}}{name}"
    for attribute in root.iterfind(".//{*}attribute"):
        if attribute.get("type") not in ("integer", "long", "float", "double", "boolean"):
            attribute.set("type", "string")
    for graph in root.iterfind("{*}graph"):
        edges = graph.findall("{*}edges/{*}edge")
        usual = graph.get("defaultedgetype", "undirected")
        types = [edge.attrib.pop("type", usual) for edge in edges]
        directed = "directed" in (types or [usual])
        graph.set("defaultedgetype", "directed" if directed else "undirected")
        for edge, kind in zip(edges, types, strict=True):
            if directed and kind != "directed":
                edge.set("type", "mutual")
    return ElementTree.tostring(root)


def read_graph(file: File, format: str) -> Any:
    import networkx as nx

    with parsing(file.name, "GraphML" if format == "graphml" else "GEXF"):
        check_xml(file.data, file.name)
        if format == "graphml":
            graph = nx.read_graphml(io.BytesIO(file.data))
        else:
            graph = nx.read_gexf(io.BytesIO(_plain_gexf(file.data)))
    for *_, data in graph.edges(data=True):
        data.pop("id", None)
        data.update({**graph.graph.get("edge_default", {}), **data})
    return graph


def is_graph(value: Any) -> bool:
    """Whether this is a networkx graph, without importing networkx."""
    return hasattr(value, "is_directed") and hasattr(value, "edges")


def graph_edges(graph: Any) -> pd.DataFrame:
    """A networkx graph's edge table. As in networkx, an edge without a weight weighs 1."""
    edges = list(graph.edges(data=True))
    weighted = any("weight" in data for *_, data in edges)
    table = pd.DataFrame([{"weight": 1, **data} if weighted else data for *_, data in edges])
    for end, name in enumerate(["source", "target"]):
        table[name] = pd.Series([edge[end] for edge in edges], dtype=object)
    table.attrs = {"directed": graph.is_directed(), "unordered": not graph.is_directed()}
    return table


def node_table(graph: Any, name: str) -> pd.DataFrame:
    default = graph.graph.get("node_default", {})
    nodes = ({**default, **data, "id": node} for node, data in graph.nodes(data=True))
    return records_table(nodes, name)


def read_matrix_market(file: File) -> sparse.coo_array:
    from scipy.io import mminfo, mmread

    with parsing(file.name, "Matrix Market"):
        data = f"{file.text.strip()}\n".encode()
        rows, columns, entries, *_ = mminfo(io.BytesIO(data))
        limits.check_declared_shape(rows, columns, entries, file.name)
        if not rows * columns:
            raise ValueError("its matrix is empty")
        return sparse.coo_array(mmread(io.BytesIO(data), spmatrix=False))


_END_NAMES = [
    ("source", "target"),
    ("citing", "cited"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("source", "destination"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
]
_END_SUFFIXES = ["", "id", "nodeid", "node", "paper", "paperid", "doi"]
_SOURCE_WORDS = {"source", "citing", "from", "src", "by"}  # `cited_by` holds the citing paper
_TARGET_WORDS = {"target", "cited", "to", "dst", "destination", "reference", "references", "cites"}
_WEIGHT_NAMES = ["weight", "weights", "edgeweight", "linkweight"]
COLUMN_NAMES = {
    *(end + suffix for ends in _END_NAMES for end in ends for suffix in _END_SUFFIXES),
    *_WEIGHT_NAMES,
}


def end_columns(columns: Iterable[Any]) -> tuple[Any, Any] | None:
    """The source and target columns, if their names say which they are."""
    named = {plain_name(column): column for column in columns}
    for source, target in _END_NAMES:
        for suffix in _END_SUFFIXES:
            if source + suffix in named and target + suffix in named:
                return named[source + suffix], named[target + suffix]
    return None


def _source_first(pair: list[Any]) -> list[Any]:
    """Two columns in their order, unless their names put the target first."""
    words = [name_words(name) for name in pair]
    leaning = [1 if w & _SOURCE_WORDS else -1 if w & _TARGET_WORDS else 0 for w in words]
    return pair[::-1] if leaning[0] < leaning[1] else pair


def edge_table(
    table: pd.DataFrame, source: Any = None, target: Any = None, weight: Any = None
) -> pd.DataFrame:
    """The table with columns source, target, weight (if it has one), then its attributes."""
    columns = list(table.columns)
    if table.columns.has_duplicates:
        raise InputError(f"The links have two columns of one name: {listed(columns)}.")
    unnamed = columns == list(range(len(columns)))
    if weight is not None:
        weight = column_named(columns, weight)
    elif unnamed and len(columns) == 3:
        weight = 2
    else:
        weight = next((name for name in columns if plain_name(name) in _WEIGHT_NAMES), None)
    others = [name for name in columns if name not in (weight, "Unnamed: 0")]  # saved row numbers
    only_two = len(others) == 2 and not {"source", "target"} & set(map(plain_name, others))
    ends = end_columns(others) or (_source_first(others) if only_two else others[:2] * unnamed)
    if source is not None or target is not None:
        usual = ends or ("source", "target")
        ends = [
            column_named(columns, usual[end] if name is None else name)
            for end, name in enumerate([source, target])
        ]
    if len(set(ends)) < 2:
        raise InputError(
            f"The links need a 'source' and a 'target' column, but have {listed(columns)}; "
            "name the two with source= and target=."
        )
    edges = {"source": table[ends[0]], "target": table[ends[1]]}
    if weight is not None:
        edges["weight"] = _weights(table[weight], *edges.values())
    for name in others:
        if name not in ends:
            taken = name in ("source", "target", "weight")
            edges[f"{name}_column" if taken else str(name)] = typed(table[name])
    result = pd.DataFrame(edges, copy=False)
    roles = zip(["source", "target", "weight"], [*ends, weight], strict=True)
    result.attrs["taken"] = ", ".join(  # what a reader could not guess from the names
        f"column {name + 1 if unnamed else repr(name)} as the {role}"
        for role, name in roles
        if name is not None and plain_name(name) != role
    )
    return result


def joined_edges(tables: list[tuple[str, pd.DataFrame]], weight: str = "weight") -> pd.DataFrame:
    """One edge table from several, each with its name."""
    by_weight = {weight in table: name for name, table in tables if len(table)}
    if len(by_weight) > 1:
        raise InputError(
            f"The links of {by_weight[True]} have weights, but those of {by_weight[False]} have "
            "none; give weights in both or in neither."
        )
    filled = [table for _, table in tables if len(table)]
    return pd.concat(filled or [tables[0][1]], ignore_index=True)


def _weights(column: pd.Series, sources: pd.Series, targets: pd.Series) -> pd.Series:
    weights = pd.to_numeric(typed(column), errors="coerce").astype(float)
    usable = (np.isfinite(weights) & (weights >= 0)).to_numpy()
    if not usable.all():
        row = int(usable.argmin())
        found = id_text(column.iloc[row]) or "NaN or blank"
        raise InputError(
            f"The link from {id_text(sources.iloc[row])!r} to {id_text(targets.iloc[row])!r} has "
            f"weight {found[:40]}, but a weight must be a plain number such as 1234.5, "
            "and not negative, NaN or infinite."
        )
    return weights


_NETWORKX_LINE = re.compile(r"(?m)^\S+ \S+ \{.*\}$")
_UNIX_TIME = r"\d{9,13}(?:\.\d+)?"


def read_links(
    links: Any,
    *,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    ids: pd.Index | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A file or table of links as source, target (both text), weight if any, and attributes.

    `ids`, the documents' ids, help to tell a header from a first link. In the result's `attrs`,
    "directed" says whether the file is a directed graph, "unordered" whether it is an undirected
    one, and "notes" how it was read.
    """
    if isinstance(links, pd.DataFrame):
        table, notes = links, []
    else:
        file = File(links, encoding)
        named = {plain_name(name) for name in (source, target, weight) if name is not None}
        table, notes = _table(file, COLUMN_NAMES | named, ids), file.notes
        if table.attrs.get("decimal_comma"):
            for name, plain in zip(table, map(plain_name, table), strict=True):
                if name == 2 or "weight" in plain or plain == plain_name(weight):
                    table[name] = typed(table[name], decimal_comma=True)
    if source is None and target is None and _starts_with_ids(table, ids):
        source, target = table.columns[:2]
    edges = edge_table(table, source, target, weight)
    if not isinstance(links, pd.DataFrame) and (taken := edges.attrs["taken"]):
        notes.append(f"In {file.name}, took {taken}.")
    for end in ("source", "target"):
        codes, names = factorised(edges[end])
        edges[end] = names.take(codes)
    edges.attrs = {key: table.attrs.get(key, False) for key in ("directed", "unordered")}
    edges.attrs["notes"] = notes
    return edges


def _starts_with_ids(table: pd.DataFrame, ids: pd.Index | None) -> bool:
    """Whether the first two columns, which have unfamiliar names, hold the documents' ids."""
    if ids is None or table.shape[1] < 3 or table.empty or end_columns(table):
        return False
    matches = [(locate(ids, table.iloc[:100, column]) >= 0).mean() > 0.5 for column in range(3)]
    return matches == [True, True, False]


def _table(file: File, known: set[str], ids: pd.Index | None) -> pd.DataFrame:
    format = format_of(file)
    if format in GRAPH_FORMATS:
        return graph_edges(read_graph(file, format))
    if format == "mtx":
        return _matrix_table(read_matrix_market(file), file, ids)
    if format == "json":
        return read_json(file, known)
    if format == "parquet":
        return read_parquet(file)
    if format == "excel":
        grid = read_sheet(file, known).grid(file.name)
    elif _NETWORKX_LINE.match(file.text):
        return _networkx_table(file)
    else:
        grid = read_grid(_without_comments(file.text, ids), file.name, known)
    cells = grid[[column for column in grid if (grid[column] != "").any()]]
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    if (square := _adjacency_table(cells, file, ids)) is not None:
        return square
    over_row_names = cells.shape[1] > 2 and not cells.iat[0, 0].strip() and cells[0].is_unique
    if over_row_names or _has_header(grid, known, ids):
        return with_header(grid, file)
    return _bare_table(cells, file)


def _bare_table(cells: pd.DataFrame, file: File) -> pd.DataFrame:
    """A list without a header. Its columns keep their numbers, unless that would mislead."""
    width = cells.shape[1]
    if width == 2 and file.suffix == ".cites":
        return cells.set_axis(["cited", "citing"], axis=1)
    if width == 3 and cells[2].str.fullmatch(_UNIX_TIME).all():  # SNAP's temporal networks
        file.notes.append(f"Took column 3 of {file.name} as a time, not as a weight.")
        return cells.set_axis(["source", "target", "time"], axis=1)
    if width > 3 and (cells[width - 1] == "").any():
        raise InputError(
            f"The rows of {file.name} differ in length, as in an adjacency list: "
            "give one link a row, under the header source,target."
        )
    return cells


def _networkx_table(file: File) -> pd.DataFrame:
    """As `write_edgelist` saves it: each line ends with a dict of attributes."""
    import networkx as nx

    with parsing(file.name, "a networkx edge list"):
        lines = file.text.strip().split("\n")
        table = graph_edges(nx.parse_edgelist(lines, None, create_using=nx.MultiDiGraph))
    table.attrs["directed"] = False  # the file does not say
    return table


def _adjacency_table(cells: pd.DataFrame, file: File, ids: pd.Index | None) -> pd.DataFrame | None:
    """The links in a square of numbers, with ids along both sides or one row a document."""
    if len(cells) != cells.shape[1] or len(cells) < 4:
        return None
    if cells.iloc[0, 1:].tolist() == cells.iloc[1:, 0].tolist() and not cells.iat[0, 0].strip():
        ids, cells = pd.Index(cells.iloc[1:, 0]), cells.iloc[1:, 1:]
    elif ids is None or len(cells) != len(ids) or cells[0].is_unique:
        return None
    numbers = typed(pd.Series(cells.to_numpy().ravel()), cells.attrs.get("decimal_comma", False))
    if numbers.dtype.kind not in "if":
        return None
    weights = numbers.fillna(0).to_numpy().reshape(cells.shape)
    return _matrix_table(sparse.csr_array(weights), file, ids)


def _without_comments(text: str, ids: pd.Index | None) -> str:
    """SNAP comments start with #, and KONECT's with %; but so may an id, such as a hashtag."""
    if not any(text.startswith(mark) or f"\n{mark}" in text for mark in "#%"):
        return text
    marked_ids = ids is not None and ids.str.match("[#%]").any()
    return re.sub(r"(?m)^[#%]\s.*" if marked_ids else r"(?m)^[#%].*", "", text)


def _has_header(grid: pd.DataFrame, known: set[str], ids: pd.Index | None) -> bool:
    first = [cell.strip() for cell in grid.iloc[0] if cell.strip()]
    if ids is not None and all(cell in ids for cell in first[:2]):
        return False
    if end_columns(first) or len(known.intersection(map(plain_name, first))) > 1:
        return True
    if ids is not None and (locate(ids, first[:2]) >= 0).any():
        return False
    below = grid.iloc[1:1000, :2].to_numpy().ravel().tolist()
    if any(cell in below or re.search(r"\d\d|^\d", cell) for cell in first):
        return False
    if ids is not None:
        return True
    return any(re.search(r"\d", cell) for cell in below) and not re.search(r"\d", "".join(first))


def _matrix_table(links: sparse.sparray, file: File, ids: pd.Index | None) -> pd.DataFrame:
    matrix = links.tocoo()
    if ids is None:
        ids = pd.RangeIndex(1, matrix.shape[0] + 1)
    if matrix.shape != (len(ids), len(ids)):
        raise InputError(f"{file.name} has shape {matrix.shape}, for {len(ids):,} documents.")
    return pd.DataFrame(
        {"source": ids[matrix.row], "target": ids[matrix.col], "weight": matrix.data}
    )

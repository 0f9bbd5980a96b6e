"""Files of links: tables, bare edge lists, graphs and matrices."""

import re
from typing import Any

import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name, typed
from ppl_topics.tables.delimited import read_grid
from ppl_topics.tables.edge_tables import COLUMN_NAMES, edge_table, end_columns
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.formats import GRAPH_FORMATS, format_of
from ppl_topics.tables.graphs import graph_edges, read_graph
from ppl_topics.tables.headers import with_header
from ppl_topics.tables.ids import factorised, locate
from ppl_topics.tables.json_files import read_json
from ppl_topics.tables.matrix_market import read_matrix_market
from ppl_topics.tables.parquet import read_parquet
from ppl_topics.tables.workbooks import read_sheet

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
            weights = [name for name in table if name == 2 or "weight" in plain_name(name)]
            for name in [
                name for name in table if plain_name(name) == plain_name(weight)
            ] + weights:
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

"""GraphML, GEXF and networkx graphs, as tables of nodes and edges."""

import io
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.nested import records_table

_GEXF = "http://www.gexf.net/1.2draft"


def _check_xml(file: File) -> None:
    depth = 0

    def step(change: int) -> None:
        nonlocal depth
        depth += change
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(file.name)

    def refuse_entity(*_: Any) -> None:
        raise InputError(f"{file.name} declares XML entities, which can expand without limit.")

    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda *_: step(1)
    parser.EndElementHandler = lambda *_: step(-1)
    parser.EntityDeclHandler = refuse_entity
    parser.Parse(file.data, True)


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

    limits.require_memory(20 * len(file.data), f"Reading {file.name}")
    with parsing(file.name, "GraphML" if format == "graphml" else "GEXF"):
        _check_xml(file)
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

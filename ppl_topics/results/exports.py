"""A fit in other tools' forms. Topics keep their numbers in all of them."""

import re
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data.ids import id_text
from ppl_topics.io import writing
from ppl_topics.report.summary import channels
from ppl_topics.results.describing import summary_of
from ppl_topics.results.state import FittedState

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# networkx's GEXF writer takes attributes with these names for parts of the format.
_GEXF_NAMES = {
    "id",
    "pid",
    "label",
    "type",
    "start",
    "end",
    "parents",
    "slices",
    "spells",
    "viz",
    "key",
}


def to_networkx(fit: FittedState) -> Any:
    graph = fit.net.to_networkx()
    columns, names = [f"topic_{topic}" for topic in range(fit.topics)], summary_of(fit).names
    rows = zip(fit.net.ids.tolist(), fit.theta.argmax(axis=1).tolist(), fit.theta, strict=True)
    for id, topic, shares in rows:
        added = {"topic": topic, "topic_name": names[topic]}
        added |= dict(zip(columns, shares.tolist(), strict=True))
        _rename_taken(graph.nodes[id], added)
        graph.nodes[id].update(added)
    return graph


def _rename_taken(attributes: dict[Any, Any], taken: Any) -> None:
    """The user's attribute with a name that is taken gets underscores after it."""
    for name in [name for name in attributes if name in taken]:
        free = f"{name}_"
        while free in attributes:
            free += "_"
        attributes[free] = attributes.pop(name)


def to_gexf(fit: FittedState, path: str | PathLike[str]) -> None:
    import networkx as nx

    graph, titles = to_networkx(fit), fit.net.titles
    _make_writable([attributes for *_, attributes in graph.edges(data=True)])
    _make_writable([attributes for _, attributes in graph.nodes(data=True)])
    for (id, attributes), title in zip(
        graph.nodes(data=True), fit.net.ids if titles is None else titles, strict=True
    ):
        attributes["label"] = _xml_text(title or id)
        red, green, blue = channels(attributes["topic"])
        attributes["viz"] = {"color": {"r": red, "g": green, "b": blue, "a": 1.0}}
    if unwritable := {id: ascii(id)[1:-1] for id in graph if _NOT_IN_XML.search(id)}:
        graph = nx.relabel_nodes(graph, unwritable)
    with writing.replacing(path) as scratch:
        nx.write_gexf(graph, scratch)


def _make_writable(rows: list[dict[Any, Any]]) -> None:
    """GEXF gives each attribute one type, so whatever is not all numbers becomes text."""
    kinds: dict[Any, set[type]] = {}
    for row in rows:
        _rename_taken(row, _GEXF_NAMES)
        for name, value in row.items():
            kinds.setdefault(name, set()).add(type(value))
    for row in rows:
        for name in list(row):
            value, plain = row.pop(name), kinds[name] in ({int}, {float}, {bool})
            row[_xml_text(name)] = value if plain else _xml_text(value)


def _xml_text(value: Any) -> str:
    parts = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return _NOT_IN_XML.sub(" ", "; ".join(map(id_text, parts)))


def to_pyldavis(fit: FittedState, **options: Any) -> Any:
    try:
        import pyLDAvis
    except ImportError as error:
        raise ImportError("to_pyldavis needs pyLDAvis: pip install pyLDAvis.") from error

    class Prepared(pyLDAvis.PreparedData):
        def to_json(self) -> str:
            # pyLDAvis pastes this into a script element, which a word could otherwise end.
            return super().to_json().replace("<", "\\u003c")

    options = {"sort_topics": False, "start_index": 0, "n_jobs": 1, "mds": _topic_places, **options}
    counts, words = fit.net.counts, pd.Series(fit.net.vocabulary, dtype=object)
    beta = fit.beta + 1e-30  # it takes logarithms
    prepared = pyLDAvis.prepare(
        beta, fit.theta, counts.sum(axis=1), words, counts.sum(axis=0), **options
    )
    # Its page finds a word's circles by position from 1, whatever their labels.
    prepared.token_table["Topic"] += 1 - options["start_index"]
    shown = prepared.topic_coordinates
    shown["name"] = np.array(summary_of(fit).names, object)[shown.index]
    return Prepared(*prepared)


def _topic_places(beta: Any) -> np.ndarray:
    """pyLDAvis's own scaling, which can return complex numbers that it then cannot save."""
    import pyLDAvis

    return pyLDAvis.js_PCoA(beta).real if len(beta) > 1 else np.zeros((1, 2))

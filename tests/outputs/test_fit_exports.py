import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.report.summary import channels

SHARES = ["topic_0", "topic_1", "topic_2"]


def nodes(graph):
    return pd.DataFrame.from_dict(dict(graph.nodes(data=True)), orient="index")


def test_networkx_and_gexf_keep_ids_links_and_topic_numbers(fit, tmp_path):
    fit.to_gexf(tmp_path / "fit.gexf")
    written = nx.read_gexf(tmp_path / "fit.gexf")
    for graph in fit.to_networkx(), written:
        table = nodes(graph)
        assert table.index.tolist() == fit.net.ids.tolist()
        np.testing.assert_array_equal(table[SHARES], fit.theta)
        assert table["topic"].tolist() == fit.doc_topics.idxmax(axis=1).tolist()
        assert (nx.to_scipy_sparse_array(graph) != fit.net.links).nnz == 0
    node = written.nodes["007"]
    assert (node["label"], node["Year"]) == ("Paper 7 on Bées", 2000)
    assert tuple(node["viz"]["color"][part] for part in "rgb") == channels(node["topic"])


def test_gexf_survives_awkward_metadata(fit, hostile, tmp_path):
    metadata = {
        "title": [hostile, "bell\x07", None],
        "label": ["a", "b", "c"],
        "topic": ["mine", None, "yours"],
        "start": pd.to_datetime(["2020-01-01", None, "2021-01-01"]),
        "authors": [["Author A", "Author B"], [], ["Author C"]],
        "mixed": [1, "two", 3.5],
        7: [1.5, None, 2.5],
    }
    links = pd.DataFrame({"source": ["a"], "target": ["<b>"], "weight": [2.5], "type": ["cites"]})
    net = pt.DocumentNetwork.from_counts(
        fit.net.counts[:3], links, ids=["a", "<b>", "c\x01"], metadata=metadata, directed=True
    )
    small = replace(fit, problem=replace(fit.problem, net=net), theta=fit.theta[:3])
    small.to_gexf(tmp_path / "fit.gexf")
    graph = nx.read_gexf(tmp_path / "fit.gexf")
    first = graph.nodes["a"]
    assert (first["label"], first["label_"], first["topic_"]) == (hostile, "a", "mine")
    assert (first["authors"], first["mixed"], first["7"]) == ("Author A; Author B", "1", 1.5)
    assert first["topic"] == fit.theta[0].argmax() and len(graph) == 3
    assert graph.is_directed() and graph.edges["a", "<b>"]["weight"] == 2.5
    assert graph.edges["a", "<b>"]["type_"] == "cites"


def test_pyldavis_keeps_topic_numbers_and_words_stay_text(hostile_fit):
    ldavis = pytest.importorskip("pyLDAvis", reason="needs the pyldavis extra")
    order = (hostile_fit.net.counts.sum(axis=1) @ hostile_fit.theta).argsort()  # smallest first
    fit = replace(hostile_fit, theta=hostile_fit.theta[:, order], beta=hostile_fit.beta[order])
    fit.topic_names = ["Ants", "Bees", "Wasps"]
    prepared = fit.to_pyldavis(lambda_step=0.5)
    assert prepared.topic_coordinates["name"].tolist() == ["Ants", "Bees", "Wasps"]
    assert prepared.topic_order == prepared.topic_coordinates["topics"].tolist() == [0, 1, 2]
    for topic in range(3):
        assert prepared.sorted_terms(topic)["Term"][:5].tolist() == [
            *fit.top_words(5, relevance=1).loc[topic]
        ]
    assert "<img" not in ldavis.prepared_data_to_html(prepared)
    assert json.loads(prepared.to_json())["tinfo"]["Term"][0] in fit.net.vocabulary

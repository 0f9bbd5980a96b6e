import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import io, sparse

import ppl_topics as pt


def write_counts(path, counts):
    entries = list(zip(*counts.nonzero(), strict=True))
    if path.name == "corpus.mtx":
        return io.mmwrite(path, sparse.coo_array(counts))
    if path.name == "docword.txt":
        lines = [*counts.shape, len(entries)]
        lines += [f"{row + 1} {word + 1} {counts[row, word]}" for row, word in entries]
    elif path.name == "corpus.dat":
        pairs = [[f"{word}:{row[word]}" for word in row.nonzero()[0][::-1]] for row in counts]
        lines = [" ".join([str(len(row)), *row]) for row in pairs]
    else:
        lines = ["\t".join(map(str, [f"p{n}", *row, "class"])) for n, row in enumerate(counts)]
    return path.write_text("\r\n".join(map(str, lines)))


@pytest.mark.parametrize(
    ("name", "first"),
    [("corpus.mtx", "1"), ("docword.txt", "1"), ("corpus.dat", "0"), ("corpus.content", "p0")],
)
@given(counts=arrays(int, st.tuples(st.integers(1, 5), st.just(4)), elements=st.integers(0, 3)))
def test_counts_come_back(tmp_path_factory, name, first, counts):
    folder = tmp_path_factory.getbasetemp()
    counts[-1, 1] = 2
    write_counts(folder / name, counts)
    (folder / "vocab.txt").write_text("null\nfox\nNA\nhen\n")
    net = pt.read_network(folder / name, vocabulary=folder / "vocab.txt")
    assert np.array_equal(net.counts.toarray(), counts)
    assert (list(net.vocabulary), net.ids[0]) == (["null", "fox", "NA", "hen"], first)


def test_linqs_lists_the_cited_paper_first(tmp_path):
    write_counts(tmp_path / "a.content", np.eye(2, dtype=int))
    (tmp_path / "a.cites").write_text("p0\tp1\n")
    net = pt.read_network(tmp_path / "a.content", tmp_path / "a.cites", directed=True)
    assert net.links.toarray().tolist() == [[0, 0], [1, 0]]
    assert list(net.metadata["label"]) == ["class", "class"]


def test_matrix_market_by_words_and_as_links(tmp_path):
    io.mmwrite(tmp_path / "words.mtx", sparse.coo_array([[1, 0], [2, 3], [0, 4]]))
    io.mmwrite(tmp_path / "links.mtx", sparse.coo_array([[0, 2], [2, 0]]))
    net = pt.read_network(tmp_path / "words.mtx", tmp_path / "links.mtx", vocabulary=list("abc"))
    assert net.counts.toarray().tolist() == [[1, 2, 0], [0, 3, 4]]
    assert net.links.toarray().tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("2 0:1 1:-3\n", "negative"),
        ("2 0:1 1:nan\n", "NaN"),
        ("1 0:1\n3 0:1 1:2\n", "line 2"),
        ("2\n2\n2\n1 1 1\n", "promises 2 rows"),
        ("2\n2\n1\n0 1 1\n", "numbered from 1"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n3 1 1\n", "Matrix Market"),
    ],
)
def test_bad_counts_name_their_cause(tmp_path, content, cause):
    (tmp_path / "counts.txt").write_text(content)
    with pytest.raises(pt.InputError, match=cause):
        pt.read_network(tmp_path / "counts.txt")


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf])
def test_graph_files_give_documents_or_links(tmp_path, kind, write):
    graph = kind()
    graph.add_nodes_from([("007", {"text": "fox", "year": 2001}), ("NA", {"text": "hen"}), "3"])
    graph.add_edge("NA", "007", weight=2.5)
    write(graph, tmp_path / "graph.xml")
    whole = pt.read_network(tmp_path / "graph.xml")
    assert (list(whole.ids), list(whole.vocabulary)) == (["007", "NA", "3"], ["fox", "hen"])
    table = pd.DataFrame({"id": ["007", "NA", "3"], "text": "owl"})
    for net in [whole, pt.read_network(table, tmp_path / "graph.xml")]:
        assert np.array_equal(net.links.toarray(), nx.to_numpy_array(graph))


def test_a_folder_of_text_files(tmp_path):
    (tmp_path / "birds").mkdir()
    (tmp_path / "007.txt").write_bytes("café".encode("cp1252"))
    (tmp_path / "empty.txt").write_text("")
    (tmp_path / "birds" / "hen.md").write_text("hen café", "utf-16")
    (tmp_path / ".hidden.txt").write_text("owl")
    (tmp_path / "links.csv").write_text("source,target\n007.txt,birds/hen\n")
    net = pt.read_network(tmp_path, tmp_path / "links.csv")
    assert list(net.ids) == ["007", "birds/hen", "empty"]
    assert net.counts.toarray().tolist() == [[1, 0], [1, 1], [0, 0]]
    assert net.links[0, 1] == 1

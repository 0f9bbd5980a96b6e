import pickle
import subprocess
import sys
import warnings
import weakref

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_topics import DataWarning, DocumentNetwork, InputError


def network(links=None, size=4, **options):
    return DocumentNetwork.from_counts(np.arange(size * 3).reshape(size, 3), links, **options)


rows = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 5)), max_size=15)


@given(rows, st.booleans(), st.booleans())
def test_link_rules_match_a_dense_calculation(rows, directed, weighted):
    expected = np.zeros((5, 5))
    for source, target, weight in rows:
        expected[source, target] = expected[source, target] + weight if weighted else 1
    np.fill_diagonal(expected, 0)
    expected = expected if directed else np.maximum(expected, expected.T)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        net = network([row if weighted else row[:2] for row in rows], 5, directed=directed)
    assert np.array_equal(net.links.toarray(), expected)
    assert net.links.nnz == np.count_nonzero(expected)
    assert net.links.indices.dtype == np.int32


@given(rows, st.booleans(), st.permutations(range(5)))
def test_attributes_follow_their_links_through_a_subset(rows, directed, order):
    def name(source, target):
        return "to".join(map(str, (source, target) if directed else sorted((source, target))))

    edges = [(s, t, name(s, t)) for s, t, _ in rows if s != t]
    net = network(pd.DataFrame(edges, columns=["source", "target", "kind"]), 5, directed=directed)
    part = net.subset(order[:4])
    assert np.array_equal(part.links.toarray(), net.links.toarray()[np.ix_(order[:4], order[:4])])
    assert np.array_equal(part.counts.toarray(), net.counts.toarray()[order[:4]])
    for link in part.networks["links"].itertuples():
        assert link.kind == name(int(link.source), int(link.target))


def test_every_form_gives_the_same_links():
    dense = np.array([[0, 2, 0, 0], [2, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0.0]])
    table = pd.DataFrame({"Weight": [2, 3], "TO": [1.0, 2.0], "From": ["0", "1"]})
    forms = [
        dense,
        dense.tolist(),
        sparse.coo_matrix(np.triu(dense)),
        nx.from_numpy_array(dense),
        table,
    ]
    for form in [*forms, [(0, 1, 2), (2, 1, 3)], network(dense).link_sets["links"]]:
        assert np.array_equal(network(form).links.toarray(), dense)


def test_a_digraph_keeps_its_direction_and_comes_back():
    graph = nx.DiGraph([("b", "a", {"weight": 2.0, "kind": "x"}), ("a", "c", {"kind": "y"})])
    net = network(graph, 3, ids=list("abc"), metadata={"year": ["2001", "", "2003"]})
    back = net.to_networkx()
    assert net.directed
    assert dict(back.edges) == {
        ("a", "c"): {"weight": 1.0, "kind": "y"},
        ("b", "a"): {"weight": 2.0, "kind": "x"},
    }
    assert dict(back.nodes) == {"a": {"year": 2001}, "b": {}, "c": {"year": 2003}}


def test_several_networks_add_up_and_losses_are_counted_once():
    with pytest.warns(DataWarning, match="1 self-link in 'a'; 2 links to unknown") as caught:
        net = network({"a": [(0, 1), (2, 2)], "b": [(0, 1), (0, 9), (8, 1)]})
    assert len(caught) == 1
    assert list(net.networks) == ["a", "b"]
    assert net.links[0, 1] == 2
    assert net.with_links(None).links.nnz == 0


def test_ids_are_text():
    net = network([("10.1/ABC", 10**19 + 1)], ids=["007", 1.0, 10**19 + 1, "10.1/abc"])
    assert list(net.ids) == ["007", "1", "10000000000000000001", "10.1/abc"]
    assert net.links[3, 2] == 1
    assert list(net.positions([1, "007"])) == [1, 0]
    with pytest.raises(InputError, match="'7'"):
        net.positions([7])


def test_inputs_are_left_as_they_were():
    counts = sparse.csr_matrix(([1, 0, 2, 3], [2, 1, 0, 0], [0, 4, 4]), shape=(2, 3))
    links = sparse.csr_matrix(([1.0, 0.0], [1, 0], [0, 1, 2]), shape=(2, 2))
    net = DocumentNetwork.from_counts(counts, links)
    assert (list(net.counts.indices), list(net.counts.data)) == ([0, 2], [5, 1])
    assert (list(counts.indices), list(counts.data)) == ([2, 1, 0, 0], [1, 0, 2, 3])
    assert list(links.data) == [1, 0]
    assert np.shares_memory(DocumentNetwork.from_counts(net.counts).counts.data, net.counts.data)


def test_metadata_meets_documents_by_id_or_in_order():
    by_id = pd.DataFrame({"n": [2, 1], "code": ["007", "1"]}, index=["b", "a"])
    net = network(size=2, ids=["a", "b"], metadata=by_id)
    assert net.metadata.to_dict("list") == {"n": [1, 2], "code": ["1", "007"]}
    assert list(network(size=2, metadata=by_id.set_axis([1, 0])).metadata["n"]) == [2, 1]


def test_with_vocabulary_matches_by_spelling():
    net = network(size=2, vocabulary=list("abc")).with_vocabulary(["c", "z", "a"])
    assert net.counts.toarray().tolist() == [[2, 0, 0], [5, 0, 3]]
    assert net.counts.has_sorted_indices


def test_a_network_can_be_a_key_and_be_pickled():
    net = DocumentNetwork.from_texts(["red fox", "red hen"], [(0, 1)], phrases=["red fox"])
    DocumentNetwork.from_texts(["hen"], like=net)
    assert weakref.WeakKeyDictionary({net: 1})[net] == 1
    assert repr(pickle.loads(pickle.dumps(net))) == (
        "<DocumentNetwork: 2 documents, 3 distinct words, 3 tokens, 1 links>"
    )


def out_of_range():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 7
    return matrix


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"counts": [[1, -1]]}, "negative"),
        ({"counts": [[1, np.nan]]}, "NaN"),
        ({"counts": [1, 2]}, "matrix"),
        ({"counts": out_of_range()}, "indices"),
        ({"counts": np.zeros((0, 2))}, "no documents"),
        ({"ids": [1, "1"]}, "Duplicate id '1'"),
        ({"ids": ["a", None]}, "blank id"),
        ({"ids": ["a"]}, "1 ids for 2"),
        ({"vocabulary": ["a", "a"]}, "'a' twice"),
        ({"links": [(0, 1, -2)]}, "weight -2"),
        ({"links": [(0, 1, np.nan)]}, "weight NaN"),
        ({"links": sparse.eye_array(2, 3)}, "square"),
        ({"links": [("x", "y")]}, "'x'.*'0'"),
        ({"links": pd.DataFrame({"source": [0], "weight": [1]})}, "'target'"),
        ({"links": 3}, "Links must be"),
        ({"metadata": {"a": [1]}}, "1 rows for 2"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        DocumentNetwork.from_counts(**{"counts": np.eye(2), **arguments})


def test_the_data_layer_does_not_import_torch():
    code = "import sys, ppl_topics.io.read; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

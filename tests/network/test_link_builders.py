import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import ppl_topics as pt
from ppl_topics import link_builders
from ppl_topics import link_builders as build
from ppl_topics.data.authors import split_names

PAPERS = pd.DataFrame(
    {
        "id": list("abcd"),
        "text": ["fox hen", "fox owl", "owl owl bat", "cow"],
        "authors": ["Author, A.; Author, B.", "AUTHOR A; Author B; Author C", "Author C", None],
        "venue": ["One", "One", "Two", "Three"],
        "references": ["outside", "a; outside", "a; b", "a; b; c"],
    }
)


@pytest.fixture(scope="module")
def net():
    return pt.read_network(PAPERS)


def pairs(net, links=None):
    table = (net if links is None else net.with_links(links)).networks["links"]
    return {s + t: w for s, t, w in table.to_numpy() if net.directed or s < t}


def test_links_between_papers(net):
    assert pairs(net) == dict.fromkeys(["ab", "ac", "ad", "bc", "bd", "cd"], 1)
    assert build.citations(net, directed=True).matrix.sum(axis=1).tolist() == [0, 1, 2, 3]
    assert pairs(net, build.shared_authors(net)) == {"ab": 2, "bc": 1}
    assert pairs(net, build.co_citation(net)) == {"ab": 1.5, "ac": 0.5, "bc": 0.5}
    assert pairs(net, build.co_citation(net, weight="count")) == {"ab": 2, "ac": 1, "bc": 1}
    coupled = build.bibliographic_coupling(net)
    assert pairs(net, coupled) == {"ab": 1, "bc": 0.5, "bd": 0.5, "cd": 1.5}
    counted = build.bibliographic_coupling(net, weight="count")
    assert pairs(net, counted) == {"ab": 1, "bc": 1, "bd": 1, "cd": 2}
    assert pairs(net, build.shared_words(net, weight="count")) == {"ab": 1, "bc": 1}
    tfidf = TfidfVectorizer().fit_transform(PAPERS["text"]).toarray()
    assert np.allclose(build.shared_words(net).matrix.toarray(), tfidf @ tfidf.T - np.eye(4))


def test_a_subset_keeps_its_references(net):
    part = net.subset([3, 2, 0])
    assert pairs(part, build.bibliographic_coupling(part)) == {"cd": 2}
    assert pairs(part, build.citations(part)) == {"ac": 1, "ad": 1, "cd": 1}


def test_directed_links_serve_as_citations():
    net = pt.DocumentNetwork.from_counts(np.eye(3), [(0, 1), (0, 2)], directed=True)
    assert build.co_citation(net).matrix.toarray().tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]
    with pytest.raises(pt.InputError, match="who cites whom"):
        build.co_citation(net.with_links([(0, 1)]))


def test_authors_and_venues_pool_their_papers(net):
    authors = build.author_network(net)
    assert list(authors.ids) == ["Author, A.", "Author, B.", "Author C"]
    assert authors.links.toarray().tolist() == [[0, 1.5, 0.5], [1.5, 0, 0.5], [0.5, 0.5, 0]]
    counted = build.author_network(net, weight="count")
    assert counted.links.toarray().tolist() == [[0, 2, 1], [2, 0, 1], [1, 1, 0]]
    assert (authors.counts.toarray()[2] == net.counts[[1, 2]].sum(axis=0)).all()
    assert list(authors.subset([2]).papers_of("Author C").ids) == ["b", "c"]
    assert pairs(build.venue_network(net)) == {"OneTwo": 1}
    cited = build.venue_network(net, links="citations")
    assert pairs(cited) == {"OneTwo": 2, "OneThree": 2, "ThreeTwo": 1}
    assert list(build.venue_network(net, min_papers=2).ids) == ["One"]


@pytest.mark.parametrize(
    "cells",
    [
        ["One, A.; Two, B.", "Three, C."],
        ["One, Aa and Two, Bb", "Three, Cc"],
        ["One, A., Two, B.", "Three, C."],
        ["One A., Two B.", "Three C."],
        ["Aa One|Bb Two", "Cc Three|[Anonymous]"],
        ["['One, A.', 'Two, B.']", ["Three, C."]],
        ["one,two", "three"],
    ],
)
def test_lists_of_names_as_people_write_them(cells):
    assert [len(names) for names in split_names(cells)] == [2, 1]


@given(st.integers(0, 1000), st.integers(1, 5))
def test_overlap_and_top_k_match_brute_force(seed, top):
    members = sparse.random_array((20, 8), density=0.3, rng=seed).toarray()
    full = members @ members.T
    np.fill_diagonal(full, 0)
    strongest = np.where(full >= np.sort(full)[:, [-top]], full, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(link_builders, "_BLOCK", 150)
        every = build.shared_groups(members)
        assert np.allclose(every.matrix.toarray(), full)
        # With 20 rows, a ring of 20 partners reaches every member of a group.
        for links in (build.shared_groups(members, top=top), build.top_k(every, top)):
            assert np.allclose(links.matrix.toarray(), np.maximum(strongest, strongest.T))
        ringed = build.shared_groups(members, huge=5).matrix.tocoo()
        assert np.allclose(ringed.data, full[ringed.row, ringed.col])


def test_one_huge_group_takes_linear_memory():
    size = 20_000
    members = sparse.hstack([np.ones((size, 1)), sparse.kron(sparse.eye(size // 2), [[1], [1]])])
    tracemalloc.start()
    links = build.shared_groups(members).matrix
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * size  # all pairs would take 240,000 bytes a member
    assert (links[np.arange(0, size, 2), np.arange(1, size, 2)] == 2).all()
    assert sparse.csgraph.connected_components(links)[0] == 1
    assert np.diff(links.indptr).max() <= 21


def test_ties_make_no_hubs():
    degrees = np.diff(build.shared_groups(np.ones((300, 1)), top=3).matrix.indptr)
    assert 3 <= degrees.min() <= degrees.max() <= 8


@given(st.integers(0, 1000))
def test_each_group_gives_each_member_a_weight_of_one(seed):
    members = np.random.default_rng(seed).random((12, 5)) < 0.4
    tags = ["; ".join(f"tag{n}" for n in np.flatnonzero(row)) + ";" for row in members]
    net = pt.DocumentNetwork.from_counts(np.eye(12), metadata={"tags": tags})
    expected = np.zeros((12, 12))
    for group in members.T:
        expected += np.outer(group, group) / max(group.sum() - 1, 1)
    np.fill_diagonal(expected, 0)
    assert np.allclose(build.shared_authors(net, "tags").matrix.toarray(), expected)


def test_a_paper_with_thousands_of_authors_counts_ten_times(net):
    crowd = "; ".join(f"Member{number}x, Q." for number in range(3000))
    crowded = pt.read_network(PAPERS.assign(authors=[*PAPERS["authors"][:3], crowd]))
    usual, authors = build.author_network(net), build.author_network(crowded)
    assert (authors.counts[:3] != usual.counts).nnz == 0
    assert authors.counts[3:].sum() == pytest.approx(10 * net.counts[[3]].sum())
    assert authors.links[3:].sum(axis=1).max() < 1
    cited = build.author_network(crowded, links="citations")
    assert cited.links[3:].sum() == pytest.approx(10 * (2 + 3 + 1))  # the authors of a, b and c


def test_top_k_may_run_only_from_the_end_that_keeps_it():
    weights = np.array([[0, 3, 2], [3, 0, 1], [2, 1, 0]])
    links = pt.DocumentNetwork.from_counts(np.eye(3), weights).link_sets["links"]
    kept = build.top_k(links, 1, directed=True)
    assert kept.directed
    assert kept.matrix.toarray().tolist() == [[0, 3, 0], [3, 0, 0], [2, 0, 0]]
    with pytest.raises(pt.InputError, match="top must be"):
        build.top_k(links, None)

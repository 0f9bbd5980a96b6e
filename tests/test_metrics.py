import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ppl_topics as pt
from ppl_topics import metrics
from ppl_topics.results import scores


def test_nmi_is_equation_16():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    clusters = np.where(rng.random(200) < 0.7, labels, rng.integers(6, size=200))
    joint = np.histogram2d(labels, clusters, [3, 6])[0] / 200
    rows, columns = joint.sum(1), joint.sum(0)
    seen = joint > 0
    information = (joint[seen] * np.log(joint[seen] / np.outer(rows, columns)[seen])).sum()
    expected = information / np.sqrt((rows @ np.log(rows)) * (columns @ np.log(columns)))
    assert metrics.nmi(labels, clusters) == pytest.approx(expected)


def test_nmi_leaves_out_missing_labels_and_reads_tables():
    theta = np.eye(2)[[0, 0, 1, 1, 0, 1]]
    assert metrics.nmi(["a", "a", "b", "b", "", None], theta) == pytest.approx(1)


@given(st.integers(0, 1000))
def test_modularity_agrees_with_networkx(seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((12, 12)) * (rng.random((12, 12)) < 0.5), 1)
    labels = rng.integers(3, size=12)
    groups = [set(np.flatnonzero(labels == k)) for k in np.unique(labels)]
    expected = nx.community.modularity(nx.from_numpy_array(upper), groups)
    assert metrics.modularity(upper + upper.T, labels) == pytest.approx(expected)


def test_directed_modularity_is_equation_14():
    rng = np.random.default_rng(1)
    weights, member = rng.random((9, 9)), np.eye(3)[np.arange(9) % 3]
    between = member.T @ weights @ member / weights.sum()
    expected = np.trace(between) - np.square(between.sum(1)).sum()
    assert metrics.modularity(weights, member) == pytest.approx(expected)


@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
def test_correlation_is_equation_15(weighting, monkeypatch):
    monkeypatch.setattr(metrics, "_ENTRIES_AT_ONCE", 50)
    rng = np.random.default_rng(2)
    counts = rng.poisson(0.7, (10, 15)) + np.eye(10, 15, dtype=int)
    weights = rng.random((10, 10)) * (rng.random((10, 10)) < 0.3) * (1 - np.eye(10))
    net = pt.DocumentNetwork.from_counts(counts, sparse.csr_array(weights), directed=True)
    rows = counts * (np.log(11 / (1 + (counts > 0).sum(0))) + 1 if weighting == "tfidf" else 1.0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    similarity, linked = (rows @ rows.T)[weights > 0], weights[weights > 0]
    expected = linked @ similarity / np.linalg.norm(linked) / np.linalg.norm(similarity)
    assert metrics.link_text_correlation(net, weighting) == pytest.approx(expected)


def test_coherence_matches_a_count_of_pairs():
    rng = np.random.default_rng(3)
    present, beta = rng.random((40, 12)) < 0.2, rng.dirichlet(np.ones(12), 2)

    def npmi(a, b):
        both = (present[:, a] & present[:, b]).mean()
        alone = present[:, a].mean() * present[:, b].mean()
        return np.log(both / alone) / -np.log(both) if both else -1

    expected = [
        np.mean([npmi(*pair) for pair in itertools.combinations(np.argsort(-row)[:5], 2)])
        for row in beta
    ]
    np.testing.assert_allclose(metrics.coherence(beta, 3 * present, n=5), expected)


def test_alignment_undoes_a_shuffle():
    beta = np.random.default_rng(4).dirichlet(np.full(30, 0.2), 5)
    shuffled = beta[[2, 0, 4, 1, 3]]
    np.testing.assert_array_equal(shuffled[metrics.align_topics(shuffled, beta)], beta)


@pytest.mark.parametrize("unit", [1, 0.75])
def test_split_words_shares_out_every_token(unit):
    net = pt.simulation.planted().net
    net = net.with_counts(net.counts * unit)
    before = net.counts.copy()
    train, held = scores.split_words(net, 0.2, seed=1)
    assert abs(train.counts + held - before).max() < 1e-9
    assert (net.counts != before).nnz == 0
    assert held.sum() / before.sum() == pytest.approx(0.2, abs=0.02)


def test_perplexity_matches_the_dense_sum():
    truth = pt.simulation.planted()
    counts = truth.net.counts.toarray()
    expected = np.exp(-(counts * np.log(truth.theta @ truth.beta)).sum() / counts.sum())
    assert scores.perplexity(truth.theta, truth.beta, truth.net.counts) == pytest.approx(expected)


def test_coherence_refuses_topics_over_other_words():
    with pytest.raises(pt.InputError, match=r"\[topics, 5\]"):
        metrics.coherence(np.eye(4), np.ones((3, 5)))
    with pytest.raises(pt.InputError, match="n must"):
        metrics.coherence(np.eye(5), np.ones((3, 5)), n=-1)


def test_perplexity_takes_counts_as_a_table():
    counts = pd.DataFrame([[1, 0, 2, 0], [0, 3, 0, 1]])
    assert scores.perplexity(np.eye(2), np.full((2, 4), 0.25), counts) == pytest.approx(4)


def test_labels_and_clusters_that_name_their_documents_are_matched_by_id():
    truth = pt.simulation.planted(40, 2, 30)
    labels = pd.Series(truth.communities, truth.net.ids)
    shuffled = labels.sample(frac=1, random_state=0)
    assert metrics.nmi(labels, shuffled) == pytest.approx(1)
    assert metrics.nmi(labels, shuffled.to_numpy()) < 0.2
    assert metrics.modularity(truth.net, shuffled) == metrics.modularity(truth.net, labels) > 0.3

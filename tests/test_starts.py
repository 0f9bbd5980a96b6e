"""The start recovers planted clusters, measures links, and survives odd inputs."""

import numpy as np
import pyro
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyro import poutine
from pyro.distributions import Dirichlet
from scipy import sparse
from threadpoolctl import threadpool_limits

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference.init import embedding
from ppl_topics.inference.init.embedding import Smoother
from ppl_topics.inference.init.initialiser import Initialiser
from ppl_topics.inference.init.spectral import HalfLabels, spectral_start
from ppl_topics.inference.problem import Problem
from ppl_topics.metrics import nmi
from tests.planted_clusters import planted_links, planted_words


def start(counts, networks=None, topics=4, seed=0):
    return spectral_start(counts, networks or {}, topics, np.random.default_rng(seed))


def test_smoothing_is_near_personalised_pagerank():
    graph = planted_links(np.arange(40) % 4, keeps=0.5, degree=3)
    looped = graph.toarray() + 1.5 * np.diag(graph.sum(axis=1) > 0)
    step = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1))).clip(min=1e-9)
    exact = np.linalg.inv(np.eye(40) - 0.7 * step)
    error = Smoother(graph, 0.7)(np.eye(40, dtype=np.float32)) - exact
    assert np.linalg.norm(error, 2) < 0.06 * np.linalg.norm(exact, 2)


def test_embedding_matches_a_dense_svd():
    counts, _ = planted_words(length=60)
    rng = np.random.default_rng(0)
    text = embedding.Text(counts)
    dense = np.log1p(counts.toarray()) * text.idf
    left, strengths, _ = np.linalg.svd(dense / np.linalg.norm(dense, axis=1, keepdims=True))
    points = text.embed(text.idf, Smoother(), text.noise(4, rng), 3)
    points = points @ embedding.principal_axes(points)[:, :4]
    exact = left[:, :4] * strengths[:4]
    np.testing.assert_allclose(points @ points.T, exact @ exact.T, atol=0.02)


def test_cosines_leave_each_document_out_of_its_own_centre():
    counts, labels = planted_words(documents=40, length=30)
    text = embedding.Text(counts)
    rows = embedding.unit(np.log1p(counts.toarray()) * text.idf)
    others = [np.eye(4)[labels].T * (np.arange(40) != i) @ rows for i in range(40)]
    exact = [embedding.unit(centres) @ row for centres, row in zip(others, rows, strict=True)]
    np.testing.assert_allclose(text.cosines(labels, 4, text.idf), exact, atol=1e-4)


@pytest.mark.parametrize("length", [1, 10])  # texts of one word have many copies
def test_the_order_of_the_rows_changes_nothing(length, monkeypatch):
    monkeypatch.setattr(embedding, "POINTS", 300)
    counts, labels = planted_words(length=length)
    links, order = planted_links(labels, 0.8), np.random.default_rng(0).permutation(600)
    plain = start(counts, {"a": links}, topics=7)
    shuffled = start(counts[order], {"a": links[order][:, order]}, topics=7)
    np.testing.assert_array_equal(shuffled.theta, plain.theta[order])
    assert shuffled.evidence == plain.evidence


def test_links_overrule_the_language_of_the_texts():
    counts, labels = planted_words(documents=1200, length=40)
    foreign = (np.random.default_rng(3).random(1200) < 0.5)[:, None]
    both = sparse.hstack([counts * foreign, counts * ~foreign], format="csr")
    both.eliminate_zeros()
    net = pt.DocumentNetwork.from_counts(both, planted_links(labels, 0.85))
    assert nmi(labels, pt.fit(pt.models.lda, net, topics=4)) < 0.6
    assert nmi(labels, pt.fit(pt.models.itopic, net, topics=4)) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_topics_are_numbered_as_a_table_built_in_the_model_asks(seed):
    truth = pt.simulation.planted(120, 4, 80, seed=seed)
    keywords = torch.tensor((truth.beta - truth.beta.mean(0)).argsort(1)[:, -2:].copy())

    def keyed(net, topics):
        regular = blocks.topic_words(net, topics, name="regular")
        beta = 0.9 * regular + torch.zeros_like(regular).scatter(1, keywords, 0.05)
        blocks.words(net, blocks.doc_topics(net, topics), beta)

    found = pt.fit(keyed, truth.net, topics=4).theta.argmax(1)
    assert (found == truth.communities).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_topics_are_numbered_by_the_prior_of_a_site_that_beta_is_built_on(seed):
    truth = pt.simulation.planted(120, 4, 80, seed=seed)
    keywords = torch.tensor((truth.beta - truth.beta.mean(0)).argsort(1)[:, -2:].copy())
    eta = torch.full((4, 80), 1.1).scatter(1, keywords, 6.0)

    def with_background(net, topics):
        own = pyro.sample("own", Dirichlet(eta).to_event(1))
        blocks.words(net, blocks.doc_topics(net, topics), 0.9 * own + 0.1 / 80)

    found = pt.fit(with_background, truth.net, topics=4).theta.argmax(1)
    assert (found == truth.communities).mean() > 0.9


def test_clusters_of_unequal_size_are_found():
    counts, labels = planted_words(length=40, sizes=[0.6, 0.2, 0.12, 0.08])
    assert nmi(labels, start(counts).theta) > 0.97


@pytest.mark.parametrize("length", [8, 60])
@pytest.mark.parametrize("keeps", [0.0, 0.4, 0.8])
def test_agreement_measures_links_whatever_the_text_length(keeps, length):
    counts, labels = planted_words(documents=3000, length=length)
    halves = HalfLabels(embedding.Text(counts), labels, 4, splits=1)
    own, linked, _, pattern = halves.agreement(planted_links(labels, keeps))
    assert linked / own == pytest.approx(keeps, abs=0.07)
    assert pattern == pytest.approx(keeps, abs=0.07)


def test_links_rescue_text_that_is_too_weak_alone():
    counts, labels = planted_words(length=5, concentration=1.0)
    assert nmi(labels, start(counts).theta) < 0.2
    assert nmi(labels, start(counts, {"good": planted_links(labels, 0.9)}).theta) > 0.9


@pytest.mark.parametrize("length", [4, 30])
@pytest.mark.parametrize("keeps", [0.0, -1.0])
def test_useless_links_leave_no_trace(keeps, length):
    counts, labels = planted_words(length=length)
    found = start(counts, {"bad": planted_links(labels, keeps)})
    assert found.evidence["bad"].homophily == 0
    np.testing.assert_array_equal(found.theta, start(counts).theta)


def test_a_few_heavy_links_do_not_take_over_the_start():
    counts, labels = planted_words(length=4)
    links = planted_links(labels, 0.9)
    links.data *= 1 + np.random.default_rng(0).pareto(0.8, links.nnz)
    assert nmi(labels, start(counts, {"a": links}).theta) > 0.95


def test_a_hub_is_doubted_if_its_neighbours_are_strangers():
    labels = np.arange(600) % 4
    links = planted_links(labels, 0.9).tolil()
    links[0, 1:150] = links[1:150, 0] = links[1, 5::4] = links[5::4, 1] = 1
    credible = embedding.credibility(sparse.csr_array(links), labels)
    assert credible[0] < 0.1 and credible[1] == 1 and credible[2:].mean() > 0.99


def test_direction_and_units_do_not_matter():
    counts, labels = planted_words(length=6)
    links = planted_links(labels, 0.9)
    one_way = sparse.csr_array(sparse.triu(links)) * 1e30
    assert (
        nmi(start(counts, {"a": links}).theta.argmax(1), start(counts, {"a": one_way}).theta) > 0.99
    )


def test_a_large_corpus_is_learned_from_a_sample(monkeypatch):
    monkeypatch.setattr(embedding, "SAMPLE", 500)
    counts, labels = planted_words(documents=2000, length=8)
    found = start(counts, {"good": planted_links(labels, 0.9), "bad": planted_links(labels, 0)})
    assert found.evidence["good"].homophily > 0.6 and found.evidence["bad"].homophily == 0
    assert nmi(labels, found.theta) > 0.95


def test_threads_do_not_change_the_result():
    counts, labels = planted_words(documents=3000, length=60)
    networks, before, results = {"a": planted_links(labels, 0.9)}, torch.get_num_threads(), []
    try:
        for number in (1, 2):
            torch.set_num_threads(number)
            with threadpool_limits(1, "blas"):
                results.append(start(counts, networks).theta)
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*results)


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 12), st.integers(1, 6), st.data())
def test_any_small_input_gives_distinct_positive_topics(documents, words, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    topics = data.draw(st.integers(1, documents))
    counts = rng.poisson(data.draw(st.sampled_from([0.1, 1, 1000])), (documents, words))
    counts[: data.draw(st.integers(0, documents))] = counts[0]
    links = rng.poisson(data.draw(st.sampled_from([0, 0.2, 5])), (documents, documents))
    np.fill_diagonal(links, 0)
    found = start(sparse.csr_array(counts * 1.0), {"a": sparse.csr_array(links * 1.0)}, topics)
    assert found.theta.min() > 0 and 0 <= found.evidence["a"].homophily < 1
    np.testing.assert_allclose(found.theta.sum(1), 1, rtol=1e-5)
    assert np.unique(found.theta, axis=1).shape == (documents, topics)


def test_links_are_judged_only_for_a_start_that_needs_it_and_out_of_sight_of_handlers():
    runs = []

    def counted(net, topics):
        runs.append(topics)
        pt.models.itopic(net, topics, link_weight=1.0)

    net = pt.simulation.planted(documents=40, topics=2, words=30).net
    with Problem(counted, net, 2).opened() as problem:
        runs.clear()
        starts = Initialiser(problem, {"theta": np.ones((40, 2))}, 0)
        starts(0)
        assert not runs
        with poutine.trace() as watcher:
            starts(1)
        assert runs
        assert not watcher.trace.nodes

"""The balanced link term is modularity, under every way of running a model."""

import networkx as nx
import numpy as np
import pyro
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics import blocks, potentials
from ppl_topics.data import pieces
from ppl_topics.inference.tracing import Volumes
from ppl_topics.inference.vb.factors import DirichletMoments
from ppl_topics.models.links import LinkTerm, chance_agreement
from tests.planted_clusters import planted_links, planted_words

COUNTS, LABELS = planted_words(200, length=8)
NET = pt.DocumentNetwork.from_counts(COUNTS, planted_links(LABELS, 0.9))


def value(net, theta, potential=None, **settings):
    trace = pyro.poutine.trace(blocks.link_factor).get_trace(
        "links", net, theta, potential, **settings
    )
    return trace.log_prob_sum().item()


def normalised(links):
    degrees = (links.sum(0) + links.sum(1)) / 2
    return links * degrees[degrees > 0].mean() / np.sqrt(np.outer(degrees, degrees)).clip(min=1e-9)


def test_clear_topics_score_their_modularity_and_one_topic_scores_nothing():
    weights = normalised(NET.links.toarray())
    groups = [np.flatnonzero(k == LABELS) for k in range(4)]
    expected = nx.community.modularity(nx.from_numpy_array(weights), groups) * weights.sum()
    corners = torch.eye(4)
    assert value(NET, corners[LABELS], balance=1) == pytest.approx(expected, rel=1e-4)
    assert value(NET, corners[0 * LABELS], balance=1) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("potential", [potentials.same_topic, potentials.hellinger])
def test_any_potential_on_directed_weighted_links_matches_a_dense_sum(potential):
    rng = np.random.default_rng(0)
    links = rng.exponential(size=(30, 30)) * (rng.random((30, 30)) < 0.1) * (1 - np.eye(30))
    net = pt.DocumentNetwork.from_counts(COUNTS[:30], sparse.csr_array(links), directed=True)
    theta, weights = torch.tensor(rng.dirichlet(np.ones(3), 30)), normalised(links)
    rows = theta.numpy()
    if potential is potentials.same_topic:
        rows = 0.95 * rows**8 / (rows**8).sum(1, keepdims=True) + 0.05 * rows
    volume = (weights.sum(0) + weights.sum(1)) @ rows / 2 / weights.sum()
    scores = potential(theta[:, None], theta[None]).numpy()
    expected = 2 * ((weights * scores).sum() - 0.7 * weights.sum() * volume @ volume)
    assert value(net, theta, potential, weight=2, balance=0.7) == pytest.approx(expected)


def test_the_expectation_under_vb_matches_draws():
    concentration, ends = torch.rand(4, 3).double() + 0.3, torch.tensor([1, 2, 0, 3.0]).double()
    rows = concentration.clone()
    rows.moments = DirichletMoments(concentration)
    draws = torch.distributions.Dirichlet(concentration).sample((100_000,))
    mean = chance_agreement("", draws, ends).mean().item()
    assert chance_agreement("", rows, ends).item() == pytest.approx(mean, rel=0.005)


def test_a_weight_that_is_set_gives_the_papers_model():
    fit = pt.fit(pt.models.itopic, NET, topics=4, link_weight=0.3)
    expected = 0.3 * (NET.links @ fit.theta * np.log(fit.theta)).sum()
    assert fit.log_joint()["links"] == pytest.approx(expected, rel=1e-4)
    assert "balance" not in fit.options


def own(net, topics, *, link_weight=None):
    theta = blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta, potentials.hellinger, weight=link_weight)
    blocks.words(net, theta, blocks.topic_words(net, topics))


@pytest.mark.parametrize("model", [pt.models.itopic, own])
def test_options_and_files_keep_the_model(model, tmp_path):
    net = NET.with_links({"good": NET.links, "bad": planted_links(LABELS, 0)})
    fit = pt.fit(model, net, topics=4)
    assert fit.options["balance"]["good"] > 0
    np.testing.assert_array_equal(pt.fit(model, net, topics=4, **fit.options).theta, fit.theta)
    fit.save(tmp_path / "fit")
    assert pt.load(tmp_path / "fit", model).log_joint().equals(fit.log_joint())
    for shown in (repr(fit), fit._repr_html_().replace("&#x27;", "'")):
        assert "links in 'bad' were ignored" in shown and "'good' were" not in shown


@pytest.mark.parametrize("potential", [None, lambda a, b: (a * b).sqrt().sum(-1)])
def test_a_heavy_weight_no_longer_merges_the_topics(potential):
    net = NET.with_links(planted_links(LABELS, 0.4, degree=30))

    def largest(**options):
        fit = pt.fit(pt.models.itopic, net, topics=4, link_weight=5, potential=potential, **options)
        return fit.prevalence.max()

    assert largest(balance=1) < 0.4 and largest() > 0.8


def test_a_new_document_is_placed_as_a_fitted_one_is():
    fit = pt.fit(pt.models.itopic, NET, topics=4)
    row = NET.links[[5]]
    links = [("new", NET.ids[target]) for target in row.indices]
    twin = pt.DocumentNetwork.from_counts(COUNTS[[5]], ids=["new"])
    np.testing.assert_allclose(fit.transform(twin, links).iloc[0], fit.theta[5], atol=0.02)
    wordless = twin.with_counts(0 * twin.counts)
    assert fit.transform(wordless, links).iloc[0].argmax() == fit.theta[5].argmax()


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
@pytest.mark.parametrize("method", ["em", pt.inference.VB(max_iter=10, draws=2)])
def test_links_among_new_documents_do_not_drown_their_words(method):
    fit = pt.fit(pt.models.itopic, NET, topics=4, method=method, link_weight=10, balance=1)

    def agreement(net):
        return (fit.transform(net).to_numpy().argmax(1) == fit.theta.argmax(1)).mean()

    assert agreement(NET) >= agreement(NET.with_links(None)) > 0.85


def test_the_parts_of_a_network_add_up_to_its_value_and_gradient():
    theta = torch.rand(len(NET), 4).double().softmax(-1).requires_grad_()
    volumes = []

    def total(net, rows):
        return LinkTerm("", net, "links", rows, rows, potentials.same_topic, 1, False, 1).total()

    with Volumes(lambda _, sums, weight: volumes.append(sums / weight)):
        whole = total(NET, theta)
    parts = 0
    for first in (np.arange(30), np.arange(30, len(NET))):
        rows = np.concatenate([first, pieces.halo(NET, first)])
        with Volumes(lambda *_: volumes[0]):
            parts += total(pieces.piece(NET, rows, 0, len(first)), theta[rows])
    torch.testing.assert_close(parts, whole)
    torch.testing.assert_close(*(torch.autograd.grad(x, theta) for x in (parts, whole)))

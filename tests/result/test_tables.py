import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta

import ppl_topics as pt
from ppl_topics.results import rankings

TRUTH = pt.simulation.planted(90, 3, 50)
NET = TRUTH.net


@pytest.fixture(scope="module")
def fit():
    return pt.fit(pt.models.itopic, NET, topics=3)


def test_tables_are_labelled_probabilities(fit):
    assert fit.doc_topics.index.equals(NET.ids)
    assert fit.topic_words.columns.equals(NET.vocabulary)
    np.testing.assert_allclose(fit.doc_topics.sum(axis=1), 1, rtol=1e-12)
    np.testing.assert_allclose(fit.topic_words.sum(axis=1), 1, rtol=1e-12)


def test_top_words_and_documents_are_the_largest_entries(fit):
    documents = fit.top_documents(4)
    for topic in range(3):
        assert list(fit.top_words(6, relevance=1).loc[topic]) == list(
            fit.topic_words.loc[topic].nlargest(6).index
        )
        expected = fit.doc_topics[topic].nlargest(4)
        assert list(documents.query("topic == @topic")["id"]) == list(expected.index)
    assert fit.top_words(500).shape == (3, 50)


def test_display_keeps_words_as_text():
    words = ["<b>bold</b>", "\x1b[2J", "plain"]
    net = pt.DocumentNetwork.from_counts(np.array([[5, 1, 0], [0, 1, 5]]), vocabulary=words)
    fit = pt.fit(pt.models.lda, net, topics=2)
    assert "&lt;b&gt;bold" in fit._repr_html_()
    assert "<b>bold" not in fit._repr_html_()
    assert "\x1b" not in repr(fit)
    assert "2 topics, 2 documents" in repr(fit)


def test_the_guide_works_with_stock_pyro(fit):
    arguments = pt.models.itopic, fit.guide
    loss = Trace_ELBO().loss(*arguments, NET, 3, **fit.options)
    assert -loss == pytest.approx(fit.log_joint().sum(), rel=1e-5)
    drawn = Predictive(pt.models.itopic, guide=fit.guide, num_samples=2)(NET, 3)
    np.testing.assert_allclose(drawn["theta"][1], fit.theta, atol=1e-6)
    np.testing.assert_array_equal(drawn["words"][0], NET.counts.toarray())


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
def test_the_guide_can_be_trained_on_without_the_global_store():
    rough = pt.fit(pt.models.lda, NET, topics=3, method=pt.inference.EM(max_iter=1), init="random")
    before = rough.log_joint()
    with pyro.get_param_store().scope():
        svi = SVI(pt.models.lda, rough.guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
        losses = [svi.step(NET, 3) for _ in range(20)]
        assert not list(pyro.get_param_store().keys())
    assert losses[-1] < losses[0] - 100
    assert rough.log_joint().equals(before)


@pytest.mark.parametrize("name", ["plsa", "lda", "netplsa", "itopic"])
def test_models_run_under_stock_svi_and_nuts(name):
    model, net = getattr(pt.models, name), NET.subset(np.arange(12))
    with pyro.get_param_store().scope():
        pyro.set_rng_seed(0)
        svi = SVI(model, AutoDelta(model), pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
        losses = [svi.step(net, 2) for _ in range(10)]
        chain = MCMC(NUTS(model, max_tree_depth=3), 4, 8, disable_progbar=True)
        chain.run(net, 2)
    assert losses[-1] < losses[0]
    assert chain.get_samples()["theta"].std(0).max() > 0


def test_drawn_words_follow_the_mixture(fit):
    model = pyro.condition(pt.models.lda, fit.values)
    pyro.set_rng_seed(0)
    fn = pyro.poutine.trace(model).get_trace(NET, 3).nodes["words"]["fn"]
    draws = fn.sample(torch.Size([200])).numpy()
    lengths = NET.counts.sum(1)
    np.testing.assert_array_equal(draws[0].sum(1), lengths)
    np.testing.assert_allclose(draws.mean(0) / lengths[:, None], fit.theta @ fit.beta, atol=0.025)


def test_top_words_are_neither_general_nor_rare():
    net = pt.DocumentNetwork.from_counts(np.eye(5), vocabulary=["data", "cat", "dog", "yak", "emu"])
    beta = np.array([[0.6, 0.3, 0.09, 0.01, 0], [0.6, 0.09, 0.3, 0, 0.01]])

    def first(beta, relevance=None):
        theta = np.full((5, len(beta)), 1 / len(beta))
        return rankings.top_words(net, theta, beta, 1, relevance)[1].tolist()

    assert first(beta) == ["cat", "dog"]
    assert first(beta, 1) == ["data", "data"]
    assert first(beta, 0) == ["yak", "emu"]
    assert first(beta[:1, ::-1]) == ["emu"]  # a single topic has only its probable words

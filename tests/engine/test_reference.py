"""The engine against the closed form of Eq 9–11."""

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from scipy import sparse
from scipy.special import xlogy

import ppl_topics as pt
from ppl_topics.inference import EM, fixed_neighbours, reference_em

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
PAPER = {"alpha": 1.0, "eta": 1.0, "link_weight": 1.0, "dtype": torch.float64}


def directed_network(seed, documents=25, words=40):
    """Document 0 has no words, 1 has no links, and 2 has neither."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.8, (documents, words))
    weights = rng.gamma(1, 2, (documents, documents)) * (rng.random((documents, documents)) < 0.2)
    counts[[0, 2]] = weights[[1, 2]] = weights[:, [1, 2]] = 0
    np.fill_diagonal(weights, 0)
    return pt.DocumentNetwork.from_counts(counts, sparse.csr_array(weights), directed=True)


def random_start(net, topics):
    rng = np.random.default_rng(0)
    theta = rng.dirichlet(np.ones(topics), len(net))
    return {"theta": theta, "beta": rng.dirichlet(np.ones(len(net.vocabulary)), topics)}


def assert_follows_reference(net, topics, stops, **options):
    start, options = random_start(net, topics), PAPER | options
    links = options["link_weight"] * net.links
    for steps in stops:
        method = EM(max_iter=steps, tol=0, neighbours="fixed")
        fit = pt.fit(pt.models.itopic, net, topics=topics, method=method, init=start, **options)
        priors = {name: options[name] for name in ("alpha", "eta")}
        theta, beta = reference_em(net.counts, links, **start, steps=steps, **priors)
        np.testing.assert_allclose(fit.doc_topics, theta, rtol=0, atol=1e-10)
        np.testing.assert_allclose(fit.topic_words, beta, rtol=0, atol=1e-10)


def test_reference_is_equations_9_to_11_term_by_term():
    net = directed_network(0, documents=6, words=5).subset([0, 1, 3, 4, 5])
    c, w = net.counts.toarray(), net.links.toarray()
    theta, beta = random_start(net, 2).values()
    z = np.einsum("ik,kl->ilk", theta, beta) / (theta @ beta)[:, :, None]
    top = 0.5 + w @ theta + np.einsum("il,ilk->ik", c, z)
    by_word = np.einsum("il,ilk->kl", c, z)
    found = reference_em(c, w, theta, beta, alpha=1.5)
    np.testing.assert_allclose(found[0], top / (2 * 1.5 - 2 + w.sum(1) + c.sum(1))[:, None])
    np.testing.assert_allclose(found[1], by_word / by_word.sum(1, keepdims=True))


@pytest.mark.parametrize("seed", range(3))
def test_step_for_step_on_directed_weighted_networks(seed):
    assert_follows_reference(directed_network(seed), 3 + 4 * seed, [1, 2, 3, 10, 60])


def test_step_for_step_with_per_document_priors():
    net = directed_network(5)
    alpha = 1 + np.random.default_rng(1).gamma(0.5, 3, (len(net), 4))
    assert_follows_reference(net, 4, [1, 2, 30], alpha=alpha, eta=1.2, link_weight=0.4)


def test_step_for_step_on_cora(real_network):
    assert_follows_reference(real_network("cora"), 7, [1, 2, 25])


def test_log_joint_is_equation_8():
    net, alpha = directed_network(6), 1.3
    fit = pt.fit(pt.models.itopic, net, topics=3, **PAPER | {"alpha": alpha})
    flat = pt.fit(pt.models.lda, net, topics=3, alpha=alpha, eta=1.0, dtype=torch.float64)
    constant = flat.log_joint()[["theta", "beta"]].sum() - (alpha - 1) * np.log(flat.theta).sum()
    structure = xlogy(alpha - 1 + net.links @ fit.theta, fit.theta).sum()
    expected = structure + xlogy(net.counts.toarray(), fit.theta @ fit.beta).sum()
    assert fit.log_joint().sum() == pytest.approx(expected + constant, rel=1e-10)
    assert fit.history.iloc[-1] == pytest.approx(expected + constant, rel=1e-10)


@pytest.mark.parametrize("lam", [0.0, 0.5, 0.9])
def test_netplsa_is_equation_13(lam):
    net = directed_network(7)
    fit = pt.fit(pt.models.netplsa, net, topics=3, lam=lam, dtype=torch.float64)
    distances = np.square(fit.theta[:, None] - fit.theta).sum(-1)
    words = (net.counts * np.log(fit.theta @ fit.beta)).sum()
    shares = fit.log_joint()
    assert shares["links"] == pytest.approx(-lam / 2 * (net.links * distances).sum())
    assert shares["words"] == pytest.approx((1 - lam) * words)
    assert fit.history.iloc[-1] == pytest.approx(shares.sum())


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_stock_autodelta_stays_at_the_fixed_point(float64):
    net, options = directed_network(8), {"alpha": 1.5, "eta": 1.5, "link_weight": 1.0}
    method = EM(neighbours="fixed", tol=1e-14, max_iter=5000)
    fit = pt.fit(pt.models.itopic, net, topics=3, method=method, **options)
    assert fit.converged

    def drift(model):
        with pyro.get_param_store().scope():
            guide = AutoDelta(model, init_loc_fn=init_to_value(values=fit.values))
            svi = SVI(model, guide, pyro.optim.SGD({"lr": 0.005}), Trace_ELBO())
            for _ in range(30):
                svi.step(net, 3, **options)
            return np.abs(guide.median()["theta"].numpy() - fit.theta).max()

    assert drift(fixed_neighbours(pt.models.itopic)) < 1e-10
    assert drift(pt.models.itopic) > 1e-3  # the paper's fixed point is not the mode of Eq 8

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine

import ppl_topics as pt
from ppl_topics.inference import EM
from ppl_topics.kernels import links
from ppl_topics.models import blocks, distributions
from ppl_topics.models.links import LinkTerm

PRIORS = {"alpha": 1.2, "eta": 1.1}


@pytest.fixture(scope="module")
def truth():
    return pt.simulation.planted(120, 3, 60, length=25, seed=3)


def zbar_of(fit):
    return blocks.zbar(fit.net, fit.values["theta"], fit.values["beta"]).double().numpy()


def link_term(fit):
    with fit.opened() as problem:
        return problem.replay(fit.estimate.point).terms["links"]


@pytest.mark.parametrize("rho", [50.0, 3000.0])
@pytest.mark.parametrize("alpha", [1.2, [1.2, 1.5, 4.0]])
def test_em_finds_the_closed_form_coefficients_of_weighted_links(truth, rho, alpha):
    table = truth.net.networks["links"].query("source.cat.codes < target.cat.codes")
    net = truth.net.with_links(table.assign(weight=1 + np.arange(len(table)) % 3))
    fit = pt.fit(pt.models.rtm, net, topics=3, rho=rho, alpha=alpha, method=EM(tol=1e-6))
    zbar, total = zbar_of(fit), net.links.sum() / 2
    shared = (zbar * (net.links @ zbar)).sum(0) / 2
    p = (np.broadcast_to(alpha, 3) / np.broadcast_to(alpha, 3).sum()) ** 2
    rest = total - shared.sum()
    nu = np.log(rest) - np.log(rho * (1 - p.sum()) + rest)
    c = np.log(shared) - np.log(shared + rho * p) - nu
    term = link_term(fit)
    assert term.likelihood
    np.testing.assert_allclose(term.potential(torch.eye(3), torch.eye(3)), c + nu, atol=0.01)
    # Each undirected link once.
    assert fit.log_joint()["links"] == pytest.approx(c @ shared + nu * total, rel=0.01)


@pytest.mark.parametrize("link", ["exponential", "sigmoid"])
@pytest.mark.parametrize("rho", [None, 1440])
def test_a_full_matrix_finds_which_topic_cites_which(truth, link, rho):
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(120), 4)
    targets = 3 * rng.integers(40, size=480) + (truth.communities[sources] + 1) % 3
    net = truth.net.with_links(np.column_stack([sources, targets]), directed=True)
    fit = pt.fit(pt.models.rtm, net, topics=3, link=link, rho=rho, **PRIORS)
    pure = torch.eye(3)[[fit.theta[truth.communities == c].mean(0).argmax() for c in range(3)]]
    log_probability = link_term(fit).potential
    forwards = log_probability(pure, pure.roll(-1, 0))
    assert (forwards > log_probability(pure.roll(-1, 0), pure) + 1).all()
    assert (forwards > log_probability(pure, pure) + 1).all()
    assert rho is None or (forwards < 0).all()  # by default the score has no intercept


@pytest.mark.parametrize("link", ["exponential", "sigmoid"])
def test_links_sort_documents_that_words_leave_in_doubt(link):
    truth = pt.simulation.planted(150, 3, 60, length=5, degree=10, homophily=0.95, seed=0)
    fits = [
        pt.fit(pt.models.rtm, truth.net, topics=3, link=link, **PRIORS),
        pt.fit(pt.models.lda, truth.net, topics=3, **PRIORS),
    ]
    rtm, lda = (pt.metrics.nmi(truth.communities, fit.theta.argmax(1)) for fit in fits)
    assert rtm > lda + 0.1


def test_a_field_on_theta_and_the_link_likelihood_work_together(truth):
    fit = pt.fit(pt.models.rtm, truth.net, topics=3, potential=pt.potentials.quadratic, **PRIORS)
    assert fit.log_joint()["field"] < 0 > fit.log_joint()["links"]
    assert isinstance(fit.options["link_weight"], float)
    again = pt.fit(pt.models.rtm, truth.net, topics=3, **fit.options)
    np.testing.assert_allclose(again.theta, fit.theta, atol=1e-4)


def test_several_networks_share_one_link_function(truth):
    table = truth.net.networks["links"].query("source.cat.codes < target.cat.codes")
    halves = truth.net.with_links({"even": table[::2], "odd": table[1::2]})
    whole = pt.fit(pt.models.rtm, truth.net, topics=3, rho=1000, **PRIORS)
    split = pt.fit(pt.models.rtm, halves, topics=3, init=whole, rho=1000, **PRIORS).log_joint()
    assert split["links:even"] + split["links:odd"] == pytest.approx(
        whole.log_joint()["links"], rel=0.01
    )


def test_without_links_it_is_lda(truth):
    net = truth.net.with_links(None)
    rtm, lda = (
        pt.fit(model, net, topics=3, method=EM(tol=1e-8), **PRIORS).theta
        for model in (pt.models.rtm, pt.models.lda)
    )
    np.testing.assert_allclose(rtm, lda, atol=0.01)


def test_alpha_may_be_a_table_by_id(truth):
    alpha = pd.DataFrame([[1.5, 1.5, 3.0]] * 120, truth.net.ids[::-1])
    trace = poutine.trace(pt.models.rtm).get_trace(truth.net, 3, alpha=alpha, rho=16)
    prior = trace.nodes["same_topic"]["fn"].base_dist.concentration
    np.testing.assert_allclose(prior, [[1, 2], [1, 2], [1, 5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"link": "probit"}, "exponential"), ({"rho": -1}, "rho"), ({"rho": "many"}, "rho")],
)
def test_bad_options_are_named(truth, options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(pt.models.rtm, truth.net, topics=3, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("in_chunks", [False, True])
def test_a_bilinear_potential_sums_to_the_same_by_neighbours_means(dtype, in_chunks, monkeypatch):
    if in_chunks:
        monkeypatch.setattr(links, "WHOLE_UP_TO", 0)
        monkeypatch.setattr(links, "CHUNK", 30)
    net = pt.simulation.planted(40, 3, 10, degree=1.5, directed=True).net
    net = net.with_links(net.links * np.arange(1.0, 41), directed=True)
    rows = torch.sin(torch.arange(120, dtype=dtype)).view(40, 3).requires_grad_()
    matrix = torch.arange(9, dtype=dtype).view(3, 3).requires_grad_()

    def potential(source, target):
        return ((source @ matrix) * target).sum(-1) - 2

    results = []
    for each in (potential, distributions.bilinear(lambda *ends: potential(*ends))):
        total = LinkTerm("links", net, "links", rows, rows, each, 0.5).total()
        results.append([total, *torch.autograd.grad(total, (rows, matrix))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-2)

import numpy as np
import pytest
import torch

import ppl_topics as pt
from ppl_topics.inference import VB
from ppl_topics.inference import variational_reference as reference

TIGHT = VB(tol=1e-9, warm_up=0)


@pytest.fixture(scope="module")
def net():
    truth = pt.simulation.planted(120, 3, 60, length=30, purity=0.5, seed=1)
    rng = np.random.default_rng(0)
    y = truth.theta @ [4.0, 0.0, -4.0] + rng.normal(20, 1, 120)
    truth.net.metadata["y"] = np.where(np.arange(120) % 10, y, np.nan)
    return truth.net


def concentrations(fit):
    return [fit.estimate.arrays[site].numpy() for site in ("theta", "beta")]


def shares(concentration):
    return concentration / concentration.sum(1, keepdims=True)


def started(model, net, method=TIGHT, **options):
    """The fit, and the concentrations that it started from."""
    options |= {"topics": 3, "dtype": torch.float64}
    with pytest.warns(pt.ConvergenceWarning):
        start = pt.fit(model, net, method=VB(max_iter=0, warm_up=0), **options)
    return pt.fit(model, net, method=method, **options), concentrations(start)


@pytest.mark.parametrize("alpha", [0.6, 2.0, np.array([0.7, 1.0, 3.0])])
def test_lda_reaches_the_same_optimum_as_bleis_updates(net, alpha):
    fit, start = started(pt.models.lda, net, alpha=alpha, eta=0.8)
    expected = reference.lda(net.counts, *start, alpha=alpha, eta=0.8)
    assert fit.converged
    np.testing.assert_allclose(fit.theta, shares(expected.gamma), atol=1e-3)
    np.testing.assert_allclose(fit.beta, shares(expected.lam), atol=1e-3)
    assert fit.history.iloc[-1] == pytest.approx(expected.elbo, abs=1e-2)


def test_sparse_lda_ends_at_a_fixed_point_as_good_as_the_references(net):
    fit, start = started(pt.models.lda, net, alpha=0.1, eta=0.1)
    stays = reference.lda(net.counts, *concentrations(fit), alpha=0.1, eta=0.1, steps=5)
    np.testing.assert_allclose(concentrations(fit)[0], stays.gamma, atol=1e-2)
    assert fit.history.iloc[-1] == pytest.approx(stays.elbo, abs=1e-2)
    assert stays.elbo > reference.lda(net.counts, *start, alpha=0.1, eta=0.1).elbo - 20


def test_rtm_agrees_with_chang_and_bleis_updates(net):
    priors = {"alpha": 0.7, "eta": 0.8}
    fit, start = started(pt.models.rtm, net, rho=2000, **priors)
    expected = reference.rtm(net.counts, net.links, *start, rho=2000, **priors)
    without_links = reference.lda(net.counts, *start, **priors)
    assert np.abs(fit.theta - shares(without_links.gamma)).max() > 0.02
    np.testing.assert_allclose(fit.theta, shares(expected.gamma), atol=2e-3)
    intercept = fit.values["other_topics"][0].log()
    assert intercept == pytest.approx(expected.intercept, abs=0.01)
    coefficients = fit.values["same_topic"][:, 0].log() - intercept
    np.testing.assert_allclose(coefficients, expected.coefficients, atol=0.03)


def test_slda_agrees_with_blei_and_mcauliffes_updates(net):
    priors, y = {"alpha": 0.7, "eta": 0.8}, net.metadata["y"].to_numpy()
    fit, start = started(pt.models.slda, net, VB(tol=1e-6), response="y", supervision=0, **priors)
    expected = reference.slda(net.counts, y, *start, **priors)
    without_response = reference.lda(net.counts, *start, **priors)
    gap = np.abs(fit.theta - shares(expected.gamma)).max()
    assert gap < 0.01
    assert gap < 0.15 * np.abs(fit.theta - shares(without_response.gamma)).max()
    coefficients = fit.coefficients()["coefficient"].sort_index()
    np.testing.assert_allclose(coefficients, expected.coefficients, atol=0.08)
    assert fit.values["noise"] == pytest.approx(expected.noise, rel=0.03)

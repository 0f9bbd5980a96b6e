"""Models with no joint mode, under the default method."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy.special import softmax

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference import VEM, Auto, Problem, integrated_rows
from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.curvature import Curvatures
from tests.structured import planted

RNG = np.random.default_rng(0)
BETA, X, GROUP = planted.topics(RNG), RNG.normal(size=800), RNG.integers(2, size=800)
EFFECTS = np.array([[1, -1, 0.5, -0.5], [0, 1, -1.5, 0.5]])
COVARIANCE = np.array([[1, 0.8, 0, 0], [0.8, 1, 0, 0], [0, 0, 1, -0.6], [0, 0, -0.6, 1]])
NOISE = RNG.multivariate_normal(np.zeros(4), COVARIANCE, 800, method="cholesky")  # on any LAPACK
LOGITS = np.c_[X, GROUP] @ EFFECTS + NOISE
NET = planted.network(RNG, softmax(LOGITS, 1) @ BETA, x=X, group=np.array(["a", "b"])[GROUP])


def with_rows(rows):
    def model(net, topics):
        blocks.words(net, rows(net, topics), blocks.topic_words(net, topics, 1.2))

    return model


def spread():
    return pyro.sample("spread", dist.HalfNormal(2.0))


@with_rows
def learned_alpha(net, topics):
    alpha = pyro.sample("alpha", dist.Gamma(2.0, 2.0).expand([topics]).to_event(1))
    return blocks.doc_topics(net, topics, alpha)


@with_rows
def learned_spread(net, topics):
    return blocks.logistic_normal(net, topics, spread=spread())


@with_rows
def stick_breaking(net, topics):
    prior = dist.Normal(torch.zeros(topics - 1), spread()).to_event(1)
    with blocks.documents(net, "sticks"):
        return dist.transforms.StickBreakingTransform()(pyro.sample("sticks", prior))


@with_rows
def floored(net, topics):
    return blocks.logistic_normal(net, topics, spread=1 + spread())


@with_rows
def above_one(net, topics):
    return blocks.doc_topics(net, topics, 1 + spread())


@with_rows
def rescaled(net, topics):
    with blocks.documents(net, "z"):
        z = pyro.sample("z", dist.Normal(torch.zeros(topics), 1.0).to_event(1))
    return (spread() * z).softmax(-1)


@with_rows
def heavy_tailed(net, topics):
    prior = dist.StudentT(4.0, torch.zeros(topics), spread()).to_event(1)
    with blocks.documents(net, "z"):
        return pyro.sample("z", prior).softmax(-1)


@pytest.fixture(scope="module")
def fit():
    return pt.fit(pt.models.stm, NET, topics=4, prevalence="x + group")


@pytest.mark.parametrize(
    ("model", "options", "method"),
    [
        (pt.models.itopic, {}, "em"),
        (floored, {}, "em"),
        (above_one, {}, "em"),
        (pt.models.lda, {"alpha": 0.1, "eta": 0.01}, "vem"),
        (learned_alpha, {}, "vem"),
        (learned_spread, {}, "vem"),
        (pt.models.stm, {}, "vem"),
        (rescaled, {}, "vb"),
        (heavy_tailed, {}, "vb"),
    ],
)
def test_the_default_method_follows_from_the_model(model, options, method):
    with Problem(model, NET.subset(slice(30)), 4, options).opened() as problem:
        chosen = Auto(max_iter=7).chosen(problem)
    assert (chosen.name, chosen.max_iter) == (method, 7)


def test_a_method_refuses_what_it_cannot_fit():
    with pytest.raises(pt.ModelError, match=r"no maximum: 'logits_scale'.*'logits'"):
        pt.fit(pt.models.stm, NET, topics=4, method="em")
    with pytest.raises(pt.ModelError, match=r"no maximum: 'alpha'.*'theta'"):
        pt.fit(learned_alpha, NET, topics=4, method="map")
    with pytest.raises(pt.ModelError, match=r"'z' has no joint mode.*vb"):
        pt.fit(heavy_tailed, NET, topics=4, method="vem")


def test_planted_coefficients_and_correlations_are_recovered(fit):
    assert fit.converged
    order = planted.order(fit, BETA)
    with fit.opened() as problem:
        sites = problem.replay(fit.estimate.point).sites
    found = planted.centred(sites["prevalence_coefficients"]["value"].numpy()[1:, order])
    assert np.linalg.norm(found - EFFECTS) < 0.1 * np.linalg.norm(EFFECTS)
    correlation = sites["logits_correlation"]["value"].numpy()[np.ix_(order, order)]
    np.testing.assert_allclose(correlation, np.corrcoef(planted.centred(NOISE).T), atol=0.15)


@pytest.mark.parametrize("true", [0.7, 2.0])
def test_a_planted_spread_is_recovered(true):
    rng = np.random.default_rng(1)
    net = planted.network(rng, softmax(rng.normal(0, true, (600, 4)), 1) @ BETA)
    assert pt.fit(learned_spread, net, topics=4).values["spread"] == pytest.approx(true, rel=0.15)


def test_rows_that_are_not_logits_are_differenced():
    rng = np.random.default_rng(1)
    theta = dist.transforms.StickBreakingTransform()(torch.tensor(rng.normal(0, 1, (300, 3))))
    net = planted.network(rng, theta.numpy() @ BETA)
    fit = pt.fit(stick_breaking, net, topics=4, init={"theta": theta, "beta": BETA})
    assert fit.values["spread"] == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("alpha", [[0.15] * 4, [0.2, 0.4, 0.8, 1.6]])
def test_planted_concentrations_are_recovered(alpha):
    rng = np.random.default_rng(2)
    net = planted.network(rng, rng.dirichlet(alpha, 600) @ BETA)
    fit = pt.fit(learned_alpha, net, topics=4)
    np.testing.assert_allclose(fit.values["alpha"][planted.order(fit, BETA)], alpha, rtol=0.3)
    np.testing.assert_allclose(fit.transform(net.subset([3, 8])), fit.theta[[3, 8]], atol=0.01)


@with_rows
def broken_stick(net, topics):
    breaks = pyro.sample("breaks", dist.Beta(1.0, 1.0).expand([topics - 1]).to_event(1))
    one = breaks.new_ones(1)
    weights = torch.cat([breaks, one]) * torch.cat([one, (1 - breaks).cumprod(0)])
    return blocks.doc_topics(net, topics, 2 * weights)


@pytest.mark.parametrize("true", [3, 6])
def test_a_stick_breaking_prior_empties_only_the_surplus_topics(true):
    rng = np.random.default_rng(true)
    beta = planted.topics(rng, true, 120)
    theta = np.array([rng.dirichlet(0.3 + 4 * np.eye(true)[n % true]) for n in range(300)])
    fit = pt.fit(broken_stick, net := planted.network(rng, theta @ beta, 40), topics=6)
    assert fit.converged and (fit.prevalence > 1e-3).sum() == true
    assert planted.likeness(fit.beta[planted.order(fit, beta)], beta) > 0.9
    np.testing.assert_allclose(fit.transform(net.subset([3, 8])), fit.theta[[3, 8]], atol=0.01)


def test_a_scale_is_recovered_where_large_groups_trade_off_against_an_intercept():
    @with_rows
    def model(net, topics):
        table = pyro.sample("table", dist.Normal(0.0, 1.0).expand([30, topics]).to_event(2))
        mean = blocks.regression(net, topics) + spread() * table[group]
        return blocks.logistic_normal(net, topics, mean, spread=0.7)

    rng, group = np.random.default_rng(0), np.arange(600) % 30
    effects = planted.centred(rng.normal(0, 0.3, (30, 3)))
    theta = softmax(effects[group] + rng.normal(0, 0.7, (600, 3)), 1)
    fit = pt.fit(model, planted.network(rng, theta @ BETA[:3], 60), topics=3)
    assert fit.values["spread"] == pytest.approx(effects.std() * 1.5**0.5, rel=0.25)


def test_the_inverse_root_is_that_of_the_whole_matrix():
    rng = np.random.default_rng(0)
    vectors, values = np.linalg.qr(rng.normal(size=(60, 60)))[0], np.geomspace(1, 1000, 60)
    matrix, signs = torch.tensor(vectors * values @ vectors.T), rng.choice([-1.0, 1.0], 60)
    found = integrated_rows._inverse_root_times(matrix.matmul, torch.tensor(signs))
    np.testing.assert_allclose(found, vectors / values**0.5 @ vectors.T @ signs, atol=0.02)


def test_small_concentrations_act_as_pseudo_counts():
    small = pt.fit(pt.models.lda, NET, topics=4, alpha=0.1, eta=0.01, method=Auto(tol=1e-5))
    raised = pt.fit(pt.models.lda, NET, topics=4, alpha=1.1, eta=1.01)
    np.testing.assert_allclose(small.theta, raised.theta, atol=1e-3)
    new = NET.subset([0, 1])
    np.testing.assert_allclose(small.transform(new), raised.transform(new), atol=1e-3)


def test_a_loaded_fit_places_new_documents_by_words_and_covariates(fit, tmp_path):
    fit.save(tmp_path / "fit.npz")
    loaded, new = pt.load(tmp_path / "fit.npz"), NET.subset([5, 9])
    np.testing.assert_allclose(loaded.transform(new), fit.theta[[5, 9]], atol=0.01)
    blank = {"x": [-2.0, 2.0], "group": ["a", "a"]}
    counts = np.eye(2, 200)[[0, 0]]
    theta = loaded.transform(pt.DocumentNetwork.from_counts(counts, metadata=blank)).to_numpy()
    rising = theta[:, planted.order(fit, BETA)[0]]
    assert rising[1] > 5 * rising[0]
    with pytest.raises(pt.InputError, match="reads the column 'x'"):
        loaded.transform(counts)


@pytest.mark.parametrize("model", [pt.models.stm, learned_alpha])
def test_a_checkpoint_resumes_to_the_same_end(model, tmp_path):
    net, path = NET.subset(slice(100)), tmp_path / "checkpoint"
    with pytest.warns(pt.ConvergenceWarning):
        pt.fit(model, net, topics=4, method=VEM(max_iter=6), checkpoint=path)
    resumed = pt.fit(model, net, topics=4, checkpoint=path)
    np.testing.assert_array_equal(resumed.theta, pt.fit(model, net, topics=4).theta)


def test_the_kernel_gives_the_hessian_and_its_inverse():
    counts = Counts(NET.counts[:3], torch.float32, torch.device("cpu"))
    beta, logits = torch.tensor(BETA + 1e-3).float(), torch.tensor(LOGITS[:3]).float()

    def loss(logits):
        return -mixture.plain_log_likelihood(counts, logits.softmax(-1), beta).sum()

    hessians = torch.einsum("ijik->ijk", torch.autograd.functional.hessian(loss, logits))
    gradient = -torch.autograd.functional.jacobian(loss, logits)
    found, dropped = Curvatures(logits), Curvatures(logits)
    found.add_words(counts, logits.softmax(-1), beta)
    found.add_softmax(logits.softmax(-1), gradient)
    dropped.add_softmax(logits.softmax(-1), -gradient)
    np.testing.assert_allclose(found.matrices - dropped.matrices, hessians, atol=1e-3)
    found.matrices += torch.eye(4)
    matrices = found.matrices.clone()
    np.testing.assert_allclose(found.invert(), matrices.logdet(), rtol=1e-5)
    np.testing.assert_allclose(found.matrices, matrices.inverse(), atol=1e-5)

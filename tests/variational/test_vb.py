import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import constraints
from pyro.infer import Trace_ELBO

import ppl_topics as pt
from ppl_topics.inference import VB
from ppl_topics.inference.vb import factors
from ppl_topics.inference.vb.factors import Noise, natural
from ppl_topics.inference.vb.method import VBStepper
from ppl_topics.kernels import layout
from ppl_topics.models import blocks


@pytest.fixture(scope="module")
def truth():
    return pt.simulation.planted(90, 3, 50, length=30, seed=2)


def fitted(model, net, method="vb", **options):
    fit = pt.fit(model, net, topics=3, method=method, **options)
    assert fit.converged
    assert (np.diff(fit.history) >= 0).all()
    return fit


def base(net, topics, alpha=None):
    beta, theta = blocks.topic_words(net, topics, 0.5), blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta)
    return theta, beta


@pytest.mark.parametrize("name", ["plsa", "lda", "netplsa", "itopic", "rtm"])
@pytest.mark.parametrize("concentration", [0.01, 0.1, 2.0])
def test_planted_communities_are_found_at_any_concentration(truth, name, concentration):
    fit = fitted(pt.models.BUILT_IN[name], truth.net, alpha=concentration, eta=concentration)
    assert pt.metrics.nmi(truth.communities, fit.theta.argmax(1)) > 0.9


@pytest.mark.parametrize("alpha", [0.2, 1.5])
@pytest.mark.parametrize(("name", "weight"), [("dirichlet", 0.5), ("quadratic", 8.0)])
def test_draws_agree_with_a_potentials_closed_form(truth, name, weight, alpha):
    potential = getattr(pt.potentials, name)
    options = {"alpha": alpha, "eta": 0.5, "link_weight": weight}
    exact = fitted(pt.models.itopic, truth.net, potential=potential, **options)
    drawn = fitted(pt.models.itopic, truth.net, potential=lambda s, t: potential(s, t), **options)
    unlinked = fitted(pt.models.lda, truth.net, alpha=alpha, eta=0.5, init=exact)
    assert exact.history.iloc[-1] != drawn.history.iloc[-1]
    assert exact.history.iloc[-1] == pytest.approx(drawn.history.iloc[-1], abs=5)
    gap = np.abs(exact.theta - drawn.theta).mean()
    assert gap < 0.2 * np.abs(exact.theta - unlinked.theta).mean()


def test_a_users_expected_gets_link_columns_and_spares_the_draws(truth):
    calls = []

    def weighted(source, target, weight):
        calls.append(1)
        return weight * (source * target).sum(-1)

    options = {"link_weight": 2.0, "potential": weighted, "method": VB(warm_up=0)}
    drawn = fitted(pt.models.itopic, truth.net, **options)
    weighted.expected = lambda source, target, weight: weight * (source.mean * target.mean).sum(-1)
    calls.clear()
    exact = fitted(pt.models.itopic, truth.net, **options)
    assert len(calls) < 12
    np.testing.assert_allclose(exact.theta, drawn.theta, atol=0.01)


def test_the_elbo_bounds_pyros_estimate_under_the_guide_closely(truth):
    fit = fitted(pt.models.itopic, truth.net, alpha=1.0, eta=1.0, link_weight=0.3)
    with fit.opened() as problem:
        collapsed = -Trace_ELBO(num_particles=20).loss(problem, fit.guide)
    # Pyro's sums the assignments out exactly, which gains a fraction of a nat for each parameter.
    assert 0 < collapsed - fit.history.iloc[-1] < 0.5 * (fit.theta.size + fit.beta.size)


def test_other_sites_get_their_conjugate_posteriors(truth):
    seen = torch.tensor([1200.0, 1900.0, 1400.0, 1500.0])

    def model(net, topics):
        base(net, topics, 0.5)
        centre = pyro.sample("centre", dist.Normal(0.0, 1e4))
        rate = pyro.sample("rate", dist.Gamma(2.0, 1.0))
        share = pyro.sample("share", dist.Dirichlet(torch.ones(2)))
        spread = pyro.param("spread", torch.tensor(1.0), constraint=constraints.positive)
        pyro.sample("a", dist.Normal(centre, 200.0).expand([4]).to_event(), obs=seen)
        pyro.sample("b", dist.Poisson(rate), obs=torch.tensor(48.0))
        pyro.sample("c", dist.Multinomial(40, share), obs=torch.tensor([30.0, 10.0]))
        pyro.sample("d", dist.Normal(0.0, spread), obs=torch.tensor(3.0))

    fit = fitted(model, truth.net, VB(tol=1e-7))
    arrays = fit.estimate.arrays
    assert fit.values["centre"] == pytest.approx(1500, abs=5)
    assert arrays["centre.log_scale"].exp() == pytest.approx(100, rel=0.03)
    assert fit.values["rate"] == pytest.approx(25, rel=0.02)
    assert arrays["rate.log_scale"].exp() == pytest.approx(50**-0.5, rel=0.08)
    np.testing.assert_allclose(arrays["share"], [31, 11], rtol=0.25)
    assert fit.values["share"][0] == pytest.approx(31 / 42, abs=0.01)
    assert fit.values["spread"] == pytest.approx(3, rel=0.02)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert np.std([fit.guide()["centre"].item() for _ in range(100)]) == pytest.approx(
            100, 0.25
        )


def test_a_concentration_can_be_learned():
    rng = np.random.default_rng(0)
    beta = np.kron(np.eye(3), np.full(10, 0.1))
    counts = rng.multinomial(200, rng.dirichlet(np.full(3, 0.4), 200) @ beta)

    def model(net, topics):
        base(net, topics, pyro.param("alpha", torch.tensor(2.0), constraint=constraints.positive))

    fit = fitted(model, pt.DocumentNetwork.from_counts(counts))
    assert fit.values["alpha"] == pytest.approx(0.4, abs=0.08)


def test_proportions_may_come_from_normal_sites(truth):
    def model(net, topics):
        beta = blocks.topic_words(net, topics, 0.1)
        with blocks.documents(net, "logits"):
            logits = pyro.sample("logits", dist.Normal(0.0, 2.0).expand([topics]).to_event())
        blocks.words(net, logits.softmax(-1), beta)

    fit = fitted(model, truth.net, VB(tol=1e-4))
    assert pt.metrics.nmi(truth.communities, fit.theta.argmax(1)) > 0.9
    np.testing.assert_allclose(fit.transform(truth.net.subset(range(8))), fit.theta[:8], atol=0.05)


def test_a_node_factor_acts_as_the_pseudo_counts_that_it_is(truth):
    def model(net, topics):
        theta, _ = base(net, topics, 0.5)
        blocks.node_factor("first", net, theta, lambda rows: 4 * rows[:, 0].log())

    fit = fitted(model, truth.net)
    same = fitted(pt.models.lda, truth.net, alpha=[4.5, 0.5, 0.5], eta=0.5, init=fit)
    np.testing.assert_allclose(fit.theta, same.theta, atol=0.015)


def test_seed_words_are_exact_pseudo_counts(truth):
    word = truth.net.vocabulary[truth.beta[0].argmax()]
    options = {"alpha": 0.5, "eta": 0.5, "seed_words": {2: [word]}}
    few, many = (fitted(pt.models.lda, truth.net, VB(draws=n), **options) for n in (2, 16))
    assert few.theta[truth.communities == 0].mean(0).argmax() == 2
    np.testing.assert_array_equal(few.beta, many.beta)


def test_an_elbo_without_a_maximum_names_the_parameter(truth):
    def model(net, topics):
        base(net, topics, 0.5)
        pyro.factor("bonus", pyro.param("strength", torch.tensor(1.0), constraints.positive).log())

    with pytest.raises(pt.ModelError, match="strength"):
        pt.fit(model, truth.net, topics=3, method="vb")


def test_restarts_are_kept_and_the_best_wins(truth):
    options = {"alpha": 0.1, "eta": 0.1, "init": "random"}
    one = fitted(pt.models.lda, truth.net, VB(), **options)
    fit = fitted(pt.models.lda, truth.net, VB(restarts=3), **options)
    each = torch.stack([arrays["theta"] for arrays in fit.estimate.restarts])
    assert len(each) == 3
    assert torch.equal(each[0], one.estimate.arrays["theta"])
    assert any(torch.equal(run, fit.estimate.arrays["theta"]) for run in each)
    assert fit.history.iloc[-1] >= one.history.iloc[-1]


def test_stopping_early_is_never_called_convergence(truth, monkeypatch):
    with pytest.warns(pt.ConvergenceWarning, match="max_iter=3"):
        short = pt.fit(pt.models.lda, truth.net, topics=3, method=VB(max_iter=3))
    step, allowed = VBStepper.step, iter(range(3))

    def interrupted(self):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return step(self)

    monkeypatch.setattr(VBStepper, "step", interrupted)
    with pytest.warns(pt.ConvergenceWarning, match="interrupted"):
        fit = pt.fit(pt.models.lda, truth.net, topics=3, method=VB(restarts=2))
    assert fit.interrupted
    np.testing.assert_array_equal(fit.theta, short.theta)


@pytest.mark.parametrize("model", [pt.models.lda, pt.models.itopic, pt.models.rtm])
def test_a_saved_fit_folds_its_own_documents_back_in(truth, model, tmp_path):
    options = {"link_weight": 0.3} if model is pt.models.itopic else {}
    fit = fitted(model, truth.net, VB(tol=1e-7), alpha=0.6, eta=0.3, **options)
    fit.save(tmp_path / "fit.npz")
    np.testing.assert_allclose(
        pt.load(tmp_path / "fit.npz").transform(truth.net), fit.theta, atol=0.005
    )


def test_a_document_without_words_takes_after_its_links(truth):
    fit = fitted(pt.models.rtm, truth.net, alpha=0.5)
    linked = truth.net.ids[truth.communities == 0][:6]
    theta = fit.transform({"new": ""}, [("new", id) for id in linked]).to_numpy()[0]
    assert theta[fit.theta[0].argmax()] > 0.7


def test_the_plain_torch_path_gives_the_same_fit(truth, monkeypatch):
    options = {"alpha": 0.6, "eta": 0.6, "dtype": torch.float64, "method": VB(tol=1e-8)}
    fused = fitted(pt.models.rtm, truth.net, **options)
    monkeypatch.setattr(layout, "is_fusable", lambda *tensors: False)
    np.testing.assert_allclose(
        fitted(pt.models.rtm, truth.net, **options).theta, fused.theta, atol=1e-3
    )


@pytest.mark.parametrize("row", [[0.1, 0.1, 5.0], [0.5, 1.0, 2.0], [30.0, 4.0, 0.3]])
def test_fixed_draws_have_a_dirichlets_moments(row):
    concentration = torch.tensor(row, dtype=torch.float64)
    exact = dist.Dirichlet(concentration)
    factor = factors.DirichletFactor(concentration.expand(2000, -1), torch.float32)
    draws = factor.draws("site", Noise(8)).flatten(0, 1)
    logs = concentration.digamma() - concentration.sum().digamma()
    np.testing.assert_allclose(draws.mean(0), exact.mean, atol=0.01)
    np.testing.assert_allclose(draws.log().mean(0), logs, atol=0.03)
    np.testing.assert_allclose(draws.std(0), exact.stddev, rtol=0.35)


@pytest.mark.parametrize("numbers_at_once", [2**20, 1000])
def test_the_default_link_term_is_the_mean_over_the_guide(numbers_at_once, monkeypatch):
    monkeypatch.setattr(factors, "_NUMBERS_AT_ONCE", numbers_at_once)
    net, options = pt.simulation.planted(100, 3, 40, length=10).net, {"topics": 3, "balance": 1}

    def run(potential):
        return pt.fit(
            pt.models.itopic, net, method="vb", potential=potential, link_weight=5, **options
        )

    by_features = run(pt.potentials.same_topic)
    by_draws = run(lambda source, target: pt.potentials.same_topic(source, target))
    assert by_features.converged
    assert by_features.history.iloc[-1] == pytest.approx(by_draws.history.iloc[-1], abs=8)
    assert np.abs(by_features.theta - by_draws.theta).mean() < 0.015


def test_the_natural_gradient_of_expected_logs_is_their_weights():
    concentration = torch.tensor([[0.05, 2.0, 700.0]], dtype=torch.float64, requires_grad=True)
    weights = torch.tensor([[3.0, -1.0, 0.5]], dtype=torch.float64)
    logs = concentration.digamma() - concentration.sum().digamma()
    (gradient,) = torch.autograd.grad((weights * logs).sum(), concentration)
    np.testing.assert_allclose(natural(concentration.detach(), gradient), weights, rtol=1e-6)


def test_a_computed_table_is_its_posterior_mean():
    def logistic_normal(net, topics):
        beta = blocks.topic_words(net, topics)
        with blocks.documents(net, "z"):
            z = pyro.sample("z", dist.Normal(0.0, 3.0).expand([topics]).to_event(1))
        blocks.words(net, z.softmax(-1), beta)

    net = pt.simulation.planted(12, 2, 10, length=5, degree=2).net
    with pytest.warns(pt.errors.ConvergenceWarning):
        fit = pt.fit(logistic_normal, net, topics=2, method=VB(max_iter=3))
    loc, spread = fit.estimate.arrays["z.loc"], fit.estimate.arrays["z.log_scale"].exp()
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    odds = (loc[:, :1] - loc[:, 1:]) + spread.norm(dim=1, keepdim=True) * torch.tensor(nodes)
    mean = odds.sigmoid().numpy() @ weights / weights.sum()
    at_centre = loc.softmax(-1)[:, 0].numpy()
    assert np.abs(fit.theta[:, 0] - mean).mean() < 0.3 * np.abs(at_centre - mean).mean()

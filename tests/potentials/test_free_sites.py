from types import SimpleNamespace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import constraints
from scipy.optimize import rosen, rosen_der

import ppl_topics as pt
from ppl_topics import blocks, potentials
from ppl_topics.inference import EM
from ppl_topics.inference.gradient_sites import GradientSites, require_bounded
from ppl_topics.inference.lbfgs import LBFGS, Position

pytestmark = pytest.mark.filterwarnings("error::ppl_topics.ConvergenceWarning")

TRUTH = pt.simulation.planted(90, 3, 40)
NET = TRUTH.net
NOISE = np.random.default_rng(0).normal(size=90)
EXACT = torch.tensor(TRUTH.theta @ [1, -2, 3]).float()
Y = torch.tensor(TRUTH.theta @ [1, -2, 3] + 0.5 * NOISE).float()


def lda_with(extra):
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics, 1.05), blocks.doc_topics(net, topics, 1.1)
        blocks.words(net, theta, beta)
        extra(theta)

    return model


def regression(y):
    def extra(theta):
        weights = pyro.param("weights", torch.zeros(3))
        noise = pyro.param("noise", torch.tensor(1.0), constraints.positive)
        pyro.sample("y", dist.Normal(theta @ weights, noise).to_event(1), obs=y)

    return extra


def test_the_optimiser_solves_rosenbrock_in_mixed_units_a_few_steps_at_a_time():
    units = np.array([1e5, 1.0, 1e-4])

    def evaluate(x):
        return Position(x, rosen(x / units), rosen_der(x / units) / units)

    search = LBFGS(np.full(3, -1e15), np.full(3, 1e15), [slice(i, i + 1) for i in range(3)])
    here = evaluate(-units)
    for _ in range(25):
        here, settled = search.minimise(evaluate, here, 3, 1e-14, False)
    assert settled
    np.testing.assert_allclose(here.x, units, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_regression_ends_at_least_squares_in_any_units(unit):
    fit = pt.fit(lda_with(regression(Y * unit)), NET, topics=3)
    weights, (squares,), *_ = np.linalg.lstsq(fit.theta, Y.double().numpy())
    np.testing.assert_allclose(fit.values["weights"] / unit, weights, atol=0.01)
    assert fit.values["noise"].item() / unit == pytest.approx(np.sqrt(squares / 90), rel=0.01)
    assert fit.history.is_monotonic_increasing


def test_sites_of_every_support_reach_their_modes():
    def extra(theta):
        pyro.sample("rate", dist.Gamma(3.0, 1e-5))
        pyro.sample("share", dist.Beta(4.0, 2.0))
        pyro.sample("edge", dist.Exponential(1.0))
        pyro.sample("r", dist.LKJCholesky(3, 4.0))
        pyro.factor("successes", 1e6 * pyro.sample("certain", dist.Uniform(0, 1)).log())

    values = pt.fit(lda_with(extra), NET, topics=3, method=EM(tol=1e-7)).values
    assert values["rate"].item() == pytest.approx(2e5, rel=0.03)
    assert values["share"].item() == pytest.approx(0.75, abs=0.01)
    assert values["edge"] < 0.01
    assert values["certain"] > 0.9999
    torch.testing.assert_close(values["r"], torch.eye(3), atol=0.02, rtol=0)


class Logits(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(shape))


@pytest.mark.parametrize("derived", [["theta"], ["beta"], ["theta", "beta"]], ids="+".join)
def test_tables_through_a_softmax_start_and_end_where_simplex_sites_do(derived):
    modules = {"theta": Logits((90, 3)), "beta": Logits((3, 40))}

    def table(name, block, net, topics):
        if name not in derived:
            return block(net, topics, 1.5)
        rows = pyro.module(name, modules[name]).logits.softmax(-1)
        pyro.factor(f"{name} prior", dist.Dirichlet(rows * 0 + 1.5).log_prob(rows).sum())
        return rows

    def model(net, topics):
        beta = table("beta", blocks.topic_words, net, topics)
        blocks.words(net, table("theta", blocks.doc_topics, net, topics), beta)

    fit = pt.fit(model, NET, topics=3)
    direct = pt.fit(pt.models.lda, NET, topics=3, alpha=1.5, eta=1.5)
    assert fit.history.iloc[0] == pytest.approx(direct.history.iloc[0], rel=2e-3)
    assert fit.history.iloc[-1] == pytest.approx(direct.history.iloc[-1], abs=0.3)
    np.testing.assert_allclose(fit.theta, direct.theta, atol=0.02)
    assert not any(module.logits.any() for module in modules.values())


def test_a_logistic_normal_theta_is_fitted_for_new_documents():
    def model(net, topics):
        prior = dist.Normal(0.0, 2.0).expand([len(net), topics]).to_event(2)
        theta = pyro.sample("logits", prior).softmax(-1)
        blocks.words(net, theta, blocks.topic_words(net, topics))

    fit = pt.fit(model, NET, topics=3)
    np.testing.assert_allclose(fit.transform(NET.subset([7, 2])), fit.theta[[7, 2]], atol=0.01)


def test_an_m_step_scores_links_that_it_cannot_move_only_once():
    calls = []

    def counted(source, target):
        calls.append(1)
        return potentials.hellinger(source, target)

    def extra(theta):
        blocks.link_factor("links", NET, theta, counted, weight=1)
        regression(Y)(theta)

    fit = pt.fit(
        lda_with(extra),
        NET,
        topics=3,
    )
    with fit.opened() as problem:
        start = fit.estimate.point._replace(params={"weights": Y[:3], "noise": Y[0]})
        calls.clear()
        end = GradientSites(problem, start, None).improve(start, 1e-3)
        assert len(calls) == 1
        assert problem.shares(end)["y"] > problem.shares(start)["y"] + 10


def exact_fit(theta):
    mean, noise = pyro.param("mean", torch.tensor(0.0)), pyro.sample("x", dist.HalfCauchy(1.0))
    pyro.sample("y", dist.Normal(mean, noise).expand([90]).to_event(1), obs=torch.full((90,), 3.7))


def funnel(theta):
    spread = pyro.sample("x", dist.HalfNormal(1.0))
    pyro.sample("effects", dist.Normal(0, spread).expand([20]).to_event(1))


def small_funnel(theta):
    pyro.sample(
        "effects", dist.Normal(0, pyro.sample("x", dist.HalfNormal(1.0))).expand([3]).to_event(1)
    )


def sharpening(theta):
    shared = 1 + pyro.param("x", torch.tensor(1.0), constraints.positive)
    pyro.sample("shares", dist.Dirichlet(shared.expand(2, 3)).to_event(1))


def exact_log_normal(theta):
    mean, noise = theta @ pyro.param("w", torch.zeros(3)), pyro.param("x", torch.tensor(0.0)).exp()
    pyro.sample("y", dist.LogNormal(mean, noise).to_event(1), obs=EXACT.exp())


def concentration(theta):
    shared = pyro.param("x", torch.tensor(2.0), constraints.positive)
    pyro.sample("shares", dist.Dirichlet(shared.expand(20, 3)).to_event(1))


@pytest.mark.parametrize(
    "extra",
    [
        exact_fit,
        funnel,
        concentration,
        small_funnel,
        sharpening,
        exact_log_normal,
        lambda theta: pyro.sample("x", dist.Gamma(0.9, 1.0)),
        lambda theta: pyro.sample("x", dist.Beta(2.0, 0.5)),
        lambda theta: pyro.factor("reward", pyro.param("x", torch.tensor(0.0))),
    ],
)
def test_an_objective_without_a_maximum_names_the_site(extra):
    def both(theta):
        pyro.sample("innocent", dist.Gamma(2.0, 1.0))
        extra(theta)

    with pytest.raises(pt.ModelError, match=r"no maximum.*'x'"):
        pt.fit(lda_with(both), NET, topics=3, method="em")


def test_a_learned_concentration_below_1_has_no_mode():
    def model(net, topics):
        alpha = pyro.param("alpha", torch.tensor(2.0), constraints.positive)
        pt.models.lda(net, topics, alpha=alpha)

    with pytest.raises(pt.ModelError, match="'alpha' can make the prior of 'theta' a spike"):
        pt.fit(model, NET, topics=3, method="em")


def test_a_noise_scale_that_creeps_to_zero_is_named():
    # It is a warning or an error, by how far the climb gets; here warnings are raised too.
    with pytest.raises((pt.ConvergenceWarning, pt.ModelError), match=r"no maximum.*'noise'"):
        pt.fit(lda_with(regression(EXACT)), NET, topics=3, method=EM(max_iter=120))


@pytest.mark.parametrize("floor", [0.05, 0.01])
def test_a_floor_under_a_noise_scale_gives_it_a_maximum(floor):
    def extra(theta):
        noise = pyro.param("noise", torch.tensor(1.0), constraints.greater_than(floor))
        mean = theta @ pyro.param("weights", torch.zeros(3))
        pyro.sample("y", dist.Normal(mean, noise).to_event(1), obs=EXACT)

    fit = pt.fit(lda_with(extra), NET, topics=3)
    assert fit.converged
    assert fit.values["noise"].item() == pytest.approx(floor, rel=0.01)


def test_separating_weights_need_a_prior():
    def logistic(prior):
        def extra(theta):
            labels = torch.tensor(TRUTH.communities == 0).float()
            fn = dist.Bernoulli(logits=theta @ pyro.sample("weights", prior))
            pyro.sample("y", fn.to_event(1), obs=labels)

        return lda_with(extra)

    with pytest.warns(pt.ConvergenceWarning, match="no maximum.*'weights'"):
        pt.fit(logistic(dist.ImproperUniform(constraints.real, (), (3,))), NET, topics=3)
    assert pt.fit(logistic(dist.Normal(torch.zeros(3), 100).to_event(1)), NET, topics=3).converged


def test_a_simplex_whose_logits_have_all_drifted_to_the_top_is_not_a_runaway():
    counts = np.array([99.0, 0.5, 0.5])

    def evaluate(x):
        logs = x - np.logaddexp.reduce(x)
        return Position(x, -counts @ logs, counts.sum() * np.exp(logs) - counts)

    def check(support):
        vector = SimpleNamespace(origin=np.zeros(3), supports={"a": support}, name_at=lambda _: "a")
        search = SimpleNamespace(blocked=lambda here: here.gradient < 0)
        require_bounded(vector, search, evaluate, evaluate(np.full(3, 36.0)))

    check(constraints.simplex)
    with pytest.raises(pt.ModelError, match="no maximum"):
        check(constraints.real)

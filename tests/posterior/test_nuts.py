"""NUTS against exact answers, and what it says about itself."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import Predictive
from scipy import special, stats

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference import NUTS
from ppl_topics.inference.sampling import sampler
from ppl_topics.inference.sampling.nuts import Chain
from ppl_topics.inference.sampling.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")

BRIEF = NUTS(chains=2, draws=8, warmup=8, max_tree_depth=3)
PRIORS = {"alpha": 1.0, "eta": 1.0}


@pytest.fixture(scope="module")
def net():
    return pt.simulation.planted(12, 2, 10, length=40, degree=2).net


@pytest.fixture(scope="module")
def fit(net):
    method = NUTS(chains=2, draws=40, warmup=30, max_tree_depth=4)
    return pt.fit(pt.models.lda, net, topics=2, method=method, **PRIORS)


def beta_rule(a, b, points=30):
    """Nodes and weights that integrate against a Beta(a, b) density."""
    nodes, weights = special.roots_jacobi(points, b - 1, a - 1)
    return (nodes + 1) / 2, weights


def test_it_matches_the_integrated_posterior_with_concentrations_below_one():
    counts, alpha, weight = np.array([[5, 1], [1, 3]]), 0.6, 0.8
    eta = np.array([[3.0, 0.5], [0.7, 2.0]])
    rules = [beta_rule(alpha, alpha)] * 2 + [beta_rule(*row) for row in eta]
    s, t, p, q = grid = np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij")
    density = np.einsum("a,b,c,d->abcd", *(weights for _, weights in rules))
    for own, other, (first, second) in [(s, t, counts[0]), (t, s, counts[1])]:
        chance = own * p + (1 - own) * q
        density *= chance**first * (1 - chance) ** second
        density *= (own**other * (1 - own) ** (1 - other)) ** weight

    net = pt.DocumentNetwork.from_counts(counts, np.array([[0, 1]]))
    options = {"alpha": alpha, "eta": eta, "link_weight": weight}
    method = NUTS(chains=1, draws=900, warmup=80)
    arrays = pt.fit(pt.models.itopic, net, topics=2, method=method, **options).estimate.draws
    drawn = [x for name in ("theta", "beta") for x in arrays[f"{name}"][0, :, :, 0].numpy().T]
    for exact, draws in zip([*grid, abs(s - t)], [*drawn, abs(drawn[0] - drawn[1])], strict=True):
        mean = np.average(exact, weights=density)
        deviation = np.average((exact - mean) ** 2, weights=density) ** 0.5
        assert draws.mean() == pytest.approx(mean, abs=0.17 * deviation)
        assert draws.std() == pytest.approx(deviation, rel=0.15)


def with_extras(net, topics):
    pt.models.lda(net, topics, **PRIORS)
    rate = pyro.sample("rate", dist.Gamma(2.0, 1.0))
    pyro.sample("events", dist.Poisson(rate), obs=torch.tensor(4.0))
    level = pyro.sample("level", dist.Normal(0.0, 10.0))
    pyro.sample("reading", dist.Normal(level, 1e-3), obs=torch.tensor(5.0))
    pyro.sample("shares", dist.Dirichlet(torch.tensor([0.05, 0.5, 4.0])))
    pyro.sample("factor", dist.LKJCholesky(2, 2.0))
    shift = pyro.param("shift", torch.tensor(0.0))
    pyro.sample("offset", dist.Normal(shift, 1.0), obs=torch.tensor(3.0))


def test_extra_sites_of_any_support_and_scale_have_their_conjugate_posteriors():
    net = pt.DocumentNetwork.from_counts(np.array([[3, 1], [1, 3]]))
    fit = pt.fit(with_extras, net, topics=2, method=NUTS(1, 200, 40, max_tree_depth=3))
    draws = {name: x[0].double().numpy() for name, x in fit.estimate.draws.items()}
    exact = [
        (draws["rate"], stats.gamma(6, scale=0.5)),
        (draws["level"], stats.norm(5, 1e-3)),
        (draws["shares"][:, 0], stats.beta(0.05, 4.5)),
        (draws["shares"][:, 1], stats.beta(0.5, 4.05)),
        (draws["factor"][:, 1, 0], stats.beta(2, 2, loc=-1, scale=2)),
    ]
    for values, distribution in exact:
        assert stats.kstest(values, distribution.cdf).statistic < 0.15
    assert fit.values["shift"].item() == pytest.approx(3, abs=1e-2)
    assert fit.values["factor"].norm(dim=1).tolist() == pytest.approx([1, 1])


def hierarchical(net, topics):
    alpha = pyro.sample("alpha", dist.Gamma(2.0, 4.0))
    spread = pyro.sample("spread", dist.HalfNormal(1.0))
    pyro.sample("effects", dist.Normal(0.0, spread).expand([5]).to_event())
    pt.models.lda(net, topics, alpha=alpha, eta=0.1)


def test_a_hierarchy_with_no_joint_mode_is_sampled():
    net = pt.simulation.planted(12, 2, 30, length=40, degree=2).net
    fit = pt.fit(hierarchical, net, topics=2, method=BRIEF)
    assert fit.estimate.draws["spread"].median() > 0.01
    assert pt.metrics.nmi(np.arange(12) % 2, fit) == pytest.approx(1)


def closed_over(net, topics):
    beta, theta = blocks.topic_words(net, topics, 1.0), blocks.doc_topics(net, topics, 1.0)
    blocks.link_factor("links", net, theta, lambda a, b: ((a @ beta) * (b @ beta)).sum(-1))
    blocks.words(net, theta, beta)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (pt.models.itopic, {"alpha": 0.2, "eta": 0.05, "link_weight": 0.5}),
        (pt.models.netplsa, {"lam": 0.4, "eta": 2.0}),
        (closed_over, {"link_weight": 5.0}),
        (pt.models.rtm, PRIORS),
        (hierarchical, {}),
    ],
)
def test_the_gradient_is_that_of_the_traced_density(net, model, options):
    once = NUTS(chains=1, draws=1, warmup=0, max_tree_depth=1)
    fit = pt.fit(model, net, topics=2, method=once, dtype=torch.float64, **options)
    rng = np.random.default_rng(0)
    with fit.opened() as problem:
        target = Target(problem, fit.estimate.point)
        z, step = target.start(rng, 2), 1e-6 * rng.standard_normal(target.size)
        _, gradient = target.log_density(z)
        change = target.log_density(z + step)[0] - target.log_density(z - step)[0]
    assert change == pytest.approx(2 * gradient @ step, rel=1e-5)


def test_the_seed_fixes_the_draws_and_nothing_else_is_touched(net):
    state = torch.get_rng_state()
    first, again, other = (
        pt.fit(pt.models.lda, net, topics=2, method=BRIEF, seed=seed).estimate.draws["beta"]
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other) and not torch.equal(first[0], first[1])
    assert torch.equal(torch.get_rng_state(), state)


def test_chains_that_disagree_have_not_converged(net):
    with pytest.warns(pt.ConvergenceWarning, match="R-hat reaches"):
        assert not pt.fit(pt.models.lda, net, topics=2, method=BRIEF).converged


def test_divergences_are_counted_even_when_thinned_away(net):
    def walled(net, topics):
        pt.models.lda(net, topics, **PRIORS)
        x = pyro.sample("x", dist.Normal(0.0, 1.0))
        pyro.factor("wall", -1e5 * (x.abs() > 0.3))

    fit = pt.fit(walled, net, topics=2, method=NUTS(1, 20, 0, max_tree_depth=3))
    diverged = fit.estimate.sample_stats["diverging"].sum().item()
    assert diverged and f"{diverged} of the draws diverged" in fit.estimate.reason
    assert fit.to_arviz(draws=1).sample_stats["diverging"].item()


def test_only_agreeing_chains_without_divergences_pass():
    draws = torch.randn(4, 300, 5, generator=torch.Generator().manual_seed(0))
    assert sampler.complaint({"x": draws, "constant": 0 * draws}, 0) == ""
    assert "diverged" in sampler.complaint({"x": draws}, 1)
    assert "moved" in sampler.complaint({"x": 0 * draws}, 0)
    draws[0, :, 3] *= 4  # the same mean, so only the tails differ
    assert "'x'" in sampler.complaint({"x": draws}, 0)


@pytest.mark.parametrize(("after", "kept"), [(5, 0), (2 * 8 + 2 * 3 + 1, 3)])
def test_ctrl_c_keeps_the_draws_so_far(net, monkeypatch, after, kept):
    whole = pt.fit(pt.models.lda, net, topics=2, method=BRIEF).estimate.draws["theta"]
    turns, advance = iter(range(after)), Chain.advance

    def interrupted(self):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return advance(self)

    monkeypatch.setattr(Chain, "advance", interrupted)
    fit = pt.fit(pt.models.lda, net, topics=2, method=BRIEF)
    assert fit.interrupted and not fit.converged
    if kept:
        assert torch.equal(fit.estimate.draws["theta"], whole[:, :kept])
        np.testing.assert_allclose(fit.theta, whole[:, :kept].mean((0, 1)), atol=1e-6)
    else:
        assert not fit.estimate.draws


def test_draws_are_thinned_to_the_memory_bound_or_refused(net):
    def draws(megabytes):
        method = NUTS(1, 120, 0, max_tree_depth=1, max_megabytes=megabytes)
        estimate = pt.fit(pt.models.lda, net, topics=2, method=method).estimate
        return estimate.draws | estimate.sample_stats

    whole, thinned = draws(1), draws(0.012)
    assert thinned["theta"].nbytes + thinned["beta"].nbytes <= 12_000
    assert torch.equal(thinned["beta"], whole["beta"][:, 1::2])
    with pytest.raises(pt.InputError, match="max_megabytes"):
        draws(0.001)


@pytest.mark.parametrize("bad", [{"chains": 0}, {"draws": 1.5}, {"target_accept": 1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(pt.InputError, match=next(iter(bad))):
        NUTS(**bad)


def test_new_documents_get_their_posterior_means(fit, net):
    counts = np.zeros((2, 10), int)
    counts[0, fit.beta[0].argmax()] = 3
    new = pt.DocumentNetwork.from_counts(counts, vocabulary=net.vocabulary, ids=["a", "b"])
    share, weights = beta_rule(1, 1)
    weights = (
        weights
        * (np.outer(share, fit.beta[0]) + np.outer(1 - share, fit.beta[1]))[:, fit.beta[0].argmax()]
        ** 3
    )
    exact = [np.average(share, weights=weights), 0.5]
    np.testing.assert_allclose(fit.transform(new)[0], exact, atol=0.05)


@pytest.mark.parametrize("parallel", [False, True])
def test_the_guide_returns_whole_stored_draws(fit, net, parallel):
    def model():
        blocks.topic_words(net, 2, 1.0), blocks.doc_topics(net, 2, 1.0)

    with torch.random.fork_rng():
        drawn = Predictive(model, guide=fit.guide, num_samples=6, parallel=parallel)()
    stored = {name: fit.estimate.draws[name].flatten(0, 1) for name in drawn}
    which = [
        (stored[name][None] == drawn[name][:, None]).flatten(2).all(-1).int().argmax(1)
        for name in ("theta", "beta")
    ]
    assert torch.equal(*which) and len(which[0].unique()) > 1


def test_a_saved_fit_keeps_its_draws(fit, tmp_path):
    fit.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz")
    assert loaded.method == fit.method
    assert loaded.intervals("beta").equals(fit.intervals("beta"))

"""The Langevin sampler against exact answers, and what it says about itself."""

import multiprocessing
import os
import signal
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse, special, stats

import ppl_topics as pt
from ppl_topics.inference import Langevin, Stop
from ppl_topics.inference.sampling import langevin_chains
from ppl_topics.inference.sampling.langevin_chains import Chains
from ppl_topics.inference.sampling.target import Target
from ppl_topics.kernels import gamma_roots

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")

BRIEF = Langevin(chains=2, draws=5, warmup=12, max_steps=0)
ONE_CHAIN = Langevin(chains=1, draws=150, warmup=100, max_steps=0)


@pytest.fixture(scope="module")
def net():
    return pt.simulation.planted(12, 2, 10, length=40, degree=2).net


def test_single_precision_coordinates_agree_with_double():
    rng = np.random.default_rng(0)
    z, powers = rng.normal(2, 3, (7, 11)), rng.choice([0.05, 1.0, 3.0], (7, 11))
    found = []
    for dtype in (np.float32, np.float64):
        given = [x.astype(dtype) for x in (z, powers, 0.25 / np.minimum(powers, 1))]
        filled = np.empty((3, *z.shape), dtype)
        gamma_roots.forward(*given, np.ones(7), 1e-30, *filled, np.empty(7))
        found.append(filled)
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=2e-4, atol=1e-29)
    np.testing.assert_allclose(found[0][1:], found[1][1:], rtol=1e-4, atol=1e-5)


def test_it_matches_the_integrated_posterior_of_linked_pairs():
    """Many separate pairs, under topics that a huge concentration fixes."""
    counts, alpha, weight, chances = np.array([[5, 1], [1, 3]]), 0.3, 0.8, np.array([0.9, 0.2])
    nodes, weights = special.roots_jacobi(60, alpha - 1, alpha - 1)
    s, t = np.meshgrid(*[(nodes + 1) / 2] * 2, indexing="ij")
    density = np.outer(weights, weights)
    for own, other, (first, second) in [(s, t, counts[0]), (t, s, counts[1])]:
        chance = own * chances[0] + (1 - own) * chances[1]
        density *= chance**first * (1 - chance) ** second
        density *= (own**other * (1 - own) ** (1 - other)) ** weight

    pairs = np.arange(600).reshape(300, 2)
    net = pt.DocumentNetwork.from_counts(np.tile(counts, (300, 1)), pairs)
    eta = 1e6 * np.column_stack([chances, 1 - chances])
    options = {"alpha": alpha, "eta": eta, "link_weight": weight}
    annealed = replace(ONE_CHAIN, warmup=800)
    fit = pt.fit(pt.models.itopic, net, topics=2, method=annealed, **options)
    one, other = fit.estimate.draws["theta"][0, :, :, 0].numpy().reshape(-1, 2).T
    for exact, draws in zip([s, t, abs(s - t)], [one, other, abs(one - other)], strict=True):
        mean = np.average(exact, weights=density)
        deviation = np.average((exact - mean) ** 2, weights=density) ** 0.5
        assert draws.mean() == pytest.approx(mean, abs=0.03 * deviation)
        assert draws.std() == pytest.approx(deviation, rel=0.02)


def test_sites_of_any_support_and_scale_have_their_conjugate_posteriors(net):
    def model(net, topics):
        pt.models.lda(net, topics)
        with pyro.plate("copies", 60):
            rate = pyro.sample("rate", dist.Gamma(2.0, 1.0))
            pyro.sample("events", dist.Poisson(rate), obs=torch.tensor(4.0))
            level = pyro.sample("level", dist.Normal(0.0, 10.0))
            pyro.sample("reading", dist.Normal(level, 1e-3), obs=torch.tensor(5.0))
            pyro.sample("wide", dist.Normal(0.0, 30.0))
            pyro.sample("shares", dist.Dirichlet(torch.tensor([0.05, 0.5, 4.0])))

    fit = pt.fit(model, net, topics=2, method=replace(ONE_CHAIN, draws=80))
    draws = {name: x[0].double().numpy() for name, x in fit.estimate.draws.items()}
    exact = [
        (draws["rate"], stats.gamma(6, scale=0.5)),
        (draws["level"], stats.norm(5, 1e-3)),
        (draws["wide"], stats.norm(0, 30)),
        (draws["shares"][..., 1], stats.beta(0.5, 4.05)),
    ]
    for values, distribution in exact:
        assert stats.kstest(values.ravel(), distribution.cdf).statistic < 0.03
    assert np.mean(draws["shares"][..., 0] < 1e-6) == pytest.approx(
        stats.beta(0.05, 4.5).cdf(1e-6), abs=0.03
    )


def test_simulation_based_calibration_finds_uniform_ranks():
    """150 small corpora, each with topics of its own, as the groups of one network."""
    corpora, size, words = 150, 6, 5

    def model(net, topics):
        eta = torch.tensor([[3.0, 1, 0.3, 0.3, 0.3], [0.3, 0.3, 0.3, 1, 3]])
        beta = pyro.sample("topics", dist.Dirichlet(eta).expand([corpora, 2]).to_event(2))
        theta = pt.blocks.doc_topics(net, topics, 0.5)
        pt.blocks.link_factor("links", net, theta, lambda a, b: (a * b).sum(-1), weight=1.0)
        pt.blocks.words(net, theta, beta, group="corpus")

    rng = np.random.default_rng(0)
    # The prior is drawn by rejection, with no help from the sampler: a chain of links in each.
    theta = rng.dirichlet([0.5, 0.5], (400 * corpora, size))
    field = 2 * (theta[:, 1:] * theta[:, :-1]).sum((1, 2))
    theta = theta[rng.random(len(theta)) < np.exp(field - 2 * (size - 1))][:corpora]
    eta = np.array([3.0, 1, 0.3, 0.3, 0.3])
    beta = np.stack([rng.dirichlet(x, corpora) for x in (eta, eta[::-1])], 1)
    counts = rng.multinomial(12, theta @ beta).reshape(-1, words)
    links = sparse.kron(np.eye(corpora), np.eye(size, k=1) + np.eye(size, k=-1), "csr")
    metadata = {"corpus": np.repeat(np.arange(corpora), size)}
    net = pt.DocumentNetwork.from_counts(counts, links, metadata=metadata)

    # From the prior's means: the default start may number the topics against this uneven prior.
    start = {"theta": np.full((len(net), 2), 0.5), "beta": np.stack([eta, eta[::-1]]) / eta.sum()}
    method = replace(ONE_CHAIN, draws=190)
    draws = pt.fit(model, net, topics=2, method=method, init=start).estimate.draws
    thetas = draws["theta"][0, ::10, :, 0].numpy().reshape(19, corpora, size)
    betas = draws["topics"][0, ::10].numpy()
    checks = [
        (thetas[..., 2], theta[:, 2, 0]),
        (thetas.mean(-1), theta[..., 0].mean(-1)),
        (thetas.std(-1), theta[..., 0].std(-1)),
        (betas[..., 0, 0], beta[:, 0, 0]),
        (betas[..., 1, 2], beta[:, 1, 2]),
    ]
    for drawn, true in checks:
        ranks = (drawn < true).sum(0)
        assert stats.chisquare(np.bincount(ranks // 4, minlength=5)).pvalue > 0.005


def test_chains_give_the_same_draws_in_turn_and_side_by_side(net):
    def draws(threads, seed=1):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            fit = pt.fit(pt.models.itopic, net, topics=2, method=BRIEF, seed=seed)
        finally:
            torch.set_num_threads(before)
        return fit.estimate.draws["beta"]

    state, alone = torch.get_rng_state(), draws(1)
    assert torch.equal(alone, draws(2)) and not multiprocessing.active_children()
    assert not torch.equal(alone, draws(1, seed=2)) and not torch.equal(alone[0], alone[1])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "potential",
    [
        lambda a, b: 20 * ((a * b).sum(-1) > 0.6).float(),
        lambda a, b: 50 * (a.detach() * b.detach()).sum(-1),
    ],
)
def test_a_density_that_its_gradient_does_not_describe_gives_no_interval(potential):
    def model(net, topics):
        beta, theta = pt.blocks.topic_words(net, topics), pt.blocks.doc_topics(net, topics)
        pyro.factor("hidden", potential(theta[1:], theta[:-1]).sum())
        pt.blocks.words(net, theta, beta)

    net = pt.simulation.planted(200, 2, 10, length=5).net
    fit = pt.fit(model, net, topics=2, method=BRIEF)
    assert fit.estimate.stop is Stop.INACCURATE
    with pytest.warns(pt.ConvergenceWarning, match="nuts.* 2 of 2 intervals are left empty"):
        assert fit.intervals("prevalence")["lower"].isna().all()


def test_ctrl_c_keeps_a_fits_draws_but_never_passes_for_a_posterior(net, monkeypatch):
    extend = Chains.extend

    def interrupted(self, *arguments):
        if len(self.draws) == 3:
            raise KeyboardInterrupt
        extend(self, *arguments)

    monkeypatch.setattr(Chains, "extend", interrupted)
    fit = pt.fit(pt.models.lda, net, topics=2, method=BRIEF)
    assert fit.interrupted and fit.estimate.draws["theta"].shape[:2] == (2, 3)
    with pytest.raises(KeyboardInterrupt):
        pt.fit(pt.models.lda, net, topics=2).posterior(BRIEF)


def test_draws_stay_within_the_memory_bound_and_are_saved(net, tmp_path):
    method = replace(BRIEF, chains=1, draws=100, max_megabytes=0.005)
    fit = pt.fit(pt.models.lda, net, topics=2, method=method)
    assert 4000 < sum(x.nbytes for x in fit.estimate.draws.values()) <= 5000
    fit.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz")
    assert loaded.method == method and loaded.intervals("beta").equals(fit.intervals("beta"))
    with pytest.raises(pt.InputError, match="max_megabytes"):
        pt.fit(pt.models.lda, net, topics=2, method=Langevin(max_megabytes=0.001))


def test_new_documents_get_their_posterior_means(net):
    fit = pt.fit(pt.models.lda, net, topics=2, method=BRIEF)
    counts, word = np.zeros((20, 10), int), fit.beta[0].argmax()
    counts[:, word] = 3
    ids = [f"n{n}" for n in range(20)]
    new = pt.DocumentNetwork.from_counts(counts, vocabulary=net.vocabulary, ids=ids)
    share = (np.arange(200) + 0.5) / 200
    weights = (share * fit.beta[0, word] + (1 - share) * fit.beta[1, word]) ** 3
    exact = np.average(share, weights=weights)
    assert fit.transform(new)[0].mean() == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("bad", [{"chains": 0}, {"max_steps": 1.5}, {"step_size": 2}])
def test_bad_settings_are_named(bad):
    with pytest.raises(pt.InputError, match=next(iter(bad))):
        Langevin(**bad)


def test_a_killed_worker_gives_a_sentence(net, monkeypatch):
    if not langevin_chains._can_fork(torch.device("cpu")):
        pytest.skip("the chains take turns here")
    parent = os.getpid()

    def model(net, topics):
        if os.getpid() != parent:
            signal.raise_signal(signal.SIGKILL)
        pt.models.lda(net, topics)

    monkeypatch.setattr("ppl_topics.kernels.threads.available", lambda: 2)
    with pytest.raises(ChildProcessError, match="processes was killed"):
        pt.fit(model, net, topics=2, method=BRIEF)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_learned_concentration_is_smooth_where_shares_are_too_small_to_hold(net, dtype):
    def model(net, topics):
        pt.models.lda(net, topics, alpha=pyro.sample("alpha", dist.Gamma(2.0, 2.0)))

    fit = pt.fit(model, net, topics=2, method=pt.inference.VEM(max_iter=2))
    with fit.opened() as problem:
        target, rng = Target(problem, fit.estimate.point, dtype=dtype), np.random.default_rng(0)
        z = target.start(rng, 0.1)
        z[target.slices["theta"]][::2] = -100  # a share of about exp(-2500)
        z, step = z.astype(dtype), (0.01 * rng.standard_normal(len(z))).astype(dtype)
        change = target.log_density(z + step)[0] - target.log_density(z - step)[0]
        assert change == pytest.approx(2 * step @ target.log_density(z)[1], abs=0.05)

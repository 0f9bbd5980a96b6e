"""What a fit climbs is what its model's file says, at the settings in `fit.options`."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from scipy import sparse, stats

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference import VB, Langevin

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")

_base, _rng = pt.simulation.planted(documents=60, topics=3, words=40).net, np.random.default_rng(0)
_metadata = {
    "year": _rng.integers(2000, 2010, 60),
    "y": _rng.normal(size=60),
    "venue": _rng.choice(["a", "b"], 60),
    "authors": [f"Ash{'abcdef'[a]}, B.; Elm{'abcdef'[b]}, D." for a, b in _rng.choice(6, (60, 2))],
}
NET = pt.DocumentNetwork.from_counts(
    _base.counts, _base.links, vocabulary=_base.vocabulary, metadata=pd.DataFrame(_metadata)
)
NEEDED = {"slda": {"response": "y"}, "stm": {"prevalence": "year", "content": "venue"}}
SHORT = Langevin(chains=1, draws=4, warmup=10, min_steps=0, max_steps=20)


def stock_shares(run, fit):
    """Each site's log density at the fit's values, by Pyro's own handlers alone."""
    with pyro.get_param_store().scope():
        trace = poutine.trace(poutine.condition(run, fit.estimate.point.latents)).get_trace()
    trace.compute_log_prob()
    return {name: trace.nodes[name]["log_prob_sum"].item() for name in fit.log_joint().index}


def assert_same_density(run, fit):
    assert stock_shares(run, fit) == pytest.approx(fit.log_joint().to_dict(), rel=1e-4, abs=1e-2)


@pytest.mark.parametrize("name", pt.models.BUILT_IN)
@pytest.mark.parametrize("kind", ["mode", "unlinked", "vb", "posterior"])
def test_a_built_in_model_at_the_fits_options_is_the_fitted_density(name, kind):
    model, net = pt.models.BUILT_IN[name], NET.with_links(None) if kind == "unlinked" else NET
    method = VB(max_iter=1, warm_up=1) if kind == "vb" else pt.inference.Auto(max_iter=3)
    fit = pt.fit(model, net, topics=3, method=method, **NEEDED.get(name, {}))
    fit = fit.posterior(SHORT) if kind == "posterior" else fit
    assert_same_density(lambda: model(net, 3, **fit.options), fit)
    assert_same_density(fit.model, fit)


@pytest.mark.parametrize("name", sorted(set(pt.models.BUILT_IN) - {"dynamic"}))
def test_a_built_in_model_takes_the_burstiness_of_its_fit(name):
    model, options = pt.models.BUILT_IN[name], {**NEEDED.get(name, {}), "burstiness": 0.05}
    options.pop("content", None)
    fit = pt.fit(model, NET, topics=3, method=pt.inference.Auto(max_iter=1), **options)
    assert_same_density(lambda: model(NET, 3, **fit.options), fit)
    plain = stock_shares(lambda: model(NET, 3, **fit.options | {"burstiness": 0}), fit)
    assert plain["words"] != pytest.approx(fit.log_joint()["words"], rel=1e-3)


def test_the_model_is_called_with_the_chosen_numbers():
    calls = []

    def model(net, topics, *, alpha=None, link_weight=None, balance=None):
        calls.append({"alpha": alpha, "link_weight": link_weight, "balance": balance})
        pt.models.itopic(net, topics, alpha=alpha, link_weight=link_weight, balance=balance)

    fit = pt.fit(model, NET, topics=3)
    assert fit.options == calls[-1] | {"eta": fit.options["eta"]}
    assert all(isinstance(value, float) and value > 0 for value in fit.options.values())


def test_the_formula_in_itopics_docstring():
    fit = pt.fit(pt.models.itopic, NET, topics=3, dtype=torch.float64)
    theta, beta, given = fit.theta, fit.beta, fit.options
    priors = sum(stats.dirichlet([given["eta"]] * 40).logpdf(row) for row in beta)
    priors += sum(stats.dirichlet([given["alpha"]] * 3).logpdf(row) for row in theta)
    links = NET.links.toarray()
    degrees = (links.sum(0) + links.sum(1)) / 2
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros(60), where=degrees > 0)
    weights = links * degrees[degrees > 0].mean() * np.outer(scale, scale)
    leading = 0.95 * theta**8 / (theta**8).sum(1, keepdims=True) + 0.05 * theta
    volumes = (weights.sum(0) + weights.sum(1)) / 2 @ leading / weights.sum()
    field = (weights * (leading @ leading.T)).sum() - given["balance"] * weights.sum() * (
        volumes @ volumes
    )
    words = (NET.counts.toarray() * np.log(theta @ beta)).sum()
    shares = fit.log_joint()
    assert shares["links"] == pytest.approx(given["link_weight"] * field, rel=1e-4)
    assert shares.sum() == pytest.approx(priors + words + given["link_weight"] * field, rel=1e-5)


def test_the_formula_in_dynamics_docstring():
    options = {"periods": 3, "tie": 7.0, "group_eta": 1.6, "dtype": torch.float64}
    fit = pt.fit(pt.models.dynamic, NET, topics=3, method=pt.inference.Auto(max_iter=5), **options)
    versions, shares = fit.values["words_by_group"].numpy(), fit.log_joint()
    gaps = np.diff(blocks.periods(NET, "year", 3).times)

    def distance(one, other):
        return (1 - np.sqrt(one * other).sum(-1)).sum(-1)

    steps = distance(versions[1:], versions[:-1]) / (gaps / np.median(gaps))
    held = 0.1 * distance(versions, fit.beta) + 0.9 * distance(versions.mean(0), fit.beta)
    prior = sum(stats.dirichlet([1.2] * 40).logpdf(row) for row in versions.reshape(-1, 40))
    assert shares["words_tie"] == pytest.approx(-7 * (held.sum() + 0.9 * steps.sum()))
    assert shares["words_by_group"] == pytest.approx(prior)


@pytest.mark.parametrize("name", pt.models.BUILT_IN)
def test_the_manuals_lines_for_stock_pyro_run_every_built_in_model(name):
    method, options = pt.inference.Auto(max_iter=1), NEEDED.get(name, {})
    fit = pt.fit(pt.models.BUILT_IN[name], NET, topics=3, method=method, **options)
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        svi = SVI(fit.model, AutoDelta(fit.model), pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
        assert svi.step() > svi.step()
        chain = MCMC(NUTS(fit.model, max_tree_depth=1), 1, disable_progbar=True)
        chain.run()
    assert chain.get_samples().keys() == fit.estimate.point.latents.keys()


def bare(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    pyro.deterministic("largest", theta.max(-1).values)
    blocks.link_factor("links", net, theta)
    blocks.words(net, theta, beta)


PICKED = {"potential": pt.potentials.same_topic}


def test_the_options_name_the_potential_that_was_picked(tmp_path):
    fit = pt.fit(pt.models.itopic, NET, topics=3, link_weight=1, method=pt.inference.EM(1))
    fit.save(tmp_path / "fit.npz")
    for each in (fit, pt.load(tmp_path / "fit.npz")):
        assert each.options["potential"] is pt.potentials.dirichlet
    assert "potential" not in pt.fit(pt.models.rtm, NET, topics=3, method=fit.method).options


def test_a_model_without_arguments_shows_its_settings_and_takes_them_back():
    fit = pt.fit(bare, NET, topics=3)
    assert fit.options | PICKED == pt.fit(pt.models.itopic, NET, topics=3).options
    again = pt.fit(bare, NET, topics=3, **fit.options)
    assert np.array_equal(again.theta, fit.theta)
    smooth = pt.fit(bare, NET, topics=3, alpha=30.0)
    assert np.array_equal(smooth.theta, pt.fit(pt.models.itopic, NET, topics=3, alpha=30.0).theta)
    with pytest.raises(pt.InputError, match="bare has no option 'rho'"):
        pt.fit(bare, NET, topics=3, rho=2.0)


def test_a_built_in_model_inside_another_is_the_same_model():
    two = NET.with_links({"cites": NET.links, "back": sparse.csr_array(NET.links.T)})
    for options in ({}, {"link_weight": {"cites": 0.5}}):
        inner = pt.fit(pt.models.itopic, two, topics=3, **options)
        outer = pt.fit(lambda net, topics: pt.models.itopic(net, topics), two, topics=3, **options)
        assert outer.options.items() <= inner.options.items()
        assert inner.options.keys() - outer.options.keys() <= PICKED.keys()
        assert np.array_equal(outer.theta, inner.theta)


def test_values_hold_deterministic_sites():
    fit = pt.fit(bare, NET, topics=3)
    assert np.allclose(fit.values["largest"], fit.theta.max(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_exact_model_runs_under_stock_svi_and_mcmc(dtype):
    vectors = pt.simulation.planted(documents=60, topics=3, words=40).theta
    net = NET.with_embeddings(vectors + 0.05 * np.random.default_rng(1).normal(size=(60, 3)))
    hints = {"seed_words": {0: list(NET.vocabulary[:2])}, "known_topics": {NET.ids[0]: 1}}
    fit = pt.fit(
        pt.models.itopic, net, topics=3, dtype=dtype, alpha=1.5, embedding_weight=3.0, **hints
    )
    assert {"seed_words", "known_topics", "embeddings"} < set(fit.log_joint().index)
    assert_same_density(fit.model, fit)
    start = init_to_value(values=fit.estimate.point.latents)
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        guide = AutoDelta(fit.model, init_loc_fn=start)
        loss = SVI(fit.model, guide, pyro.optim.Adam({}), Trace_ELBO()).step()
        assert loss == pytest.approx(-fit.log_joint().sum(), rel=1e-4)
        assert "embeddings.centres" not in pyro.get_param_store()
        kernel = NUTS(fit.model, init_strategy=start, max_tree_depth=2)
        chain = MCMC(kernel, num_samples=2, warmup_steps=2, disable_progbar=True)
        chain.run()
    assert chain.get_samples()["theta"].shape == (2, 60, 3)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("name", ["itopic", "stm", "rtm", "dynamic"])
def test_a_loaded_fit_has_the_same_posterior(name, tmp_path):
    fit = pt.fit(pt.models.BUILT_IN[name], NET, topics=3, method=pt.inference.Auto(max_iter=5))
    fit.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz")
    assert loaded.options.items() >= fit.options.items()  # it also keeps the model's defaults
    assert np.array_equal(loaded.posterior(SHORT).theta, fit.posterior(SHORT).theta)

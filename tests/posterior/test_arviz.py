"""`to_arviz` and `intervals`. These tests hold on ArviZ 0.23 and on 1.x."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr
from scipy import stats

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference import NUTS, SVI, VB, Langevin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PRIORS = {"alpha": 1.0, "eta": 1.0}


@pytest.fixture(scope="module")
def net():
    planted = pt.simulation.planted(15, 3, 12, length=80, degree=2, purity=0.95, seed=1)
    counts = planted.net.counts.toarray()
    counts[-1] = 0
    y = planted.theta @ [-3.0, 0.0, 3.0]
    y[0] = np.nan
    labels = {"ids": [f"d{i}" for i in range(15)], "vocabulary": list("abcdefghijkl")}
    return pt.DocumentNetwork.from_counts(counts, metadata=pd.DataFrame({"y": y}), **labels)


@pytest.fixture(scope="module")
def fits(net):
    methods = {
        "nuts": NUTS(chains=2, draws=60, warmup=30, max_tree_depth=4),
        "vb": VB(restarts=3),
        "svi": SVI(max_iter=30),
    }
    return {
        name: pt.fit(pt.models.lda, net, topics=3, method=method, init="random", **PRIORS)
        for name, method in methods.items()
    }


@pytest.fixture(scope="module")
def exports(fits):
    return {name: fit.to_arviz(60) for name, fit in fits.items()}


@pytest.mark.parametrize(("method", "chains"), [("nuts", 2), ("vb", 3), ("svi", 1)])
def test_every_group_holds_what_its_labels_say(net, fits, exports, method, chains):
    data, counts = exports[method], net.counts.toarray()
    theta, beta = data.posterior["theta"], data.posterior["beta"]
    assert theta.dims == ("chain", "draw", "document", "topic") and len(theta) == chains
    mean = beta.mean(["chain", "draw"]).to_pandas()
    np.testing.assert_allclose(mean[list("abc")], fits[method].topic_words[list("abc")], atol=0.03)
    chances = theta.values @ beta.values
    expected = (counts * np.log(chances)).sum(-1)
    np.testing.assert_allclose(data.log_likelihood["words"], expected[..., :-1], rtol=1e-5)
    assert list(data.log_likelihood["document"].values) == list(net.ids[:-1])
    np.testing.assert_array_equal(data.observed_data["words"], counts)
    words = data.posterior_predictive["words"]
    assert (words.sum("word") == counts.sum(1)).all()
    assert (words.sum("document") == data.posterior_predictive["word_totals"]).all()
    np.testing.assert_allclose(
        words.mean(["chain", "draw"]), chances.mean((0, 1)) * counts.sum(1)[:, None], atol=2.5
    )
    assert np.isfinite(data.sample_stats["lp"]).all()


@pytest.mark.parametrize("method", ["nuts", "vb"])
def test_arviz_finds_the_aligned_chains_in_agreement(exports, method):
    data = exports[method]
    assert az.rhat(data)["beta"].max() < 1.3  # far more when topics are mixed up
    assert az.ess(data)["prevalence"].min() > 10
    assert len(az.summary(data, var_names=["prevalence"])) == 3
    az.plot_trace(data, var_names=["prevalence"])
    assert plt.get_fignums()
    plt.close("all")


def test_the_restarts_needed_aligning(fits):
    restarts = torch.stack([each["beta"] for each in fits["vb"].estimate.restarts])
    assert len({tuple(pt.metrics.align_topics(x, fits["vb"].beta)) for x in restarts}) > 1


def test_loo_ranks_three_topics_above_one(net, exports):
    one = pt.fit(pt.models.lda, net, topics=1, method="vb", **PRIORS).to_arviz(120)
    assert az.compare({"one": one, "three": exports["nuts"]}).index[0] == "three"
    assert np.isfinite(az.loo(exports["svi"], pointwise=True).pareto_k).any()


def test_sampler_statistics_are_those_of_hamiltonian_dynamics(exports):
    sampler = exports["nuts"].sample_stats
    assert 0.4 < sampler["acceptance_rate"].mean() <= 1
    assert (sampler["n_steps"] < 2 ** sampler["tree_depth"]).all()
    # The kinetic energy averages half the number of coordinates.
    assert (sampler["energy"] + sampler["lp"]).mean() == pytest.approx(3 * (15 + 12) / 2, rel=0.1)


def test_intervals_agree_with_arviz_and_with_the_beta_distribution(fits, exports):
    table, data = fits["nuts"].intervals("beta", 0.8), exports["nuts"]
    assert table.index.names == ["topic", "word"]
    np.testing.assert_allclose(table["r_hat"], az.rhat(data)["beta"].values.ravel(), atol=5e-3)
    upper = data.posterior["beta"].sel(topic=1, word="c").quantile(0.9).item()
    assert table.loc[(1, "c"), "upper"] == pytest.approx(upper)

    table, shape = fits["vb"].intervals(using="guide"), fits["vb"].estimate.arrays["theta"].numpy()
    exact = stats.beta(shape.ravel(), (shape.sum(1, keepdims=True) - shape).ravel())
    np.testing.assert_allclose(exact.cdf(table["lower"]), 0.05, atol=0.03)
    np.testing.assert_allclose(exact.cdf(table["upper"]), 0.95, atol=0.03)
    assert "r_hat" not in table


def test_a_response_is_exported_and_its_weights_follow_their_topics(net):
    method = VB(restarts=3, max_iter=25)
    fit = pt.fit(pt.models.slda, net, topics=3, response="y", method=method, init="random")
    data = fit.to_arviz(10, prior_draws=2)
    by_chain = data.posterior["coefficients"].mean("draw").transpose("chain", "topic").values
    assert (by_chain.argsort() == fit.values["coefficients"].numpy().argsort()).all()
    np.testing.assert_allclose(data.observed_data["response"], net.metadata["y"], rtol=1e-6)
    assert data.posterior_predictive["response"].dims == ("chain", "draw", "document")
    terms = data.log_likelihood  # neither the empty document nor the missing response is in them
    assert terms["words"].shape == terms["response"].shape == (3, 10, 14)
    assert np.isfinite(terms["words"]).all() and (terms["response"] != 0).all()


def test_tables_that_a_model_computes_are_exported(net):
    def logistic(net, topics):
        logits = pyro.sample("logits", dist.Normal(0.0, 2.0).expand([len(net), topics]).to_event())
        pyro.deterministic("largest", logits.max())
        blocks.words(net, logits.softmax(-1), blocks.topic_words(net, topics, 1.0))

    fit = pt.fit(logistic, net, topics=3, method=NUTS(2, 5, 5, max_tree_depth=2))
    posterior = fit.to_arviz().posterior
    assert posterior["logits"].dims == posterior["theta"].dims
    theta = torch.tensor(posterior["logits"].values).softmax(-1)
    np.testing.assert_allclose(fit.theta, theta.mean((0, 1)), atol=1e-6)
    assert fit.intervals("largest")["mean"].item() == pytest.approx(posterior["largest"].mean())


def test_an_export_stays_within_its_memory_bound(fits):
    data = fits["nuts"].to_arviz(max_megabytes=0.03)
    groups = data.posterior, data.log_likelihood, data.posterior_predictive, data.observed_data
    assert (
        sum(
            group.nbytes
            for group in (*groups, data.sample_stats, data.prior, data.prior_predictive)
        )
        <= 30_000
    )
    assert 10 <= data.posterior.sizes["draw"] < 60
    assert set(data.posterior_predictive.data_vars) == {"word_totals", "distinct_words"}
    with pytest.raises(pt.InputError, match="max_megabytes"):
        fits["nuts"].to_arviz(max_megabytes=0.001)
    assert list(fits["vb"].to_arviz(2, sites="beta").posterior.data_vars) == ["beta"]


def test_the_prior_follows_the_field_and_the_export_can_be_written(tmp_path, monkeypatch):
    net = pt.simulation.planted(60, 2, 10, length=20, degree=4).net
    fit = pt.fit(pt.models.itopic, net, topics=2, link_weight=2)
    fit.posterior(Langevin(1, 10, 12, 0))
    data, links = fit.to_arviz(), net.links.tocoo()
    theta = data.prior["theta"].values[0, ..., 0]
    assert abs(theta[:, links.row] - theta[:, links.col]).mean() < 0.25  # a third if independent
    words = data.prior_predictive["words"].values[0]
    chances = data.prior["theta"].values[0] @ data.prior["beta"].values[0]
    assert np.corrcoef(words.ravel(), chances.ravel())[0, 1] > 0.9
    assert list(data.log_likelihood.data_vars) == ["words"]  # a field observes nothing

    data.to_netcdf(str(tmp_path / "fit.nc"))
    again = az.from_netcdf(str(tmp_path / "fit.nc"))
    assert again.prior["theta"].equals(data.prior["theta"])

    monkeypatch.delattr(az, "from_datatree", raising=False)  # as from ArviZ 1.0
    fit.to_arviz(prior_draws=0).to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as tree:
        assert "prior" not in tree
        np.testing.assert_array_equal(tree["posterior/theta"], data.posterior["theta"])


@pytest.mark.parametrize("directed", [False, True])
def test_each_observed_link_has_a_log_likelihood(directed):
    net = pt.simulation.planted(20, 2, 10, degree=2, directed=directed).net
    fit = pt.fit(pt.models.rtm, net, topics=2, method=VB(max_iter=3, warm_up=3))
    data = fit.to_arviz(3, prior_draws=2)
    links = data.log_likelihood["links"]
    assert links.dims == ("chain", "draw", "link")
    assert links.sizes["link"] == net.links.nnz / (1 if directed else 2)
    draw = {n: torch.tensor(data.posterior[n].values[0, 1]) for n in fit.estimate.point.latents}
    with fit.opened() as problem:
        own = problem.shares(fit.estimate.point._replace(latents=draw))["links"]
    assert links[0, 1].sum() == pytest.approx(own, rel=1e-5) and links.max() < 0

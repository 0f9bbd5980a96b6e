"""Intervals for fits that hold no draws."""

import warnings
from dataclasses import astuple, replace
from itertools import cycle

import numpy as np
import pyro
import pyro.distributions as dist
import pytest

import ppl_topics as pt
from ppl_topics.inference import Langevin, Stop
from ppl_topics.inference.sampling import langevin_chains
from ppl_topics.results.modes import stacking_weights

BRIEF = Langevin(chains=2, draws=8, warmup=12, max_steps=0)


@pytest.fixture(scope="module")
def truth():
    shape = pt.DocumentNetwork.from_counts(np.eye(200, dtype=int)[:150] * 40)
    return pt.simulation.from_prior(pt.models.lda, shape, topics=2)


@pytest.mark.filterwarnings("error")
def test_a_point_fit_gets_calibrated_intervals_from_one_run_of_the_sampler(truth, monkeypatch):
    monkeypatch.setattr(Langevin.__init__, "__defaults__", astuple(Langevin(2, 100, 100)))
    fit = pt.fit(pt.models.lda, truth.net, topics=2)
    theta = truth.theta[:, pt.metrics.align_topics(truth.beta, fit.beta)].ravel()
    table, sampled = fit.intervals(), fit.posterior()
    assert 0.85 < ((table["lower"] < theta) & (theta < table["upper"])).mean() < 0.95
    beta, table = truth.beta[pt.metrics.align_topics(truth.beta, fit.beta)], fit.intervals("beta")
    assert ((table["lower"] <= beta.ravel()) & (beta.ravel() <= table["upper"])).mean() > 0.85
    assert sampled.converged and sampled is fit.posterior() is sampled.posterior()
    assert sampled.intervals("prevalence")["r_hat"].max() < 1.05
    assert fit.modes().stacked is sampled and fit.modes().words.empty
    with pytest.warns(pt.ConvergenceWarning, match="only 6 of 100 draws"):
        fit.intervals(draws=6)
    assert fit.options["eta"] > 1 and sampled.options == {"alpha": 1.0, "eta": 0.07}


def test_priors_that_were_given_are_kept_also_after_saving(truth, tmp_path):
    pt.fit(pt.models.lda, truth.net, topics=2, alpha=1.5).save(tmp_path / "fit.npz")
    assert pt.load(tmp_path / "fit.npz").posterior(BRIEF).options == {"alpha": 1.5, "eta": 0.07}


def test_a_chosen_link_weight_falls_to_the_measured_strength(tmp_path):
    net = pt.simulation.planted(300, 4, length=60, purity=0.5, homophily=0.7).net
    fit = pt.fit(pt.models.itopic, net, topics=4)
    fit.save(tmp_path / "fit.npz")
    strong, weak = (x.options["link_weight"] for x in (fit, fit.posterior(BRIEF)))
    nats = np.log1p(4 * 0.7 / 0.3)  # of a link within a community over one across
    links = net.link_sets["links"]
    strength = fit.link_strength(pt.potentials.same_topic)["estimate"].item()
    assert weak * links.normalised().sum() / links.count == pytest.approx(strength, rel=0.01)
    assert strength == pytest.approx(nats, rel=0.35)
    assert weak < strong / 2
    assert f"link_weight={weak}" in repr(fit.posterior())
    assert "burstiness" not in fit.posterior().options  # these words repeat only by chance
    for other in (pt.load(tmp_path / "fit.npz"), fit.posterior()):
        assert other.posterior(replace(BRIEF, draws=4)).options["link_weight"] == weak
    with pytest.warns(pt.ConvergenceWarning):
        direct = pt.fit(pt.models.itopic, net, topics=4, method=BRIEF)
    assert direct.options["link_weight"] == pytest.approx(weak, rel=0.1)

    given = pt.fit(pt.models.itopic, net, topics=4, link_weight=strong, balance=1)
    assert given.posterior(BRIEF).options["link_weight"] == strong


def test_neither_units_nor_a_second_copy_change_what_the_links_count_for():
    net = pt.simulation.planted(200, 4, purity=0.5, homophily=0.7).net

    def pull(links, **options):
        fit = pt.fit(pt.models.itopic, net.with_links(links), topics=4, **options)
        return sum(x.weight for x in fit.posterior(BRIEF).problem.settings.links.values())

    expected = pytest.approx(pull(net.links), rel=0.1)
    assert 10 * pull(10 * net.links) == expected
    assert pull({"one": net.links, "copy": net.links}) == expected
    assert 5 * pull(net.links, potential=5 * pt.potentials.same_topic) == expected


def test_a_posterior_measures_burstiness_and_so_keeps_its_coverage(truth, tmp_path):
    truth = pt.simulation.from_prior(pt.models.lda, truth.net, topics=2, burstiness=0.05)
    found, sampler = {}, Langevin(1, 100, 200, 0)
    for given in None, 0:
        fit = pt.fit(pt.models.lda, truth.net, topics=2, burstiness=given).posterior(sampler)
        theta = truth.theta[:, pt.metrics.align_topics(truth.beta, fit.beta)]
        lower, upper = np.quantile(
            fit.estimate.draws["theta"][0], [0.05, 0.95], 0, method="weibull"
        )
        found[given] = fit, np.mean((lower < theta) & (theta < upper))
    fit, covered = found[None]
    assert fit.options["burstiness"] == pytest.approx(0.05, rel=0.25)
    assert found[0][1] < 0.75 and 0.8 < covered < 0.95
    fit.save(tmp_path / "fit.npz")
    again = pt.load(tmp_path / "fit.npz")
    assert again.options == fit.options and again.log_joint().equals(fit.log_joint())
    assert np.abs(again.transform(truth.net.counts[:20]) - fit.theta[:20]).mean(axis=None) < 0.05


def test_warnings_point_at_the_line_that_asked(truth):
    fit = pt.fit(pt.models.lda, truth.net, topics=2)
    unlike = replace(fit, theta=fit.theta[::-1])  # topics that no posterior will keep
    with pytest.warns(pt.ConvergenceWarning) as caught:
        unlike.posterior(BRIEF)
        unlike.intervals()
        unlike.to_arviz(2, prior_draws=0)
    assert [x.filename for x in caught if x.category is pt.ConvergenceWarning] == [__file__] * 3


def test_what_has_not_mixed_is_left_empty(truth):
    fit = pt.fit(pt.models.lda, truth.net, topics=2)
    fit.posterior(Langevin(2, 8, 100, 0))
    with pytest.warns(pt.ConvergenceWarning, match="of 300 intervals are left empty"):
        table = fit.intervals()
    assert table["lower"].isna().equals(table["r_hat"] >= 1.1) and table["lower"].notna().any()
    with pytest.warns(pt.ConvergenceWarning, match="sampler has not converged"):
        fit.to_arviz(2, prior_draws=0)


def test_a_site_that_lags_behind_the_tables_is_judged_by_itself():
    def model(net, topics):
        pt.models.lda(net, topics)
        one = pyro.sample("one", dist.Normal(0.0, 100.0))
        pyro.sample("other", dist.Normal(one, 0.01))

    net = pt.simulation.planted(10, 2, 10).net
    fit = pt.fit(model, net, topics=1, method=Langevin(1, 100, 40))
    assert fit.converged and fit.intervals("beta")["lower"].notna().all()
    with pytest.warns(pt.ConvergenceWarning, match="100% of 'one'"):
        assert fit.intervals("one")["lower"].isna().all()


def two_wells(net, topics):
    """The words favour topic 0, and a chain on the wrong side is held away from it."""
    beta = pt.blocks.topic_words(net, topics, 1e5 * np.array([[0.6, 0.4], [0.4, 0.6]]) + 1)
    theta, side = pt.blocks.doc_topics(net, topics), pyro.sample("side", dist.Normal(1.0, 9.0))
    pyro.factor("wells", 12 * side * theta[:20, 0].sum() - 600 * (side**2 - 1) ** 2)
    pt.blocks.words(net, theta, beta, burstiness=0)


@pytest.mark.filterwarnings("ignore:The fit has not")
def test_modes_are_spanned_told_apart_and_stacked(monkeypatch, tmp_path):
    def on_either_side(target, *arguments):
        state = started(target, *arguments)
        state.position[target.slices["side"]] = next(sides)
        return state

    started, sides = langevin_chains.started, cycle([1, -1, -1])
    net = pt.DocumentNetwork.from_counts(np.tile([18, 2], (40, 1)))
    with monkeypatch.context() as patch:
        patch.setattr("ppl_topics.inference.sampling.langevin.started", on_either_side)
        fit = pt.fit(two_wells, net, topics=2, method=Langevin(3, 60, 60, 1000))
    assert fit.estimate.stop is Stop.SEVERAL_MODES
    with pytest.warns(pt.ConvergenceWarning, match="different modes.* widened"):
        row = fit.intervals("prevalence", level=0.2).loc[0]
    means = fit.estimate.draws["theta"][..., 0].mean((1, 2))
    assert row["lower"] < means.min() < means.max() - 0.1 < row["upper"] - 0.1
    assert row["r_hat_within"] < 1.1 and row["r_hat"] > 1.3

    modes = fit.modes()
    assert modes.table["chains"].tolist() == [[0], [1, 2]]
    assert modes.table["weight"][0] > 0.7 and modes.table["behind"][1] > modes.table["behind_se"][1]
    assert set(modes.documents.index[:20]) == set(net.ids[:20])
    assert modes.words.index[0] == net.vocabulary[0]
    modes.stacked.save(tmp_path / "fit.npz")
    stacked = pt.load(tmp_path / "fit.npz", two_wells)
    data = stacked.to_arviz(prior_draws=0)
    assert ((data.posterior["side"] < 0) == data.sample_stats["mode"]).all()
    assert data.sample_stats["mode"].mean() == pytest.approx(modes.table["weight"][1], abs=0.02)
    with warnings.catch_warnings(action="error"):
        assert stacked.intervals("prevalence")["lower"].notna().all()


def test_stacking_finds_the_share_of_documents_that_each_mode_explains():
    kinds = np.arange(1000) % 10 < 3
    scores = np.where([kinds, ~kinds, kinds & ~kinds], -700.0, -720.0)
    np.testing.assert_allclose(stacking_weights(scores), [0.3, 0.7, 0], atol=0.002)


@pytest.mark.filterwarnings("ignore:The (fit|sampler) has not")
def test_rows_carry_the_names_of_the_posteriors_own_topics(truth):
    lost = pt.fit(pt.models.lda, truth.net, topics=2, init="random", method=pt.inference.EM(0))
    with pytest.warns(pt.ConvergenceWarning, match="no longer about the same documents"):
        lost.posterior(Langevin(1, 5, 150, 0))
    kept = pt.fit(pt.models.lda, truth.net, topics=2)
    kept.posterior(BRIEF)
    for fit in lost, kept:
        fit.topic_names = ["One", "Other"]
        names = fit.intervals()["name"].iloc[:2].tolist()
        assert (
            names
            == list(fit.posterior().topic_names)
            == list(fit.posterior().tables()["topics"]["name"])
        )
        assert (names == ["One", "Other"]) == (fit is kept)


def test_bad_arguments_are_refused_before_any_sampling(truth, monkeypatch):
    monkeypatch.delattr(Langevin, "around")
    fit = pt.fit(pt.models.lda, truth.net, topics=2)
    for bad, message in [
        ({"site": "gamma"}, "theta, beta, prevalence"),
        ({"site": ["theta"]}, "one name"),
        ({"level": 90}, "level"),
        ({"draws": 0}, "draws"),
        ({"using": "guide"}, "vb"),
        ({"using": "nuts"}, "sampler"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            fit.intervals(**bad)
    with pytest.raises(pt.InputError, match="no site 'gamma'"):
        fit.to_arviz(sites="gamma")
    with pytest.raises(pt.InputError, match="langevin"):
        fit.posterior("vb")

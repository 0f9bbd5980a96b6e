"""Intervals for fits that hold no draws."""

import warnings
from dataclasses import astuple, replace
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pyro
import pyro.distributions as dist
import pytest

import ppl_topics as pt
from ppl_topics.inference import Langevin, Stop
from ppl_topics.inference.sampling import langevin_chains
from ppl_topics.results import posterior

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
    assert fit.intervals("prevalence")["r_hat"].max() < 1.05
    with pytest.warns(pt.ConvergenceWarning, match="only 6 of 100 draws"):
        fit.intervals(draws=6)
    assert fit.options["eta"] > 1 and sampled.options == {"alpha": 1.0, "eta": 0.07}


def test_priors_that_were_given_are_kept_also_after_saving(truth, tmp_path):
    pt.fit(pt.models.lda, truth.net, topics=2, alpha=1.5).save(tmp_path / "fit.npz")
    assert pt.load(tmp_path / "fit.npz").posterior(BRIEF).options == {"alpha": 1.5, "eta": 0.07}


def test_a_chosen_link_weight_falls_to_its_evidence(tmp_path):
    net = pt.simulation.planted(200, 4, length=60, purity=0.5).net
    fit = pt.fit(pt.models.itopic, net, topics=4)
    fit.save(tmp_path / "fit.npz")
    strong, weak = (x.options["link_weight"] for x in (fit, fit.posterior(BRIEF)))
    assert 0 < weak < strong / 2
    again = pt.fit(pt.models.itopic, net, topics=4, init=fit)
    for other in (pt.load(tmp_path / "fit.npz"), again, fit.posterior()):
        assert other.posterior(BRIEF).options["link_weight"] == weak
    with pytest.warns(pt.ConvergenceWarning):
        assert pt.fit(pt.models.itopic, net, topics=4, method=BRIEF).options["link_weight"] == weak

    given = pt.fit(pt.models.itopic, net, topics=4, link_weight=strong, balance=1)
    assert given.posterior(BRIEF).options["link_weight"] == strong


@pytest.fixture(scope="module")
def too_many_topics():
    return pt.fit(pt.models.itopic, pt.simulation.planted(200, 4).net, topics=10)


def test_topics_that_move_under_either_weight_do_not_keep_the_fits(too_many_topics):
    fit = replace(too_many_topics)
    with pytest.warns(pt.ConvergenceWarning, match="no longer about the same documents") as caught:
        sampled = fit.posterior(replace(BRIEF, warmup=100))
    assert len(posterior.moved_topics(fit, sampled)) > 3
    assert sampled.options["link_weight"] < fit.options["link_weight"] / 2
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("moved", "is_kept"),
    [([2], False), ([3, 2], False), ([6, 4], False), ([3, 1], True), ([6, 3], True)],
)
def test_the_fits_weight_is_kept_if_clearly_fewer_topics_move_under_it(
    too_many_topics, moved, is_kept, monkeypatch, recwarn
):
    fit, weights, counts = replace(too_many_topics), [], iter([*moved, 0])

    def scripted(_, sampled):
        weights.append(sampled.options["link_weight"])
        return list(range(next(counts)))

    monkeypatch.setattr(posterior, "moved_topics", scripted)
    fit.posterior(BRIEF)
    weak, strong = weights[0], fit.options["link_weight"]
    assert weak < strong and weights == [*(weak, strong)[: len(moved)], strong if is_kept else weak]
    said = f"{moved[0]} of 10 topics move to other documents, against {moved[-1]} under the fit's"
    assert [each.filename for each in recwarn if said in str(each.message)] == [__file__] * is_kept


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


@pytest.mark.filterwarnings("ignore:The fit has not")
def test_intervals_and_effects_span_chains_that_settle_in_different_modes(monkeypatch):
    def model(net, topics):
        beta = pt.blocks.topic_words(net, topics, 1e5 * np.array([[0.6, 0.4], [0.4, 0.6]]))
        theta, side = pt.blocks.doc_topics(net, topics), pyro.sample("side", dist.Normal(1.0, 9.0))
        pyro.factor("wells", side * theta[:, 0].sum() - 100 * (side**2 - 1) ** 2)
        pt.blocks.words(net, theta, beta)

    def on_either_side(target, *arguments):
        state = started(target, *arguments)
        state.position[target.slices["side"]] = next(sides)
        return state

    started, sides = langevin_chains.started, cycle([1, 1, -1])
    monkeypatch.setattr("ppl_topics.inference.sampling.langevin.started", on_either_side)
    net = pt.DocumentNetwork.from_counts(np.ones((40, 2), int), metadata={"x": np.arange(40)})
    fit = pt.fit(model, net, topics=2, method=Langevin(3, 60, 60, 1000))
    assert fit.estimate.stop is Stop.SEVERAL_MODES
    with pytest.warns(pt.ConvergenceWarning, match="different modes.* widened"):
        row = fit.intervals("prevalence", level=0.2).loc[0]
    modes = fit.estimate.draws["theta"][..., 0].mean((1, 2))
    assert row["lower"] < modes.min() < modes.max() - 0.1 < row["upper"] - 0.1
    assert row["r_hat_within"] < 1.1 and row["r_hat"] > 1.3
    with warnings.catch_warnings(action="error"):
        assert fit.effects("x")["lower"].notna().all()


@pytest.mark.filterwarnings("ignore:The fit has not")
def test_a_topic_that_the_posterior_does_not_keep_is_named(truth):
    fit = pt.fit(pt.models.lda, truth.net, topics=2, init="random", method=pt.inference.EM(0))
    with pytest.warns(pt.ConvergenceWarning, match="no longer about the same documents"):
        fit.posterior(Langevin(1, 5, 150, 0))
    fit.topic_names = ["Stale", "Old"]
    labels = fit.plot_effects("1").axes[0].get_yticklabels()
    names = list(fit.posterior().topic_names)
    assert [x.get_text()[3:] for x in labels] == names and not {"Stale", "Old"} & set(names)
    plt.close("all")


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

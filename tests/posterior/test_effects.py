"""Effects of covariates, against planted truth and against the textbook's formulas."""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import Langevin
from ppl_topics.kernels.communities import communities
from ppl_topics.report.trends import Refits, Regression
from ppl_topics.results import refits
from ppl_topics.results.describing import refits_of

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")

TEAMS, SIZE, NULLS = 50, 12, 40


@pytest.fixture(scope="module")
def planted():
    """Short documents in linked teams. Teams differ in topic, and in columns that do nothing."""
    rng = np.random.default_rng(0)
    team = np.repeat(np.arange(TEAMS), SIZE)
    year, venue = rng.integers(2000, 2021, len(team)), rng.choice(list("ABC"), len(team))
    logits = rng.normal(0, 0.8, (TEAMS, 3))[team] + rng.normal(0, 0.6, (len(team), 3))
    logits[:, 0] += 1.2 * (venue == "B")
    logits[:, 1] += np.cos((year - 2010) / 3.2)
    theta, beta = special.softmax(logits, 1), rng.dirichlet(np.full(150, 0.1), 3)
    nulls = {f"null{n}": rng.normal(size=TEAMS)[team] for n in range(NULLS)}
    gaps = np.where(np.arange(len(team)) < 7, np.nan, year)
    metadata = pd.DataFrame({"year": year, "venue": venue, "team": team, "gaps": gaps, **nulls})
    dates, lone = pd.to_datetime(year.astype(str)), np.where(np.arange(len(team)), venue, "Z")
    metadata = metadata.assign(date=dates, in_b=venue == "B", topic=venue, lone=lone)
    links = sparse.kron(np.eye(TEAMS), np.eye(SIZE, k=1) + np.eye(SIZE, k=2), "csr")
    counts = rng.multinomial(30, theta @ beta)
    net = pt.DocumentNetwork.from_counts(counts, links + links.T, metadata=metadata)
    fit = pt.fit(pt.models.lda, net, topics=3)
    order = pt.metrics.align_topics(beta, fit.beta)
    return fit, pd.DataFrame(theta[:, order]), metadata, beta[order]


def test_a_planted_effect_is_not_shrunk(planted):
    fit, theta, metadata, beta = planted
    table = fit.effects("venue")
    assert list(table) == ["topic", "term", "estimate", "lower", "upper", "name"]
    assert list(table["term"][:3]) == ["Intercept", "venue[T.B]", "venue[T.C]"]

    def difference(shares):
        means = pd.DataFrame(shares).groupby(metadata["venue"]).mean()
        return (means.loc["B"] - means.loc["A"]).to_numpy()

    true, found = difference(theta), table.query("term == 'venue[T.B]'")
    topic = true.argmax()
    # So few words move the effect by some percent, even for one who knows the topics.
    scaled, frequencies = (x / beta.mean(0) ** 0.5 for x in (beta, fit.net.counts.toarray() / 30))
    best = difference(np.linalg.lstsq(scaled.T, frequencies.T)[0].T)
    assert found["estimate"].iloc[topic] == pytest.approx(best[topic], rel=0.05)
    assert ((found["lower"] < true) & (true < found["upper"])).all()
    assert found["estimate"].sum() == pytest.approx(0, abs=1e-5)


def test_a_column_that_only_follows_the_links_is_seldom_flagged(planted):
    def flagged(cluster):
        formulas = (" + ".join(f"null{n}" for n in range(at, NULLS, 10)) for at in range(10))
        table = pd.concat(planted[0].effects(formula, cluster=cluster) for formula in formulas)
        return (table.query("term != 'Intercept'").eval("lower * upper") > 0).mean()

    assert 0.03 < flagged("links") <= 0.15 < 0.35 < flagged(None)


def test_contrasts_and_curves_follow_from_the_terms(planted):
    fit, theta, metadata, _ = planted
    terms = fit.effects("venue + year", cluster="team").query("term == 'venue[T.B]'")
    contrast = fit.effects("venue + year", contrast=("venue", "B", "A"), cluster="team")
    np.testing.assert_allclose(contrast.iloc[:, 2:5], terms.iloc[:, 2:5], atol=1e-9)
    assert contrast["term"][0] == "venue[B] - venue[A]"

    curve = fit.effects("s(year) + venue", over="year")
    assert list(curve) == ["topic", "year", "estimate", "lower", "upper", "name"]
    true = theta.groupby(metadata["year"]).mean()
    topic = (true.max() - true.min()).idxmax()
    found = curve[curve["topic"] == topic].set_index("year")["estimate"]
    assert abs(found.idxmax() - 2010) <= 1 and (found - true[topic]).abs().mean() < 0.05

    figure = fit.plot_effects("s(year) + venue", over="year")
    np.testing.assert_allclose(figure.axes[topic].lines[0].get_ydata(), found)
    titles = [ax.get_title() for ax in fit.plot_effects("venue + year").axes]
    assert titles == ["venue[T.B]", "venue[T.C]", "year"]
    plt.close("all")


def test_a_category_with_one_document_is_as_uncertain_as_one_document(planted):
    fit, theta, _, _ = planted
    table = fit.effects("lone", contrast=("lone", "Z", "A"))
    assert ((table["upper"] - table["estimate"]) / theta.std()).between(1.4, 2.5).all()


def test_dates_truth_values_and_a_column_called_topic(planted):
    fit = planted[0]
    for one, other in [
        (("date", "2010-01-01", pd.Timestamp("2005")), ("year", 2010, "2005")),
        (("in_b", "True", "false"), ("in_b", True, 0)),
    ]:
        tables = (fit.effects(each[0], contrast=each).iloc[:, 2:5] for each in (one, other))
        np.testing.assert_allclose(*tables)
    assert list(fit.effects("topic", over="topic"))[:2] == ["topic", "topic_value"]


def test_the_command_keeps_names_and_needs_no_refits_again(planted, tmp_path, monkeypatch):
    fit, saved, out = planted[0], str(tmp_path / "fit.npz"), tmp_path / "effects.csv"
    fit.topic_names = {1: "Mine"}
    expected = fit.effects("0 + year")
    fit.save(saved)
    monkeypatch.delattr(Langevin, "around")
    monkeypatch.delattr(refits, "run")
    assert main(["effects", saved, "0 + year", "--out", str(out)]) == 0
    assert pd.read_csv(out)["name"][1] == "Mine"
    np.testing.assert_allclose(pd.read_csv(out)["upper"], expected["upper"], rtol=1e-3)
    for wrong in (["colour"], ["year", "--level", "90"], ["year", "--out", str(tmp_path)]):
        assert main(["effects", saved, *wrong]) == 1


def test_a_fit_tells_one_story(planted):
    fit = planted[0]
    table, shares = fit.tables(level=0.9)["topics"], fit.intervals("prevalence")
    slopes = fit.effects("date").query("term == 'date'")
    np.testing.assert_allclose(table.filter(like="change"), slopes.iloc[:, 2:5], atol=1e-9)
    np.testing.assert_allclose(shares["mean"], table["share"])
    np.testing.assert_allclose(
        shares[["mean", "lower", "upper"]], fit.effects("1", cluster=None).iloc[:, 2:5]
    )
    assert [*table["name"]] == [*shares["name"]] == [*slopes["name"]]
    assert table["trend"].str.startswith("rose, then fell").any()
    excludes_zero = table.eval("change_lower * change_upper > 0")
    assert table["trend"].str.contains("rising|falling").equals(excludes_zero)
    again = pt.fit(pt.models.lda, fit.net, topics=3, **fit.options)
    assert again.effects("venue").iloc[:, :5].equals(fit.effects("venue").iloc[:, :5])


def test_a_posterior_answers_from_its_own_draws(planted):
    fit = planted[0]
    sampled = fit.posterior(Langevin(chains=1, draws=20, warmup=100, max_steps=0))
    own, other = (x.effects("venue").query("term == 'venue[T.B]'") for x in (sampled, fit))
    np.testing.assert_allclose(own.iloc[:, 2:5], other.iloc[:, 2:5], atol=0.03)
    assert len(refits_of(sampled).shifts) == 20


@pytest.mark.parametrize(("sparsity", "concentration"), [(0.1, 4), (3, 1)])
def test_the_scale_of_the_shares_is_found_from_either_edge(sparsity, concentration):
    rng = np.random.default_rng(0)
    theta = rng.dirichlet(np.full(4, concentration / 4), 1500)
    beta = rng.dirichlet(np.full(200, sparsity), 4)
    counts, mean = sparse.csr_array(rng.multinomial(150, theta @ beta)), beta.mean(0)
    found = refits.stretch(counts, 0.25 + (theta - 0.25) / 0.8, mean + 0.8 * (beta - mean))
    assert found == pytest.approx(0.8, abs=0.04)


def test_effects_on_overlapping_logistic_normal_topics_have_their_size(monkeypatch):
    """The fit's own shares give five sixths of it, and a stretch to a beta's edge 8% too much."""
    monkeypatch.setattr(refits, "SPLITS", 1)
    sizes = []
    for rng in np.random.default_rng(0).spawn(4):
        x, beta = rng.normal(size=1500), rng.dirichlet(np.full(500, 0.5), 5)
        theta = special.softmax(np.outer(x, np.linspace(-1, 1, 5)) + rng.normal(size=(1500, 5)), 1)
        net = pt.DocumentNetwork.from_counts(rng.multinomial(80, theta @ beta), metadata={"x": x})
        fit, true = pt.fit(pt.models.stm, net, topics=5, prevalence="x"), np.polyfit(x, theta, 1)[0]
        found = fit.effects("x").query("term == 'x'").iloc[pt.metrics.align_topics(fit.beta, beta)]
        sizes.append(found["estimate"] @ true / (true @ true))
    assert np.mean(sizes) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("correlation", "recurs"), [(0.9, True), (0.55, False)])
def test_a_half_that_misses_a_recurring_topic_doubts_its_size_only(correlation, recurs):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 400)
    places = [half for _ in range(6) for half in np.split(rng.permutation(400), 2)]
    missed = np.isin(np.arange(12), [0, 3, 4, 7, 8])  # in five of the six splits
    # Where it is missed, its match is a larger topic that rises steeply.
    changes = [
        (rng.normal(0, 0.05, 200) + is_missed * (0.1 + 0.3 * x[at]))[:, None]
        for at, is_missed in zip(places, missed, strict=True)
    ]
    shifts = refits.shifts_of_halves(changes, places, np.where(missed, 0.2, correlation)[:, None])
    slope, size = (np.median(np.abs(w @ shifts)) for w in (x / (x @ x), np.full(400, 1 / 400)))
    assert size == pytest.approx(0.05, abs=0.01)
    assert 0 < slope < 0.02 if recurs else slope > 0.1


def test_missing_values_are_left_out_aloud_and_nonsense_is_refused(planted):
    fit = planted[0]
    with pytest.warns(pt.DataWarning, match="7 of the documents, with no 'gaps'"):
        assert fit.effects("gaps")["estimate"].notna().all()
    with pytest.warns(pt.DataWarning, match="7 of the documents, with no 'gaps'"):
        assert fit.effects("venue", cluster="gaps")["lower"].notna().all()
    for formula, options, message in [
        ("C(year)", {"contrast": ("year", 2000, 2000.5)}, "never 2000.5"),
        ("colour", {}, "colour"),
        ("in b", {}, "underscores"),
        ("year + I(2 * year)", {}, "follows from the terms before it"),
        ("venue", {"contrast": ("venue", "A", "Z")}, "never 'Z'"),
        ("year", {"contrast": ("year", 2000, 2050)}, "2000 to 2020"),
        ("venue", {"over": "year"}, "not a column of the formula"),
        ("venue", {"cluster": "colour"}, "colour"),
        ("venue", {"level": 95}, "level"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            fit.effects(formula, **options)


@pytest.mark.parametrize("column", ["one cluster", "two clusters", "by cluster", "by document"])
def test_intervals_hold_their_level_when_clusters_differ(column):
    rng, rows, none = np.random.default_rng(0), np.arange(400), np.zeros(0, int)
    clusters = rows // 20
    x = {
        "one cluster": clusters == 0,
        "two clusters": clusters < 2,
        "by cluster": rng.normal(size=20)[clusters],
        "by document": rng.normal(size=400),
    }[column]
    outcomes = rng.normal(size=(20, 1500))[clusters] + rng.normal(size=(400, 1500))
    regression = Regression(np.c_[np.ones(400), x], pd.Index(["1", "x"]), np.eye(2)[1:])
    found = regression.estimate(Refits(outcomes, none, none, none), rows, clusters, 0.9)
    np.testing.assert_allclose(found.value[0], np.polyfit(x * 1.0, outcomes, 1)[0], atol=1e-9)
    assert 0.87 < np.mean(np.abs(found.value) < found.reach) < 0.95


def test_communities_are_as_modular_as_networkxs():
    graph = nx.planted_partition_graph(8, 25, 0.2, 0.02, seed=0)
    graph.add_nodes_from([200, 201])
    found = communities(nx.to_scipy_sparse_array(graph))
    parts = [np.flatnonzero(found == each) for each in range(found.max() + 1)]
    peer = nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=0))
    assert nx.community.modularity(graph, parts) > peer - 0.02 and found[200] != found[201]

"""What each of the models in the top-level models/ folder is there to find."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from scipy.special import softmax

import ppl_topics as pt
from ppl_topics import blocks, potentials
from ppl_topics.inference import SVI
from tests.structured import planted

FOLDER = Path(__file__).resolve().parents[2] / "models"
KINDS = np.arange(240) % 3
BETA = planted.topics(np.random.default_rng(0), 3, 60)
BLURRED = 0.35 * BETA + 0.65 / 60  # with a few words each, documents are hard to tell apart


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(name, net, topics=3, **options):
    model = runpy.run_path(str(FOLDER / f"{name}.py"))["model"]
    return pt.fit(model, net, topics=topics, **options)


def pairs(rng, shift, count=700):
    """Links from each kind of document to the kind `shift` on from it."""
    sources = rng.integers(240, size=count)
    targets = (sources + shift + 3 * rng.integers(1, 79, count)) % 240
    return pd.DataFrame({"source": sources, "target": targets}).drop_duplicates()


def gain_over_lda(fit):
    plain = pt.fit(pt.models.lda, fit.net, topics=3)
    return pt.metrics.nmi(KINDS, fit) - pt.metrics.nmi(KINDS, plain)


def test_each_file_is_short():
    assert max(len(file.read_text("utf-8").splitlines()) for file in FOLDER.glob("*.py")) < 25


def test_dirichlet_regression_recovers_its_coefficients(rng):
    x, slopes = rng.normal(size=1000), np.array([0.8, 0.0, -0.8])
    theta = np.array([rng.dirichlet(np.exp(each * slopes)) for each in x])
    fit = fitted("dirichlet_regression", planted.network(rng, theta @ BETA, x=x), prevalence="x")
    found = fit.table("prevalence_coefficients").loc["x"][planted.order(fit, BETA)]
    np.testing.assert_allclose(found, slopes, atol=0.1)


def test_prodlda_explains_a_product_of_topics_better_than_a_mixture_does(rng):
    chances = softmax(rng.dirichlet([1.5] * 3, 240) @ rng.normal(0, 3, (3, 60)), 1)
    shown, held = pt.evaluation.split_words(planted.network(rng, chances), 0.3)
    product, mixture = (
        pt.evaluation.held_out_perplexity(fit, held)
        for fit in (fitted("prodlda", shown), pt.fit(pt.models.lda, shown, topics=3))
    )
    assert product < min(mixture, 1.05 * np.exp(-(held * np.log(chances)).sum() / held.sum()))


def test_embedded_topics_point_the_planted_way(rng):
    vectors = pd.DataFrame(rng.normal(size=(200, 5)))
    points, units = 4 * np.eye(3, 5), vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    beta = softmax(points @ units.to_numpy().T, 1)
    net = planted.network(rng, beta[KINDS])
    fit = fitted("embedded_topics", net, vectors=vectors.set_axis(net.vocabulary)[::-1])
    found = fit.values["topic_vectors"].numpy()[planted.order(fit, beta)]
    gaps = [(x - x.mean(0)).ravel() for x in (found, points)]
    assert np.corrcoef(gaps)[0, 1] > 0.98


def test_link_lda_finds_each_topics_cited_documents(rng):
    fit = fitted("link_lda", planted.network(rng, BETA[KINDS], links=pairs(rng, 0)))
    cited = fit.table("cited").loc[planted.order(fit, BETA), fit.net.ids].to_numpy()
    assert min(cited[kind, kind == KINDS].sum() for kind in range(3)) > 0.9


def test_keywords_are_a_second_vocabulary_that_new_documents_may_lack(rng, tmp_path):
    cells = [f"Kind {'abc'[kind]}; common; once {n}" for n, kind in enumerate(KINDS)]
    net = planted.network(rng, BLURRED[KINDS], 8, Keywords=cells)
    fit = fitted("link_lda", net, column="keywords")
    assert fit.table("cited").columns.tolist() == ["Kind a", "Kind b", "Kind c", "common"]
    assert gain_over_lda(fit) > 0.1
    fit.save(tmp_path / "fit.npz")
    fit, topic = pt.load(tmp_path / "fit.npz", fit.problem.model), fit.table("cited")["Kind b"]
    counts = np.eye(60)[[BETA.sum(0).argmin()]]
    tagged = pt.DocumentNetwork.from_counts(counts, metadata={"keywords": ["kind B"]})
    shares = [fit.transform(new).iloc[0, topic.idxmax()] for new in (tagged, counts)]
    assert shares[0] > 0.45
    assert shares[0] != shares[1]
    with pytest.warns(pt.ConvergenceWarning):
        fitted("link_lda", net, column="keywords", method=SVI(batch_size=80, max_iter=1))


def test_the_block_model_finds_which_topics_link_and_who_is_popular(rng):
    popularity = rng.gamma(3, 0.5, 240)
    rates = 0.15 * np.roll(np.eye(3), 1, 1) + 0.003
    counts = rng.poisson(np.outer(popularity, popularity) * rates[np.ix_(KINDS, KINDS)])
    np.fill_diagonal(counts, 0)
    net = planted.network(rng, BETA[KINDS]).with_links(counts, directed=True)
    fit = fitted("block_model", net)
    order, found = planted.order(fit, BETA), fit.table("popularity")
    assert np.corrcoef(found, popularity)[0, 1] > 0.9
    # A block's popularity can be traded against its rates.
    trade = np.bincount(KINDS, found) / np.bincount(KINDS, popularity)
    scaled = fit.values["rates"].numpy()[np.ix_(order, order)] * np.outer(trade, trade)
    np.testing.assert_allclose(scaled, rates, atol=0.03)


def test_a_field_over_words_places_words_that_were_never_seen(rng):
    beta = np.eye(3)[:, np.arange(60) % 3] * (np.arange(60) < 54)
    net = planted.network(rng, beta[KINDS])
    related = [(net.vocabulary[word], net.vocabulary[word - 3]) for word in range(54, 57)]
    fit = fitted("word_field", net, pairs=related, weight=10.0)
    found = fit.beta[planted.order(fit, beta), 54:57]
    assert np.diag(found / found.sum(0)).min() > 0.7


def test_a_graph_of_its_own_keeps_its_weight_apart_from_the_documents_links(rng):
    net = planted.network(rng, BETA[KINDS], links=pairs(rng, 0))
    graph = blocks.graph(["x", "y"], [("x", "y")])

    def model(net, topics):
        pt.models.itopic(net, topics)
        rows = blocks.row_topics("letter", graph.ids, topics)
        blocks.link_factor("letters", graph, rows, potentials.hellinger)

    fit = pt.fit(model, net, topics=3)
    x, y = np.sqrt(fit.table("letter_topics").loc[["x", "y"]].to_numpy())
    assert fit.log_joint()["letters"] == pytest.approx(2 * x @ y, rel=1e-4)


def test_a_gaussian_field_sharpens_short_documents(rng):
    net = planted.network(rng, BLURRED[KINDS], 8, links=pairs(rng, 0))
    assert gain_over_lda(fitted("gaussian_field", net)) > 0.1


def test_foes_alone_tell_short_documents_apart(rng):
    foes = pd.concat([pairs(rng, 1, 1500), pairs(rng, 2, 1500)]).assign(sign=-1)
    net = planted.network(rng, BLURRED[KINDS], 8, links=foes)
    assert gain_over_lda(fitted("signed_links", net)) > 0.1


def around(rng, means, **metadata):
    theta = softmax(means + rng.normal(0, 0.7, means.shape), 1)
    return planted.network(rng, theta @ BETA, 60, **metadata)


def unit_table(rng, rows):
    """Its spread across the topics, which is all that words can show, is exactly 1."""
    table = rng.normal(size=(rows, 3))
    return table / np.sqrt(table.var(1, ddof=1).mean())


def test_journals_are_pooled_by_a_spread_that_is_recovered(rng):
    effects, journal = 0.5 * unit_table(rng, 40), np.arange(400) % 40
    fit = fitted("journal_hierarchy", net := around(rng, effects[journal], journal=journal))
    assert fit.converged and fit.values["journal_spread"] == pytest.approx(0.5, rel=0.25)
    found = fit.table("leanings").to_numpy()[:, planted.order(fit, BETA)]
    assert np.corrcoef(*(planted.centred(x).ravel() for x in (found, effects)))[0, 1] > 0.8
    shuffled = {"journal": rng.permutation(journal)}
    unrelated = pt.DocumentNetwork.from_counts(net.counts, metadata=shuffled)
    assert fitted("journal_hierarchy", unrelated).values["journal_spread"] < 0.15


def test_a_random_walk_recovers_its_step_for_one_year_where_years_are_missing(rng):
    years = np.r_[1980:2000:2, 2000:2015]
    steps = 0.3 * unit_table(rng, 24) * np.sqrt(np.diff(years))[:, None]
    walk, at = np.r_[np.zeros((1, 3)), steps.cumsum(0)], np.arange(500) % 25
    walk -= walk.mean(0)
    fit = fitted("random_walk", around(rng, walk[at], year=years[at]))
    assert fit.converged and fit.values["step"] == pytest.approx(0.3, rel=0.25)


@pytest.mark.parametrize("family", ["normal", "dirichlet"])
def test_a_hierarchy_has_one_scale_whether_or_not_it_is_centred(family, rng):
    def model(net, topics, *, is_centred):
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        prior = dist.Normal(0.0, scale if is_centred else 1.0).expand([30, topics])
        table = pyro.sample("table", prior.to_event(2)) * (1 if is_centred else scale)
        mean = table[blocks.groups(net, "group").codes]
        if family == "normal":
            theta = blocks.logistic_normal(net, topics, mean)
        else:
            theta = blocks.doc_topics(net, topics, 6 * mean.softmax(-1))
        blocks.words(net, theta, blocks.topic_words(net, topics))

    group = np.arange(300) % 30
    means = 0.4 * unit_table(rng, 30)[group]
    net = around(rng, means, group=group)
    if family == "dirichlet":
        theta = np.array([rng.dirichlet(6 * row) for row in softmax(means, 1)])
        net = planted.network(rng, theta @ BETA, 60, group=group)
    fits = (pt.fit(model, net, topics=3, is_centred=x) for x in (True, False))
    one, other = (fit.values["scale"].item() for fit in fits)
    assert one == pytest.approx(other, rel=0.05) and one == pytest.approx(0.4, rel=0.25)


@pytest.mark.parametrize("true", [3, 6])
def test_topics_that_are_not_needed_are_emptied(true, rng):
    beta = planted.topics(rng, true, 120)
    theta = np.array([rng.dirichlet(0.3 + 4 * np.eye(true)[n % true]) for n in range(300)])
    fit = fitted("pruned_topics", planted.network(rng, theta @ beta, 40), topics=8)
    assert (fit.prevalence > 0.005).sum() == true
    assert planted.likeness(fit.beta[planted.order(fit, beta)], beta) > 0.9

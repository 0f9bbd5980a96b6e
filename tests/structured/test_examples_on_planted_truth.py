"""What each of the models in the top-level models/ folder is there to find."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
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


def fitted(name, net, **options):
    return pt.fit(runpy.run_path(str(FOLDER / f"{name}.py"))["model"], net, topics=3, **options)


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

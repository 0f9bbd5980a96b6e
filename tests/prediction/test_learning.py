"""The weights follow the evidence that each network really holds."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import ppl_topics as pt
from ppl_topics import evaluation
from ppl_topics.results.prediction import folds


def lda(net):
    return pt.fit(pt.models.lda, net, topics=4)


def hidden_link_scores(net):
    split = evaluation.split_links(net)
    return evaluation.link_scores(lda(split.train), split)


def test_random_links_earn_no_trust_even_when_topics_were_fitted_to_them(truth):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.01, (600, 600))
    pairs = rng.integers(600, size=(1200, 2))
    net = pt.DocumentNetwork.from_counts(counts, pairs[pairs[:, 0] != pairs[:, 1]])
    fit = pt.fit(pt.models.itopic, net, topics=12, link_weight=0.3)
    linked, strangers = net.links.nonzero(), rng.integers(600, size=(2, 5000))
    alike = [(fit.theta[i] * fit.theta[j]).sum(axis=1) for i, j in (linked, strangers)]
    assert evaluation.auc(*alike) > 0.8  # what a careless fold would see
    absent = strangers[:, (net.links[*strangers] == 0) & (strangers[0] != strangers[1])]
    density = net.links.nnz / 600**2
    for relative in (
        fit.score_links(*absent) / (density / 10),  # as if a tenth of the links were missing
        fit.suggest_links(rng.poisson(0.01, (10, 600)), top=600)["score"] / density,
    ):
        low, high = np.quantile(relative, [0.05, 0.95])
        assert 0.4 < low < high < 2.5


def test_popularity_is_learned_and_direction_is_kept(truth):
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(10, 240, 700), rng.integers(10, size=700)])
    fit = lda(truth.net.with_links(pairs, directed=True))
    for table in (
        fit.suggest_links(truth.net.counts[:20], 5),
        fit.suggest_links(sources="50", top=2),
    ):
        assert (table["target"].astype(int) < 10).all()
    others = np.arange(10, 240)
    assert (fit.score_links(others, "3") > 5 * fit.score_links("3", others)).mean() > 0.95


def test_common_neighbours_are_used_where_words_say_nothing(truth):
    rng = np.random.default_rng(0)
    clubs = rng.permutation(240) // 8
    links = np.triu((clubs[:, None] == clubs) & (rng.random((240, 240)) < 0.8), 1)
    assert hidden_link_scores(truth.net.with_links(sparse.csr_array(links)))["auc"] > 0.98


def test_links_between_unlike_documents_are_learned_too():
    truth = pt.simulation.planted(200, 2, 100)
    pairs = 2 * np.random.default_rng(0).integers(100, size=(600, 2)) + [0, 1]
    split = evaluation.split_documents(truth.net.with_links(pairs))
    assert evaluation.link_scores(lda(split.train), split)["auc"] > 0.68  # 0.75 is the most


def test_the_unit_of_the_weights_does_not_matter(truth):
    links = sparse.triu(truth.net.links, format="csr")
    links.data = np.random.default_rng(0).lognormal(size=links.nnz)
    tables = [lda(truth.net.with_links(links * unit)).suggest_links() for unit in (1, 1e6)]
    np.testing.assert_allclose(tables[0]["score"], tables[1]["score"], rtol=1e-3)


def test_a_complete_network_has_nothing_missing(truth):
    net = truth.net.subset(np.arange(8)).with_links(sparse.csr_array(1 - np.eye(8)))
    fit = lda(net)
    assert fit.suggest_links().empty
    assert fit.suggest_links(2 * net.counts[:1])["score"].between(0, 1).sum() == 8


def test_any_number_of_threads_gives_the_same_bits():
    net = pt.simulation.planted(1500, 4, 300).net
    fit, before, tables = lda(net), torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            vars(fit).pop("predictors", None)
            tables.append(pd.concat([fit.suggest_links(), fit.suggest_links(net.counts)]))
    finally:
        torch.set_num_threads(before)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("directed", [False, True])
def test_a_fold_never_shows_the_links_it_asks_for(directed):
    links = pt.simulation.planted(100, directed=directed).net.links
    for fold in folds.hiding_links(links, directed):
        assert links[fold.sources, fold.targets].all()
        assert not fold.visible[fold.sources, fold.targets].any()
        assert fold.visible.nnz + len(fold.sources) == links.nnz
        assert directed or not fold.visible[fold.targets, fold.sources].any()
    for fold in folds.hiding_documents(links):
        assert (
            fold.visible[fold.possible_sources].nnz
            == fold.visible[:, fold.possible_sources].nnz
            == 0
        )
        assert len(fold.sources) == links[fold.possible_sources][:, fold.possible_targets].nnz > 0


def test_the_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 3))
    table /= table.std(axis=0)
    linked = table @ [1, -2, 0] + rng.logistic(size=500) > 1
    examples = folds.Examples(np.c_[np.ones(500), table], linked, np.zeros(500))
    theirs = LogisticRegression(C=1 / 11, tol=1e-8).fit(table, linked)
    ours = folds.coefficients([examples], np.zeros(4), shrinkage=10)
    np.testing.assert_allclose(ours, np.r_[theirs.intercept_, theirs.coef_[0]], atol=1e-3)


@pytest.mark.parametrize("using", ["combined", "topics"])
@pytest.mark.parametrize("model", ["lda", "rtm"])
def test_suggested_words_are_those_of_the_linked_community(truth, fits, model, using):
    fit = fits[model]
    linked = [id for id in fit.net.ids if truth.communities[int(id)] == 1][:4]
    table = fit.suggest_words(linked, top=10_000, using=using)
    assert table["score"].sum() == pytest.approx(1) and table["score"].is_monotonic_decreasing
    planted = truth.beta[:, table["word"].str.removeprefix("word").astype(int)]
    fits_best = [np.corrcoef(topic, table["score"])[0, 1] for topic in planted]
    assert np.argmax(fits_best) == 1 and max(fits_best) > 0.85


def test_cora_from_words_and_from_links(real_network):
    net = real_network("cora")
    unseen, hidden = evaluation.split_documents(net), evaluation.split_links(net)
    new, missing = (
        evaluation.link_scores(pt.fit(pt.models.lda, split.train, topics=32), split)
        for split in (unseen, hidden)
    )
    assert new["auc"] > 0.91 and new["recall"] > 0.43 and missing["auc"] > 0.95

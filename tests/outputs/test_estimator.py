import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ppl_topics as pt


@pytest.fixture(scope="module")
def model(truth):
    return pt.TopicModel(3, link_weight=1).fit(truth.net.counts, links=truth.net.links)


@pytest.fixture(scope="module")
def edges(truth):
    return np.column_stack(sparse.triu(truth.net.links).nonzero())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    results = check_estimator(pt.TopicModel())
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_is_the_same_fit_as_pt_fit(model, truth):
    direct = pt.fit(pt.models.itopic, truth.net, topics=3, link_weight=1)
    np.testing.assert_array_equal(model.components_, direct.beta)
    shares = clone(model).fit_transform(truth.net.counts, links=truth.net.links)
    np.testing.assert_array_equal(shares, direct.theta)
    new = truth.net.counts[:20]
    np.testing.assert_array_equal(model.transform(new), direct.transform(new))


def test_a_row_is_alike_in_any_batch_and_after_pickling(model, truth):
    counts = truth.net.counts
    alone = pickle.loads(pickle.dumps(model)).transform(counts[[4]])
    np.testing.assert_allclose(alone, model.transform(counts)[[4]], atol=1e-3)


def test_a_new_row_without_words_follows_its_links(model):
    shares = model.transform(np.zeros((1, 90)), links=[("new", 4), ("new", 7)], ids=["new"])
    assert shares.argmax() == model.fit_.theta[4].argmax() and shares.max() > 0.6


def test_a_pipeline_from_texts_with_links_and_named_output(truth):
    words = np.array([f"word{i}" for i in range(90)])
    texts = [" ".join(np.repeat(words, row)) for row in truth.net.counts.toarray().astype(int)]
    topics = pt.TopicModel(3, link_weight=1).set_output(transform="pandas")
    pipeline = make_pipeline(CountVectorizer(), topics, LogisticRegression())
    pipeline.fit(texts, truth.communities, topicmodel__links=truth.net.links)
    assert topics.fit_.net.links.nnz == truth.net.links.nnz
    assert pipeline.score(texts, truth.communities) > 0.97
    names = ["topicmodel0", "topicmodel1", "topicmodel2"]
    assert pipeline[:2].transform(texts[:2]).columns.tolist() == names
    assert pipeline[:2].get_feature_names_out().tolist() == names


def test_a_data_frame_names_the_documents_and_the_words(fit):
    table = pd.DataFrame(fit.net.counts.toarray(), fit.net.ids, fit.net.vocabulary)
    model = pt.TopicModel(3, link_weight=1, alpha=1.1, eta=1.05).set_output(transform="pandas")
    shares = model.fit_transform(table, links=fit.net.networks["links"])
    np.testing.assert_allclose(shares.loc[fit.net.ids], fit.theta)
    pd.testing.assert_frame_equal(model.fit_.top_words(), fit.top_words())


def test_a_grid_search_finds_the_planted_number_of_topics(truth):
    search = GridSearchCV(
        pt.TopicModel(model="lda", alpha=1.1, eta=1.05), {"n_components": [2, 3, 12]}, cv=2
    )
    assert search.fit(truth.net.counts).best_params_ == {"n_components": 3}


@pytest.mark.filterwarnings("ignore::ppl_topics.DataWarning")
def test_each_fold_keeps_the_links_among_its_own_documents(model, truth, edges):
    params = {"links": edges, "ids": np.arange(150)}
    found = cross_validate(
        model, truth.net.counts, params=params, cv=2, return_estimator=True, return_indices=True
    )
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        assert (fitted.fit_.net.links != truth.net.subset(rows).links).nnz == 0


def test_links_that_cross_validation_would_garble_are_refused(model, truth, edges):
    for params, message in [
        ({"links": truth.net.links}, "must be square"),
        ({"links": truth.net.links.toarray()}, "must be square"),
        ({"links": edges}, "need ids="),
        ({"links": edges[:150], "ids": np.arange(150)}, "as many links as rows"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            cross_validate(model, truth.net.counts, params=params, cv=2, error_score="raise")

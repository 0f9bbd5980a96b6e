"""Inputs that are natural in a notebook give the same result as their plainest form."""

from functools import partial

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro.infer import Trace_ELBO

import ppl_topics as pt
from ppl_topics.errors import InputError, ModelError
from ppl_topics.models import blocks, itopic, lda, potentials

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")

COUNTS = np.random.default_rng(0).poisson(0.2 + 4 * np.tile(np.eye(3), (6, 4)))
WORDS = [f"word{letter}" for letter in "abcdefghijkl"]
LINKS = pd.DataFrame({"source": range(15), "target": range(3, 18), "kind": ["a", "b", "c"] * 5})
NET = pt.DocumentNetwork.from_counts(COUNTS, LINKS, vocabulary=WORDS)
NEW = pt.DocumentNetwork.from_counts(COUNTS[:2], vocabulary=WORDS, ids=["x", "y"])
BACKWARDS = NET.subset(np.arange(18)[::-1])
STILL = pt.inference.EM(max_iter=0)


def fitted(model=itopic, net=NET, **options):
    return pt.fit(model, net, topics=3, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted(link_weight=1)


@pytest.fixture(scope="module")
def learned():
    return fitted(potential=potentials.affinity, link_weight=2)


def test_a_numpy_seed_and_inference_mode_change_nothing(fit):
    with torch.inference_mode():
        assert np.array_equal(fitted(link_weight=1, seed=np.int64(0)).theta, fit.theta)


def test_a_bound_keyword_is_not_a_link_column():
    def scaled(source, target, weight):
        return weight * potentials.hellinger(source, target)

    bound, plain = partial(scaled, weight=5.0), 5 * potentials.hellinger
    one, other = (fitted(potential=p, link_weight=1).log_joint() for p in (bound, plain))
    assert one["links"] == pytest.approx(other["links"], rel=1e-3)


def test_counts_in_any_container_are_counts(fit):
    table = pd.DataFrame(COUNTS[:2], columns=WORDS).iloc[:, ::-1]
    for form in (torch.tensor(COUNTS[:2]), COUNTS[:2].tolist(), table):
        assert np.allclose(fit.transform(form), fit.transform(NEW))


def test_new_documents_options_are_matched_by_id_and_keep_their_type():
    def pulled(net, topics, pull):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        pyro.factor("pull", torch.tensor(pull.to_numpy()) @ theta[:, 0].log().double())
        blocks.words(net, theta, beta)

    fit = fitted(pulled, pull=pd.Series(0.0, NET.ids))
    shares = fit.transform(NEW, pull=pd.Series({"y": 1e4, "x": 0.0}))[0]
    assert shares["y"] > 0.99
    assert shares["x"] == pytest.approx(fit.theta[0, 0], abs=0.01)


def test_a_text_link_column_keeps_its_codes_for_new_links():
    def only_c(source, target, kind):
        return (kind == 2) * potentials.dirichlet(source, target)

    fit = fitted(potential=only_c, link_weight=1)
    links = pd.DataFrame({"source": ["new"], "target": [2], "kind": ["c"]})
    assert fit.transform({"new": ""}, links).iloc[0, fit.theta[2].argmax()] > 0.8


def test_a_start_is_matched_by_id_and_word(fit):
    tables = {"theta": fit.doc_topics.iloc[::-1], "beta": fit.topic_words.iloc[:, ::-1]}
    start = fitted(init=tables, method=STILL, link_weight=1)
    assert np.allclose(start.theta, fit.theta, atol=1e-6)
    assert np.allclose(start.beta, fit.beta, atol=1e-6)


def test_parameters_start_from_their_fitted_values(learned):
    for init in (learned, learned.values):
        start = fitted(init=init, method=STILL, **learned.options)
        assert torch.allclose(start.values["affinity"], learned.values["affinity"], atol=1e-5)


def test_a_warm_start_follows_reordered_documents_through_any_site():
    def logistic(net, topics):
        prior = pyro.distributions.Normal(torch.zeros(len(net), topics), 3.0).to_event(2)
        blocks.words(net, pyro.sample("logits", prior).softmax(-1), blocks.topic_words(net, topics))

    earlier = fitted(logistic)
    start = fitted(logistic, BACKWARDS, init=earlier, method=STILL)
    assert np.allclose(start.theta[::-1], earlier.theta, atol=0.05)


def test_the_guide_brings_the_fitted_parameters(learned):
    other = fitted(potential=potentials.affinity, link_weight=2, method=STILL)
    with pyro.get_param_store().scope():
        learned.guide()
        assert not list(pyro.get_param_store())
        for fit in (learned, other):
            loss = Trace_ELBO().loss(itopic, fit.guide, NET, 3, **fit.options)
            assert -loss == pytest.approx(fit.log_joint().sum(), abs=0.01)


def test_a_fitted_document_is_not_suggested_to_itself(fit):
    assert set(fit.suggest_links(NET.subset([0]), top=18)["target"]) == set(NET.ids[1:])
    assert "0" in set(fit.suggest_links(["worda"], top=18)["target"])  # only the id is the same


def test_odd_metadata_loads_and_a_misspelt_option_is_named(tmp_path):
    long = pd.array([None] + [2**60 + 1] * 17, "Int64")
    metadata = pd.DataFrame({"span": pd.interval_range(0, 18), "long": long})
    net = pt.DocumentNetwork.from_counts(COUNTS, metadata=metadata)
    fitted(lda, net, method=STILL).save(tmp_path / "fit")
    loaded = pt.load(tmp_path / "fit").net.metadata
    assert loaded.iloc[1].tolist() == ["(1, 2]", 2**60 + 1]
    with pytest.raises(InputError, match="alhpa"):
        pt.load(tmp_path / "fit", alhpa=2)


def test_compare_scores_the_mixture_that_the_words_are_drawn_from():
    def only_background(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        pyro.factor("pull", 50 * beta[:, 0].log().sum())
        blocks.words(net, theta, 0 * beta + 1 / len(WORDS))

    table = pt.compare({"background": only_background}, NET, topics=3)
    assert table["perplexity"].item() == pytest.approx(len(WORDS))


@pytest.mark.parametrize("shape", [(7,), (18, 1)])
def test_observations_must_pair_with_their_distribution(shape):
    def mismatched(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        blocks.words(net, theta, beta)
        pyro.sample("y", pyro.distributions.Normal(theta[:, 0], 1.0), obs=torch.zeros(shape))

    with pytest.raises(ModelError, match="'y' observes values of shape"):
        fitted(mismatched)


@pytest.mark.parametrize("seed", [6, 29, 30, 33])
def test_rounding_at_the_maximum_is_not_taken_for_a_gradient(seed):
    net = pt.DocumentNetwork.from_counts(np.random.default_rng(seed).poisson(3, (3, 4)))
    method = pt.inference.EM(tol=0, max_iter=300)  # ends only when no step gains
    fit = pt.fit(lda, net, topics=2, alpha=1.5, eta=1.5, method=method, init="random")
    assert "gradient is not zero" not in fit.estimate.reason

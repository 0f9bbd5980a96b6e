"""Each planted fault is named, and a sound fit gets no caution."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import ppl_topics as pt

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")


def test_a_sound_fit_has_none(review):
    assert review.cautions() == []
    assert review.tables()["topics"]["caution"].tolist() == [""] * 3


def test_a_topic_that_holds_two_fifths_of_the_documents_is_marked():
    net = pt.simulation.planted(700, 7, 300).net
    net = net.subset((np.arange(700) % 7 == 0) | (np.arange(700) < 160))
    fit = pt.fit(pt.models.lda, net, topics=7)
    large = fit.theta[0].argmax()
    (caution,) = fit.cautions()
    assert caution.startswith(f"Topic {large} leads in 42% of the documents")
    assert fit.tables()["topics"].query("caution != ''")["topic"].tolist() == [large]


def test_shuffled_links_are_found_even_where_the_fit_follows_them(truth):
    order = np.random.default_rng(0).permutation(150)
    shuffled = sparse.csr_array(truth.net.links[order][:, order])
    net = truth.net.with_links({"cites": truth.net.links, "noise": shuffled})
    fit = pt.fit(pt.models.itopic, net, topics=3, link_weight=5)
    (caution,) = [each for each in fit.cautions() if "do not follow the text" in each]
    assert "'noise'" in caution


@pytest.mark.parametrize("power", [0, 1])
def test_random_words_are_called_noise(power, tmp_path):
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 1001) ** power
    counts = rng.multinomial(rng.integers(20, 200, 300), chances / chances.sum())
    net = pt.DocumentNetwork.from_counts(counts)
    fit = pt.fit(pt.models.lda, net, topics=5, method=pt.inference.EM(20))
    assert "may be noise" in fit.cautions()[0]
    assert "Do not rely on these topics" in pt.write_report(fit, tmp_path).read_text("utf-8")


def test_six_topics_on_eight_documents_are_too_many_and_list_no_strangers(truth):
    fit = pt.fit(pt.models.lda, truth.net.subset(np.arange(8)), topics=6)
    assert fit.cautions()[0].startswith("8 documents are too few for 6 topics")
    listed = fit.tables()["top_documents"].query("list == 'typical'")
    assert len(listed) == 8 and listed["share"].min() > 0.3


def test_twins_unrelated_words_and_an_early_stop_are_named(fit):
    mixed = np.full(90, 1e-6)
    mixed[np.argsort(-fit.beta, axis=1)[:, :4]] = 1 / 12
    twins = replace(fit, beta=fit.beta[[0, 1, 0]]).cautions()
    assert "Topics 0 and 2 use nearly the same words. Fit fewer topics." in twins
    loose = replace(fit, beta=np.array([mixed, *fit.beta[1:]])).cautions()
    assert any(each.startswith("Topic 0 has top words that seldom") for each in loose)
    early = pt.fit(pt.models.lda, fit.net, topics=3, method=pt.inference.EM(2))
    assert "not converged" in early.cautions()[0] and early.cautions()[0] in repr(early)

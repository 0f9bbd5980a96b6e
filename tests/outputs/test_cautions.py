"""Each planted fault is named, and a sound fit gets no caution."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_topics as pt
from ppl_topics.report import cautions
from ppl_topics.results.describing import summary_of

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
    assert any(each.startswith("Topics 0 and 2 use nearly the same words") for each in twins)
    loose = replace(fit, beta=np.array([mixed, *fit.beta[1:]])).cautions()
    assert any(
        each.startswith("Topic 0 lists top words that occur together hardly") for each in loose
    )
    early = pt.fit(pt.models.lda, fit.net, topics=3, method=pt.inference.EM(2))
    assert "not converged" in early.cautions()[0] and early.cautions()[0] in repr(early)


def test_association_is_zero_by_chance_whatever_the_lengths_and_finds_a_broad_theme():
    rng = np.random.default_rng(0)
    lengths, is_about = rng.choice([10, 300], 2000), rng.random(2000) < 0.3
    chances = np.ones((2000, 200))
    chances[is_about, :10] = 3.5  # common words, which every other document uses too
    counts = sparse.csr_array(rng.multinomial(lengths, chances / chances.sum(1, keepdims=True)))
    theme, strangers = cautions.association(counts, np.arange(20).reshape(2, 10))
    assert theme > cautions.LEAST_ASSOCIATION and abs(strangers) < 0.02
    assert pt.metrics.coherence(np.eye(200)[10:20].sum(0)[None], counts)[0] > 0.3


def test_a_few_fixed_pairs_do_not_make_strangers_a_theme():
    counts = np.random.default_rng(0).poisson(0.05, (2000, 200))
    counts[:, 1:3], counts[:, 4:6] = counts[:, [0]], counts[:, [3]]  # as in two addresses
    (score,) = cautions.association(sparse.csr_array(counts), np.arange(10)[None])
    assert score < cautions.LEAST_ASSOCIATION / 2


def test_the_trend_of_a_topic_that_does_not_recur_is_only_perhaps(review):
    summary, before = summary_of(review), review.tables()["topics"]["trend"]
    assert not before.str.contains("perhaps|no clear").all()
    summary.refits = summary.refits._replace(agreement=0.4 * summary.refits.agreement)
    tables = review.tables()
    for name in ("topics", "trends"):
        claims = tables[name]["trend"].str.split("; ").explode()
        assert claims.str.fullmatch(r"perhaps (ris|fall|rose|fell).*").all()
    plain = [each.str.replace("perhaps ", "") for each in (before, tables["topics"]["trend"])]
    assert plain[0].equals(plain[1])


def test_copies_count_once_in_the_checks_and_are_all_listed(truth, tmp_path):
    few = pt.DocumentNetwork.from_counts(truth.net.counts[np.tile(np.arange(5), 40)])
    found = (fit := pt.fit(pt.models.lda, few, topics=3)).cautions()
    copies = pd.read_csv(pt.write_results(fit, tmp_path) / "duplicates.csv")
    assert copies[["id", "document"]].to_numpy().tolist() == [[x, x % 5] for x in range(5, 200)]
    assert found[0].startswith("5 distinct documents are too few")
    assert found[1].startswith("195 of the 200 documents are copies")


def test_top_words_from_one_document_are_marked(truth):
    counts = np.c_[truth.net.counts.toarray(), np.zeros((150, 3))]
    counts[0, -3:] = 150
    fit = pt.fit(pt.models.lda, pt.DocumentNetwork.from_counts(counts), topics=3)
    marked = fit.tables()["topics"]["caution"].str.contains("one document's words")
    assert np.flatnonzero(marked).tolist() == [fit.theta[0].argmax()]
    assert any(f"from {fit.net.ids[0]!r})" in each for each in fit.cautions())


def test_topics_that_halve_a_planted_one_at_random_do_not_recur(truth, tmp_path):
    fits = [pt.fit(pt.models.lda, truth.net, topics=3, seed=s).split_topic(0) for s in range(3)]
    scores = np.array([each.tables()["topics"]["reproducibility"] for each in fits])
    # The spurious half is always well below the rest, but not always below the line for a caution.
    assert (scores[:, 3] < scores[:, :3].min(axis=1) - 0.2).all()
    fit = fits[scores[:, 3].argsort()[1]]
    table = fit.tables()["topics"]
    assert table["caution"].str.contains("does not recur").tolist()[1:] == [False, False, True]
    text = (pt.write_results(fit, tmp_path) / "methods.md").read_text("utf-8")
    assert f"ran from {table['reproducibility'].min():.2f}" in text and "nothing wrong" not in text
    fit.topics_set_aside = [0, 3]
    assert fit.cautions() == []


def test_a_set_phrase_is_marked_however_well_its_words_go_together():
    themes = np.eye(3)[np.arange(150) % 3]
    counts = np.random.default_rng(0).poisson(themes.repeat(30, axis=1))
    phrase = np.outer(np.arange(150) % 5 < 2, np.ones(30))
    net = pt.DocumentNetwork.from_counts(np.c_[counts, phrase])
    start = np.c_[themes, phrase[:, 0]] + 0.01
    table = pt.fit(pt.models.lda, net, topics=4, init={"theta": start}).tables()["topics"]
    assert table["caution"].str.contains("stock phrases").tolist() == [False] * 3 + [True]
    assert table["coherence"][3] > 0.9

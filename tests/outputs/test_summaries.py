"""The numbers behind the page and the plots, against plain calculations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import ppl_topics as pt
from ppl_topics.report import documents, layout, linking, summary, trends
from ppl_topics.report import documents as grouping
from ppl_topics.results.describing import findings_of, summary_of


def described(**columns):
    size = len(next(iter(columns.values())))
    return pt.DocumentNetwork.from_counts(np.ones((size, 2)), metadata=pd.DataFrame(columns))


def over(fit, net):
    return replace(fit, problem=replace(fit.problem, net=net))


def test_prevalence_is_a_group_mean_and_keeps_empty_years(fit):
    years, venues = grouping.groupings(fit.net)
    assert years.labels == ["2000", "2001", "2002", "2003", "2004"]
    for group in years, venues:
        means = pd.DataFrame(trends.shares(fit.theta, group.codes, len(group.labels)).mean)
        expected = fit.doc_topics.groupby(fit.net.metadata[group.column].astype(str)).mean()
        np.testing.assert_allclose(means, expected.reindex(group.labels))


@pytest.mark.parametrize(
    ("values", "labels", "codes"),
    [
        ([2001.0, None, 2003, 0, 9999, 2001, 2001], ["2001", "2002", "2003"], [0, -1, 2, -1, -1]),
        (["3 May 2001", "12/31/2002", "May 3, 2001", "2001"], ["2001", "2002"], [0, 1, 0, 0]),
        (pd.to_datetime(["2020-12-05", "2021-02-01"]), ["2020-12", "2021-01", "2021-02"], [0, 2]),
    ],
)
def test_times_are_read_as_people_write_them(values, labels, codes):
    (found,) = grouping.groupings(described(date=values))
    assert (found.labels, found.codes[:5].tolist()) == (labels, codes)


def test_many_values_are_binned_or_cut_short():
    net = described(
        year=np.arange(1700, 2000),
        score=np.arange(300.0),
        tag=["a"] * 100 + [*map(hex, range(200))],
    )
    years, scores, tags = grouping.groupings(net, ["year", "Score", "tag"])
    assert (years.labels[0], set(years.sizes)) == ("1700–1704", {5})
    assert scores.ordered and scores.sizes.tolist() == [30] * 10
    assert (tags.labels[0], len(tags.labels), tags.sizes.sum()) == ("a", 20, 119)


def test_only_harmless_columns_are_chosen_unasked():
    net = described(group=["a@example.org", "b@example.org"] * 5, salary=[1, 2] * 5)
    assert grouping.groupings(net) == []
    assert grouping.groupings(net, "salary")[0].labels == ["1", "2"]
    with pytest.raises(pt.InputError, match="no column 'age'"):
        grouping.groupings(net, "age")


@pytest.mark.parametrize("directed", [False, True])
def test_each_link_is_counted_once_whatever_its_weight(fit, directed):
    net = fit.net.with_links(sparse.triu(fit.net.links) * 2, directed=directed)
    main, expected = fit.doc_topics.idxmax(axis=1), np.zeros((3, 3))
    for ends in net.to_networkx().edges:
        expected[tuple(sorted(main[list(ends)]))] += 1
    counts = linking.link_counts(summary_of(over(fit, net)))
    np.testing.assert_array_equal(np.triu(counts), expected)
    assert np.triu(linking.expected_counts(counts)).sum() == pytest.approx(expected.sum())


def test_the_planted_misfit_heads_the_disagreements(fit):
    found, main = linking.disagreements(summary_of(fit)), fit.doc_topics.idxmax(axis=1)
    assert found.index[0] == "000" and len(found) < 5
    assert found.loc["000", ["text_topic", "link_topic"]].tolist() == [main["001"], main["003"]]


def test_text_topics_agree_with_dense_em(fit):
    counts, theta = fit.net.counts.toarray(), np.full(fit.theta.shape, 1 / 3)
    for _ in range(300):
        theta *= counts / (theta @ fit.beta) @ fit.beta.T / counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        linking.text_shares(summary_of(fit), np.arange(150)), theta, atol=0.02
    )


def test_distinctive_words_are_more_a_topics_own(fit):
    uses = (fit.net.counts.sum(axis=1) @ fit.theta)[:, None] * fit.topic_words
    own = uses / uses.sum()
    found, probable = (
        summary.distinctive_word_list(summary_of(fit), 10),
        summary.top_word_list(summary_of(fit), 10),
    )
    for topic in range(3):
        np.testing.assert_allclose(found.values[topic], own.loc[topic, found.words[topic]])
    assert found.values.mean() > np.mean([own.loc[k, probable.words[k]] for k in range(3)])


def test_a_pure_document_with_untypical_words_is_not_a_top_one(fit):
    theta, topic = fit.theta.copy(), fit.theta[3].argmax()
    theta[0] = np.eye(3)[topic]  # its words belong to another topic
    pure = replace(fit, theta=theta)
    assert pure.top_documents(1)["id"][topic] == "000"
    best = documents.typical(summary_of(pure), 10)[topic]
    assert 0 not in best and (best % 3 == 0).all()


def test_key_words_stand_in_for_titles_and_leave_out_rare_words(fit):
    texts = ["ant ant ant bee surname surname", "", "bee ant", "bee bee ant", "surname"]
    net = pt.DocumentNetwork.from_texts(texts, metadata={"title": [None, "", "Kept", None, None]})
    titles, missing = documents.titles(summary_of(over(fit, net)), np.arange(5))
    assert titles.tolist() == ["ant, bee", "", "Kept", "bee, ant", ""]
    assert missing.tolist() == [True, True, False, True, True]


def test_the_map_is_repeatable_and_groups_topics_even_without_links(fit, truth):
    for each in fit, over(fit, fit.net.with_links(None)):
        places = layout.network_map(summary_of(each)).places
        np.testing.assert_array_equal(places, layout.network_map(summary_of(each)).places)
        nearest = cdist(places, places).argsort(axis=1)[:, 1]
        assert (truth.communities[nearest] == truth.communities).mean() > 0.95
        assert places.min() == 0 and places.max() == 1


def test_the_map_shows_structure_that_the_topics_do_not(fit):
    clique = np.arange(150) // 15
    links = sparse.csr_array((clique[:, None] == clique) & ~np.eye(150, dtype=bool))
    flat = replace(over(fit, fit.net.with_links(links)), theta=np.tile([0.8, 0.1, 0.1], (150, 1)))
    places = layout.network_map(summary_of(flat)).places
    assert (clique[cdist(places, places).argsort(axis=1)[:, 1]] == clique).mean() > 0.9


def test_the_perplexity_is_that_of_the_fitted_words(fit):
    counts = fit.net.counts.toarray()
    expected = np.exp(-(counts * np.log(fit.theta @ fit.beta)).sum() / counts.sum())
    assert findings_of(fit).record.perplexity == pytest.approx(expected, rel=1e-4)

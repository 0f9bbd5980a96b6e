import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import ppl_topics as pt
from ppl_topics import evaluation
from ppl_topics.results.prediction import topic_links

seeds = st.integers(0, 10_000)


def pairs(table):
    return set(zip(table["source"], table["target"], strict=True))


@given(seeds)
def test_auc_and_rank_agree_with_other_libraries_under_ties(seed):
    rng = np.random.default_rng(seed)
    scores, times = rng.integers(5, size=(4, 9)), rng.integers(3, size=(4, 9))
    true = times > 0
    expected = metrics.roc_auc_score(true.ravel(), scores.ravel())
    assert evaluation.auc(scores[true], scores[~true]) == pytest.approx(expected)
    expected = np.average(stats.rankdata(-scores, axis=1), weights=times)
    assert evaluation.predictive_rank(scores, times) == pytest.approx(expected)


@given(seeds, st.integers(1, 5))
def test_recall_is_the_mean_over_every_way_of_breaking_ties(seed, k):
    rng = np.random.default_rng(seed)
    scores, true = rng.integers(3, size=5), rng.permutation(5) < 2
    orders = (np.lexsort((ties, -scores)) for ties in itertools.permutations(range(5)))
    expected = np.mean([true[order[:k]].sum() / 2 for order in orders])
    assert evaluation.recall_at(scores, true, k) == pytest.approx(expected)


def test_r2_and_correlation_match_by_id_and_skip_missing_responses():
    rng = np.random.default_rng(0)
    observed = pd.Series(rng.normal(size=30))
    predicted = observed + rng.normal(size=30)
    known = observed[1:], predicted[1:]
    given = observed.mask(observed.index == 0), predicted[::-1]
    assert evaluation.predictive_r2(*given) == pytest.approx(metrics.r2_score(*known))
    assert evaluation.correlation(*given) == pytest.approx(stats.pearsonr(*known)[0])


def test_a_split_by_document_keeps_nothing_of_the_held_out_ones():
    texts = [f"common own{i} pair{i // 2}" for i in range(20)]
    ring = [(i, (i + 1) % 20) for i in range(20)]
    net = pt.DocumentNetwork.from_texts(texts, ring, min_df=2)
    splits = list(evaluation.folds(net, 4))
    assert sorted(id for split in splits for id in split.test.ids) == sorted(net.ids)
    for split in splits:
        train, test = split.train, split.test
        alone = pt.DocumentNetwork.from_texts([texts[int(id)] for id in train.ids], min_df=2)
        assert train.vocabulary.equals(alone.vocabulary) and test.vocabulary.equals(
            alone.vocabulary
        )
        assert (train.counts != alone.counts).nnz == test.links.nnz == 0
        every = pairs(net.networks["links"])
        assert pairs(split.links) == {(a, b) for a, b in every if a in test.ids and b in train.ids}
        assert pairs(train.networks["links"]) == {p for p in every if set(p) <= set(train.ids)}


@pytest.mark.parametrize("directed", [False, True])
def test_a_hidden_link_is_gone_both_ways_from_every_network(truth, directed):
    cites = truth.net.networks["links"][["source", "target"]].astype(str)
    cites["mark"] = cites["source"].astype(int) + cites["target"].astype(int)
    net = truth.net.with_links({"cites": cites, "authors": cites[::2]}, directed=directed)
    split = evaluation.split_links(net, 0.25)
    hidden = {frozenset(pair) for pair in pairs(split.links)}
    assert len(hidden) == round(0.25 * len(cites) / 2)
    assert len(split.links) == len(hidden) * (1 + directed)
    graph = nx.Graph(pairs(cites))

    def is_joined(one, other):
        between = nx.common_neighbors(graph, one, other)
        return any({frozenset((one, x)), frozenset((other, x))} & hidden for x in between)

    for name, table in split.train.networks.items():
        kept = {p for p in pairs(net.networks[name]) if frozenset(p) not in hidden}
        assert pairs(table) == (kept if name == "cites" else {p for p in kept if not is_joined(*p)})
        ends = table[["source", "target"]].astype(str).astype(int)
        assert (table["mark"] == ends.sum(axis=1)).all()


@pytest.mark.parametrize("by", [evaluation.split_documents, evaluation.split_links])
def test_link_scores_agree_with_brute_force(truth, by, monkeypatch):
    monkeypatch.setattr(topic_links, "_SCORES_AT_ONCE", 5_000)
    split = by(truth.net)
    fit, true = pt.fit(pt.models.lda, split.train, topics=4), split.hidden.toarray() > 0
    table = fit.suggest_links(split.test, top=1000)
    table["linked"] = true[
        (split.test or split.train).positions(table["source"]), fit.net.positions(table["target"])
    ]
    ranks = table.groupby("source")["score"].rank(ascending=False)[table["linked"]]
    area = metrics.roc_auc_score(table["linked"], table["score"])
    expected = {"auc": area, "recall": (ranks <= 10).mean(), "rank": ranks.mean()}
    assert evaluation.link_scores(fit, split, top=10).to_dict() == pytest.approx(expected)
    assert evaluation.link_scores(true, split, top=50)[["auc", "recall"]].tolist() == [1, 1]
    with pytest.raises(pt.InputError, match="may have seen"):
        evaluation.link_scores(pt.fit(pt.models.lda, truth.net, topics=4), split)


@pytest.mark.parametrize("using", ["combined", "topics"])
def test_word_rank_agrees_with_suggest_words(split, fits, using):
    fit, ranks = fits["rtm"], []
    for source, linked in split.links.groupby("source"):
        table = fit.suggest_words(linked["target"], top=1000, using=using).set_index("word")
        times = split.test.counts[split.test.positions(source)].toarray()[0].astype(int)
        ranks += table["score"].rank(ascending=False)[fit.net.vocabulary.repeat(times)].tolist()
    assert evaluation.word_rank(fit, split, using=using) == pytest.approx(np.mean(ranks), 1e-3)


def test_completion_perplexity_is_near_that_of_the_planted_truth(truth, split, fits):
    rows, counts = split.test.ids.astype(int), truth.net.counts
    best = evaluation.perplexity(truth.theta[rows], truth.beta, counts[rows])
    assert 0.95 * best < evaluation.completion_perplexity(fits["lda"], split.test) < 1.2 * best


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: evaluation.split_documents(net, 20), "between 0 and 1"),
        (lambda net: evaluation.split_links(net.with_links(None)), "too few links"),
        (lambda net: evaluation.folds(net, 1), "k must be"),
        (lambda net: evaluation.auc([1], []), "one negative"),
        (lambda net: evaluation.auc([np.nan], [1]), "NaN"),
        (lambda net: evaluation.predictive_r2([1, 1], [1, 2]), "two different"),
    ],
)
def test_bad_input_names_its_cause(truth, call, cause):
    with pytest.raises(pt.InputError, match=cause):
        call(truth.net)

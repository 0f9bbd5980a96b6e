import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.models import itopic, lda
from ppl_topics.models.node_potentials import KnownTopics, SeedWords

WANTED = [2, 0, 1]  # the number that each planted topic is to get


@pytest.fixture(scope="module")
def truth():
    return pt.simulation.planted(90, 3, 40)


@pytest.fixture(scope="module")
def seeds(truth):
    words = (truth.beta - truth.beta.mean(0)).argsort(1)[:, -2:]
    return {k: truth.net.vocabulary[w].tolist() for k, w in zip(WANTED, words, strict=True)}


def agreement(fit, truth):
    return (fit.theta.argmax(1) == np.take(WANTED, truth.communities)).mean()


@pytest.mark.parametrize("method", ["em", "vb"])
def test_seeded_topics_keep_their_numbers(truth, seeds, method):
    fit = pt.fit(itopic, truth.net, topics=3, seed_words=seeds, method=method)
    assert agreement(fit, truth) > 0.97


def test_known_topics_number_the_rest(truth):
    fit = pt.fit(itopic, truth.net, topics=3, known_topics=dict(enumerate(WANTED)))
    assert agreement(fit, truth) > 0.97


def test_seed_words_equal_pseudo_counts_in_the_prior(truth, seeds):
    def model(net, topics):
        beta = blocks.topic_words(net, topics, 1.1)
        blocks.node_factor("seeds", net, beta, SeedWords(seeds, strength=0.5))
        blocks.words(net, blocks.doc_topics(net, topics), beta)

    net, tight = truth.net, pt.inference.EM(tol=1e-7)
    eta = pd.DataFrame(1.1, range(3), net.vocabulary)
    for topic, words in seeds.items():
        eta.loc[topic, words] += 0.5 * pd.Series(net.counts.sum(axis=0), net.vocabulary)[words]
    fit = pt.fit(model, net, topics=3, method=tight)
    np.testing.assert_allclose(
        fit.beta, pt.fit(lda, net, topics=3, eta=eta, method=tight).beta, atol=1e-3
    )


def test_a_known_topic_overrules_the_words_of_that_document_alone(truth, tmp_path):
    known = {id: WANTED[k] for id, k in zip(truth.net.ids[:30], truth.communities, strict=False)}
    known["0"] = WANTED[1]
    pt.fit(lda, truth.net, topics=3, known_topics=known).save(tmp_path / "fit")
    fit = pt.load(tmp_path / "fit")
    assert fit.theta[0, WANTED[1]] > 0.8
    again = fit.transform(truth.net.subset([50, 0]))
    np.testing.assert_allclose(again, fit.theta[[50, 0]], atol=0.01)
    renumbered = fit.transform(truth.net.counts[[60]])  # a new document that is called "0" too
    np.testing.assert_allclose(renumbered, fit.theta[[60]], atol=0.01)


def test_minibatches_add_up_to_the_same_factors(truth, seeds):
    from ppl_topics.inference import parts, tracing
    from ppl_topics.inference.parts import Part

    fit = pt.fit(itopic, truth.net, topics=3, seed_words=seeds, known_topics={3: 2, 80: 1})
    totals = pd.Series(0.0, ["seed_words", "known_topics"])
    with fit.opened() as problem:
        split = parts.split(problem)
        for rows in np.arange(90).reshape(3, 30):
            part = Part(split, rows, shared=1 / 3)
            sites = tracing.replay(part, part.taken(fit.estimate.point.latents)).sites
            totals += [tracing.log_density(sites[name]).item() for name in totals.index]
    np.testing.assert_allclose(totals, fit.log_joint()[totals.index], rtol=1e-5)


def test_known_topics_from_a_column_of_names_with_blanks(truth):
    names = np.array(["sport", "arts", "news"], object)[truth.communities]
    names[6:] = None
    net = pt.DocumentNetwork.from_counts(truth.net.counts, metadata={"Desk": names})
    fit = pt.fit(lda, net, topics=3, known_topics="desk")
    assert fit.options["known_topics"].names == ["arts", "news", "sport"]
    assert agreement(fit, truth) > 0.97


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        ({"seed_words": {0: ["zebra"]}}, "'zebra'"),
        ({"seed_words": "zebra"}, "by topic number"),
        ({"seed_words": {"sport": ["zebra"]}}, "topic numbers"),
        ({"known_topics": {0: 3}}, "from 0 to 2"),
        ({"known_topics": {"nobody": 1}}, "'nobody'"),
        ({"known_topics": "desk"}, "column 'desk'"),
    ],
)
def test_bad_hints_are_named(truth, hint, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(lda, truth.net, topics=3, **hint)


def test_a_few_unknown_words_or_ids_are_a_warning(truth, seeds):
    with pytest.warns(pt.DataWarning, match="zebra"):
        pt.fit(lda, truth.net, topics=3, seed_words=[[*seeds[0], "zebra"]])
    with pytest.warns(pt.DataWarning, match="nobody"):
        pt.fit(lda, truth.net, topics=3, known_topics=KnownTopics({"nobody": 1, 0: 2}))


def test_seeds_split_themes_that_would_share_a_topic():
    truth = pt.simulation.planted(200, 5, 120, purity=0.95)
    keep = (truth.communities < 3) | (np.arange(200) < 40)
    net, communities = truth.net.subset(keep), truth.communities[keep]
    distinct = (2 * truth.beta - truth.beta.sum(0)).argsort(1)[:, -2:]
    seeds = {0: net.vocabulary[distinct[3]], 1: net.vocabulary[distinct[4]]}
    found = pt.fit(lda, net, topics=4, seed_words=seeds).theta.argmax(1)
    assert (found[communities == 3] == 0).all()
    assert (found[communities == 4] == 1).all()

"""Merging and splitting recover planted topics, and leave the others as they were."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.results import corrections

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
TRUTH = pt.simulation.planted(200, 4, 120, purity=0.9)
ROWS = np.arange(200)
NET = pt.DocumentNetwork.from_counts(
    TRUTH.net.counts,
    TRUTH.net.links,
    vocabulary=[f"word{i}" for i in range(120)],
    metadata=pd.DataFrame(
        {
            "year": 2000 + ROWS // 50,
            "authors": [
                f"Name{'abcd'[k]}{'xyz'[row % 3]}, A." for row, k in enumerate(TRUTH.communities)
            ],
            "score": TRUTH.communities + 0.1 * np.sin(ROWS),
        }
    ),
)
KEYS = np.argsort(-TRUTH.beta, axis=1)[:, :3].tolist()
SEEDS = {topic: NET.vocabulary[keys].tolist() for topic, keys in enumerate(KEYS)}


def block_model(net, topics, *, weights):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    rates = pyro.sample("rates", dist.Gamma(2.0, 1.0).expand([topics, topics]).to_event(2))
    tilt = pyro.param("tilt", torch.zeros(topics))
    pyro.factor("tilted", -(tilt - torch.tensor(weights) * theta.mean(0)).square().sum())
    pyro.factor("rated", -(rates - theta.T @ theta / 100).square().sum())
    blocks.words(net, theta, beta)


def logit_words(net, topics):
    own = pyro.sample("own", dist.Normal(0.0, 3.0).expand([topics, 120]).to_event(2))
    blocks.words(net, blocks.doc_topics(net, topics), own.softmax(-1))


def keywords(net, topics, *, keys):
    beta = blocks.topic_words(net, topics)
    pairs = keys.items() if isinstance(keys, dict) else zip(range(topics), keys, strict=False)
    pyro.factor("keys", 20 * sum(beta[topic, own].log().sum() for topic, own in pairs))
    blocks.words(net, blocks.doc_topics(net, topics), beta)


def fitted(model=pt.models.lda, **options):
    """Its topics have the planted numbers."""
    return pt.fit(model, NET, topics=4, init={"theta": 0.96 * TRUTH.theta + 0.01}, **options)


def leading(fit):
    return fit.theta.argmax(axis=1)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (pt.models.itopic, {"method": pt.inference.EM(restarts=2)}),
        (pt.models.lda, {"method": "vb", "alpha": [0.1, 0.2, 0.3, 0.4]}),
        (pt.models.stm, {"prevalence": "year", "method": pt.inference.Auto(max_iter=15)}),
        (pt.models.dynamic, {"periods": 2, "method": pt.inference.Auto(max_iter=30)}),
        (pt.models.author_topic, {"method": pt.inference.Auto(max_iter=30)}),
        (pt.models.slda, {"response": "score", "method": pt.inference.Auto(max_iter=15)}),
        (pt.models.rtm, {"method": pt.inference.Auto(max_iter=15)}),
        (block_model, {"weights": [1.0, 2.0, 3.0, 4.0], "method": pt.inference.Auto(max_iter=30)}),
        (logit_words, {"method": pt.inference.Auto(max_iter=30)}),
    ],
)
def test_a_merge_holds_and_a_split_finds_the_planted_topics_again(model, options):
    merged = fitted(model, **options).merge_topics([2, 1])
    assert (leading(merged) == np.array([0, 1, 1, 2])[TRUTH.communities]).mean() > 0.95
    again = merged.split_topic(1)
    orders = np.array([[0, 1, 3, 2], [0, 3, 1, 2]])
    assert (leading(again) == orders[:, TRUTH.communities]).mean(axis=1).max() > 0.95


def test_priors_seeds_and_known_documents_follow_their_topics():
    eta = pd.DataFrame(1 + np.arange(1, 5)[:, None] * np.ones(120) / 10, columns=NET.vocabulary)
    known = dict(zip(NET.ids[:8], TRUTH.communities[:8], strict=True))
    fit = fitted(alpha=[1.1, 1.2, 1.4, 1.8], eta=eta, seed_words=SEEDS, known_topics=known)
    merged = fit.merge_topics([0, 1])
    assert merged.options["alpha"] == pytest.approx([1.15, 1.4, 1.8])
    assert merged.options["eta"]["word7"].tolist() == pytest.approx([1.15, 1.3, 1.4])
    assert merged.options["seed_words"].arguments()[0] == {
        0: SEEDS[0] + SEEDS[1],
        1: SEEDS[2],
        2: SEEDS[3],
    }
    again = merged.split_topic(0)
    seeds = again.options["seed_words"].arguments()[0]
    assert sorted([seeds[0], seeds[3]]) == sorted([SEEDS[0], SEEDS[1]])
    assert again.options["known_topics"].topics.tolist() == leading(again)[:8].tolist()
    assert pt.metrics.nmi(TRUTH.communities, again) > 0.95


def test_a_pattern_or_a_phrase_goes_to_the_half_that_has_its_words():
    seeds = [[f"*{own[0][1:]}", f"{own[1]} {own[2]}"] for own in (SEEDS[0], SEEDS[1])]
    again = fitted(seed_words=seeds).merge_topics([0, 1]).split_topic(0)
    assert sorted(again.options["seed_words"].arguments()[0].values()) == sorted(seeds)


def test_a_hold_is_kept_apart_from_known_topics(tmp_path, monkeypatch):
    monkeypatch.setattr(corrections, "_LEAST_KEPT", 2)  # so that the firmest hold is taken
    known = pt.potentials.KnownTopics({NET.ids[1]: 1}, strength=0.5)
    with pytest.warns(UserWarning, match="moved many"):
        fitted(known_topics=known).split_topic(0).save(tmp_path)
    split = pt.load(tmp_path)
    assert split.options["known_topics"].arguments() == known.arguments()
    assert set(split.options["held_topics"].topics) == {0, 4}


def test_a_users_own_option_is_renumbered_or_asked_for():
    merged = fitted(keywords, keys=KEYS).merge_topics([0, 1])
    assert merged.options["keys"] == [KEYS[0] + KEYS[1], KEYS[2], KEYS[3]]
    assert fitted(keywords, keys={2: KEYS[2]}).merge_topics([0, 1]).options["keys"] == {1: KEYS[2]}
    partly = fitted(keywords, keys=KEYS[:3])
    with pytest.raises(pt.InputError, match=r"tells its topics apart.*Pass any option"):
        partly.merge_topics([0, 1])
    merged = partly.merge_topics([0, 1], keys=[KEYS[0], KEYS[2]])
    assert (leading(merged) == np.array([0, 0, 1, 2])[TRUTH.communities]).mean() > 0.95


def test_names_and_the_record_survive_saving_and_the_first_fit_is_untouched(tmp_path, few_refits):
    fit = fitted()
    fit.topic_names, fit.topics_set_aside = {0: "Owls", 1: "Hawks", 3: "Seals"}, [3]
    automatic = fit.topic_names[2]
    fit.merge_topics([0, 1]).save(tmp_path / "fit.npz")
    merged = pt.load(tmp_path / "fit.npz")
    assert merged.topic_names.tolist() == ["Owls + Hawks", automatic, "Seals"]
    assert (merged.topics_set_aside, fit.topics_set_aside, fit.topics) == ([2], [3], 4)
    split = merged.split_topic(0)
    assert split.topic_names[[0, 3]].tolist() == ["Owls + Hawks (1)", "Owls + Hawks (2)"]
    text = (pt.write_results(split, tmp_path / "out") / "methods.md").read_text()
    assert "of 4 topics we merged topics 0 (Owls) and 1 (Hawks)" in text
    assert "of 3 topics we split topic 0 (Owls + Hawks)" in text
    assert "set aside topic 2 (Seals)" in text and "named 3 of the topics" in text


def test_topics_that_are_not_there_are_refused():
    fit = fitted()
    for topics in ([1], [1, 1], [1, 4], [-1, 0], [0, 1.5], None, [True, 0]):
        with pytest.raises(pt.InputError, match=r"two or more|no topic"):
            fit.merge_topics(topics)
    with pytest.raises(pt.InputError, match="no topic"):
        fit.split_topic([0, 1])
    with pytest.raises(pt.InputError, match="At least one"):
        fit.topics_set_aside = range(4)
    with pytest.raises(pt.InputError, match="colour"):
        fit.split_topic(0, colour=1)

"""Link and word prediction at 32 topics with defaults, beside tf-idf, topica and tomotopy; and
what learning from links costs."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import tomotopy
import topica
import torch
from sklearn.feature_extraction.text import TfidfTransformer

import ppl_topics as pt
from benchmarks.common import Row, best_time, main, network, seconds, step_time, timed
from ppl_topics import evaluation
from ppl_topics.results.prediction.topic_links import TopicLink

TOPICS = 32
# AUC and recall in the top 20 for unseen documents, and AUC for hidden links.
TARGETS = {"cora": (0.91, 0.43, 0.95), "citeseer": (0.95, 0.63, 0.97)}
OTHER_SETS = ("cora-abstracts", "cora-r", "vis")
USUAL_TOPICS = {"cora": 7, "vis": 17, "wikipedia": 14}


@cache
def split_of(name: str, by: str, seed: int) -> evaluation.Split:
    return getattr(evaluation, f"split_{by}")(network(name), seed=seed)


@cache
def fitted(model: str, name: str, by: str, seed: int) -> pt.Fit:
    return pt.fit(getattr(pt.models, model), split_of(name, by, seed).train, topics=TOPICS)


def mean_scores(model: str, name: str, by: str, seeds: range, using: str = "combined") -> pd.Series:
    scores = [
        evaluation.link_scores(fitted(model, name, by, s), split_of(name, by, s), using=using)
        for s in seeds
    ]
    return pd.concat(scores, axis=1).mean(axis=1)


def tokens(net: pt.DocumentNetwork) -> list[list[str]]:
    """The peers refuse an empty document, so one gets the first word."""
    words, counts = net.vocabulary.to_numpy(), net.counts
    rows = (slice(*counts.indptr[row : row + 2]) for row in range(len(net)))
    return [
        words[counts.indices[row]].repeat(counts.data[row].astype(int)).tolist() or [words[0]]
        for row in rows
    ]


def cosine(split: evaluation.Split) -> np.ndarray:
    weigh = TfidfTransformer(sublinear_tf=True).fit(split.train.counts).transform
    return (weigh((split.test or split.train).counts) @ weigh(split.train.counts).T).toarray()


@cache
def topica_fit(name: str, quick: bool) -> tuple[float, Any]:
    train = split_of(name, "documents", 0).train
    documents, model = tokens(train), topica.RTM(TOPICS)
    links = [(int(i), int(j)) for i, j in zip(*train.links.nonzero(), strict=True) if i < j]
    options = {"iters": 2} if quick else {}
    return timed(lambda: model.fit(documents, links, progress=False, **options))[0], model


def topica_scores(name: str, quick: bool) -> np.ndarray:
    split, (_, model) = split_of(name, "documents", 0), topica_fit(name, quick)
    scores = np.zeros(split.hidden.shape)
    for row, words in zip(scores, tokens(split.test), strict=True):
        targets, chances = zip(*model.suggest_links(words, top_n=len(row)), strict=True)
        row[list(targets)] = chances
    return scores


@cache
def tomotopy_fit(name: str, quick: bool) -> tuple[Any, list[Any]]:
    split, model = split_of(name, "documents", 0), tomotopy.LDAModel(k=TOPICS, seed=1)
    for words in tokens(split.train):
        model.add_doc(words)
    model.train(20 if quick else 500, workers=1)
    return model, [model.make_doc(words) for words in tokens(split.test)]


def tomotopy_scores(name: str, quick: bool) -> np.ndarray:
    """Its proportions, through the same regression that `lda` gets."""
    model, unseen = tomotopy_fit(name, quick)
    theta = np.array([document.get_topic_dist() for document in model.docs], float)
    link = TopicLink.by_regression(theta, split_of(name, "documents", 0).train.links)
    new = torch.tensor(np.array(model.infer(unseen, workers=1)[0]))
    return link.blocks(new)(slice(0, len(new)))


def quality(name: str, quick: bool) -> Iterator[Row]:
    """Means over some splits; topica and tomotopy are run on the first."""
    seeds = range(3 if name in TARGETS and not quick else 1)
    targets = [f"≥ {value}" for value in TARGETS.get(name, ())] or ["", "", ""]
    lines = [
        ("documents", "auc", "a fifth of the documents unseen: AUC"),
        ("documents", "recall", "the same: recall in the top 20"),
        ("links", "auc", "15% of the links hidden: AUC"),
    ]
    results = {}
    for by in ("documents", "links"):
        ours = {model: mean_scores(model, name, by, seeds) for model in ("rtm", "itopic")}
        splits = [split_of(name, by, seed) for seed in seeds]
        peers = {
            "tf-idf cosine": sum(evaluation.link_scores(cosine(s), s) for s in splits) / len(splits)
        }
        if by == "documents" and name in TARGETS:
            for peer, scores in ("topica", topica_scores), ("tomotopy", tomotopy_scores):
                peers[peer] = evaluation.link_scores(scores(name, quick), splits[0])
        results[by] = ours, peers
    for (by, measure, work), target in zip(lines, targets, strict=True):
        cells = (
            ", ".join(f"{who} {scores[measure]:.3f}" for who, scores in side.items())
            for side in results[by]
        )
        yield Row(f"{name}, {work}", *cells, target=target)


def ranks(name: str, quick: bool) -> Iterator[Row]:
    seeds, found = range(3 if name in TARGETS and not quick else 1), {}
    for model in ("rtm", "lda"):
        words = [
            evaluation.word_rank(
                fitted(model, name, "documents", s), split_of(name, "documents", s), using="topics"
            )
            for s in seeds
        ]
        links = mean_scores(model, name, "documents", seeds, "topics")["rank"]
        found[model] = {"links": links, "words": np.mean(words)}
    for what, ours in found["rtm"].items():
        theirs = found["lda"][what]
        work = f"{name}, topics alone: predictive rank of {what}"
        yield Row(work, f"rtm {ours:.0f}", f"LDA + regression {theirs:.0f}", target="lower")


def speed(name: str, quick: bool) -> Iterator[Row]:
    split, fit = split_of(name, "documents", 0), fitted("rtm", name, "documents", 0)
    if name in TARGETS:
        ours = timed(lambda: pt.fit(pt.models.rtm, split.train, topics=TOPICS))[0]
        theirs, _ = topica_fit(name, quick)
        peer, ratio = f"topica {seconds(theirs)}", f"{theirs / ours:.1f}×"
        yield Row(f"{name}: the rtm fit", seconds(ours), peer, ratio, "≥ 10×")
    model, unseen = tomotopy_fit(name, quick)
    ours = best_time(lambda: fit.suggest_links(split.test))
    theirs = best_time(lambda: model.infer(unseen, workers=torch.get_num_threads()))
    peer, ratio = f"tomotopy's infer {seconds(theirs)}", f"{theirs / ours:.1f}×"
    yield Row(
        f"{name}: suggest_links, {len(unseen)} documents", seconds(ours), peer, ratio, "≥ 10×"
    )
    text = " ".join(tokens(split.test)[0])
    one = best_time(lambda: fit.suggest_links(text))
    yield Row(f"{name}: suggest_links, one document", seconds(one), target="≤ 20 ms")


def growth(quick: bool) -> Row:
    """Every document's top ten on a planted network, and at ten times its size."""
    times = []
    for size in (100, 1_000) if quick else (4_000, 40_000):
        net = pt.simulation.planted(size, 10, 5_000, length=60).net
        fit = pt.fit(pt.models.itopic, net, topics=10)
        took, table = timed(lambda fit=fit: fit.suggest_links(top=10, explain=False))
        times.append(took)
    exact = fit.suggest_links(top=10, sources=net.ids[::40], explain=False)
    kept = len(exact.merge(table, on=["source", "target"])) / len(exact)
    return Row(
        f"suggest_links for each of {size:,} planted documents",
        f"{seconds(times[1])}, with {kept:.1%} of the exact top ten",
        f"{seconds(times[0])} for a tenth as many",
        f"{times[1] / times[0]:.0f}×",
        "≤ 15×, ≥ 95%",
    )


def costs(name: str, quick: bool) -> Iterator[Row]:
    """Of learning a strength, beside a fit of `itopic`. Each time is the better of two."""
    net, topics, times = network(name), USUAL_TOPICS[name], []
    for _ in range(1 if quick else 2):
        usual, fit = timed(lambda: pt.fit(pt.models.itopic, net, topics=topics))
        choice, _ = timed(lambda: pt.fit(pt.models.link_choice, net, topics=topics))
        times.append((usual, choice, timed(fit.link_strength)[0]))
    usual, choice, strength = np.min(times, 0)
    for work, time, target in (("`link_choice`", choice, 3), ("`link_strength`", strength, 10)):
        peer, ratio = f"`itopic` {seconds(usual)}", f"{time / usual:.1f}× its time"
        yield Row(f"{name}, {topics} topics: {work}", seconds(time), peer, ratio, f"≤ {target}×")


def choice_growth(quick: bool) -> Row:
    """Ten times the documents have ten times the links, and a hundred times the pairs."""
    sizes = (100, 1_000) if quick else (2_000, 20_000)
    nets = [pt.simulation.planted(size, 10, 2_000, length=60).net for size in sizes]
    small, large = (step_time(pt.models.link_choice, net, 10, strength=5.0) for net in nets)
    work = f"A step of `link_choice` on {sizes[1]:,} planted documents"
    peer = f"{seconds(small)} for a tenth as many"
    return Row(work, seconds(large), peer, f"{large / small:.0f}×", "≤ 15×")


def measure(quick: bool = False) -> Iterator[Row]:
    work = [
        (quality, (*TARGETS, *OTHER_SETS)),
        (ranks, ("cora", "cora-r")),
        (speed, ("cora", "citeseer", "cora-abstracts")),
        (costs, tuple(USUAL_TOPICS)),
    ]
    for part, names in work:
        for name in names[: 1 if quick else None]:
            yield from part(name, quick)
    yield growth(quick)
    yield choice_growth(quick)


if __name__ == "__main__":
    main(measure)

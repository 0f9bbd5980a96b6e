"""How well the marks for a topic's top words agree with ratings of real topics.

`topic_ratings.csv` holds the top words of topics from `draw`: itopic with 20 topics, lda with 50,
sklearn-nmf and sklearn-lda with 30, and tomotopy with 40. The ratings are model-labelled: a
language model read the lists shuffled, without their tool or any statistic, and called each
specific, vague or unnameable. `cora-pl` played no part in choosing the rules. Nor did batch 2,
which is of itopic and lda with seed 1, and was drawn and rated after the rules were fixed.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks.common import Row, main, network
from ppl_topics.data.repeats import copy_groups
from ppl_topics.report import cautions

CORPORA = ("vis", "cora-abstracts", "wikipedia", "m10", "poliblog", "newsgroups", "cora-pl")
RATINGS = Path(__file__).with_name("topic_ratings.csv")


@cache
def corpus(name: str) -> Any:
    net = network(name)
    return net.subset(np.arange(0, len(net), 6)) if name == "newsgroups" else net


def topic_words(tool: str, net: Any, topics: int, seed: int) -> np.ndarray:
    """Ten words for each topic, ranked as the tool's own users see them."""
    from sklearn.decomposition import NMF, LatentDirichletAllocation
    from sklearn.feature_extraction.text import TfidfTransformer

    words = net.vocabulary.to_numpy()
    if tool in pt.models.BUILT_IN:
        return (
            pt.fit(pt.models.BUILT_IN[tool], net, topics=topics, seed=seed).top_words().to_numpy()
        )
    if tool == "tomotopy":
        import tomotopy

        model = tomotopy.LDAModel(k=topics, seed=seed)
        for row in np.split(np.arange(net.counts.nnz), net.counts.indptr[1:-1]):
            model.add_doc(words[net.counts.indices[row]].repeat(net.counts.data[row].astype(int)))
        model.train(200, workers=1)
        return np.array([[word for word, _ in model.get_topic_words(k)] for k in range(topics)])
    if tool == "sklearn-nmf":
        weighted = TfidfTransformer().fit_transform(net.counts)
        found = NMF(topics, max_iter=60, random_state=seed).fit(weighted)
    else:
        found = LatentDirichletAllocation(topics, max_iter=5, random_state=seed).fit(net.counts)
    return words[np.argsort(-found.components_, axis=1)[:, :10]]


def draw(tool: str, topics: int, kept: int = 15, seed: int = 0) -> Iterator[tuple[str, str, str]]:
    """Some topics at random from a fit of each corpus, to be rated."""
    rng = np.random.default_rng(seed)
    for name in CORPORA:
        for row in rng.permutation(topic_words(tool, corpus(name), topics, seed))[:kept]:
            yield name, tool, " ".join(row)


def is_marked(name: str, lists: pd.Series) -> np.ndarray:
    net = corpus(name)
    counts = net.counts[np.unique(copy_groups(net.counts))]
    columns = np.array([net.word_positions(words.split()) for words in lists])
    if (columns < 0).any():
        raise ValueError(f"Some rated words are no longer read from {name}: rate new topics.")
    is_loose = cautions.association(counts, columns) < cautions.LEAST_ASSOCIATION
    is_stock = cautions.burstiness(counts, columns) < cautions.LEAST_BURSTINESS
    return is_loose | is_stock | (cautions.words_of_one_document(counts, columns).sum(axis=1) > 1)


def measure(quick: bool) -> list[Row]:
    table = pd.read_csv(RATINGS)
    table = table[table["corpus"] == "poliblog"] if quick else table
    marked = table.groupby("corpus")["words"].transform(lambda lists: is_marked(lists.name, lists))
    parts = {
        "all": table["corpus"].notna(),
        "our own fits": table["tool"].isin(pt.models.BUILT_IN),
        "`newsgroups`": table["corpus"] == "newsgroups",
        "`cora-pl`, held out": table["corpus"] == "cora-pl",
        "our later fits, held out": table["batch"] == 2,
    }
    rows = []
    for part, chosen in parts.items():
        for rating, target in [("unnameable", "≥ 70%"), ("vague", ""), ("specific", "< 10%")]:
            if len(found := marked[chosen & (table["rating"] == rating)]):
                result = f"{found.mean():.0%} ({found.sum()} of {len(found)})"
                rows.append(Row(f"Marked, of those rated {rating}: {part}", result, target=target))
    return rows


if __name__ == "__main__":
    main(measure)

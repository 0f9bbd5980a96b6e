"""Whether bibliographic coupling helps the default fit where citations are sparse.

A labelled set is thinned as a narrow search would thin it: a sample of its papers is kept, with
all their references. Exports have no labels, so they are scored on held-out words.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks.common import DATA, Row, main

EXPORTS = Path(os.environ.get("PPL_TOPICS_EXPORTS", DATA.parent / "exports"))
NETWORKS = ("citations", "citations,coupling")


def labelled_tables():
    vis = pd.read_csv(DATA / "vis/papers.csv").rename(columns={"Conference": "label"})
    cora = pd.read_csv(DATA / "cora-abstracts/documents.csv", dtype=str)
    links = pd.read_csv(DATA / "cora-abstracts/links.csv", dtype=str)
    cora["references"] = cora["id"].map(links.groupby("source")["target"].agg(list))
    return {"vis": vis.dropna(subset="label"), "cora-abstracts": cora.dropna(subset="label")}


def uncited(net):
    return np.mean(net.citations.sum(axis=0) + net.citations.sum(axis=1) == 0)


def thinned_row(name, table, share, seeds):
    scores, alone = [], []
    for seed in range(seeds):
        part = table.sample(frac=share, random_state=seed)
        nets = [pt.read_network(part, network=network) for network in NETWORKS]
        labels = nets[0].metadata["label"]
        fits = [pt.fit(pt.models.itopic, n, topics=labels.nunique(), seed=seed) for n in nets]
        scores.append([pt.metrics.nmi(labels, fit) for fit in fits])
        alone.append(uncited(nets[0]))
    plain, coupled = np.array(scores).T
    error = np.std(coupled - plain, ddof=1) / np.sqrt(seeds)
    return Row(
        f"{name}, {share:.0%} of the papers, {np.mean(alone):.0%} without a citation: NMI",
        f"{coupled.mean():.3f}",
        f"citations alone: {plain.mean():.3f}",
        f"{(coupled - plain).mean():+.3f} ± {error:.3f}",
    )


def export_row(path, seeds):
    nets = [pt.read_network(path, network=network) for network in NETWORKS]
    topics, scores = min(10, len(nets[0]) // 4), []
    for seed in range(seeds):
        scores.append([])
        for net in nets:
            train, held = pt.evaluation.split_words(net, seed=seed)
            fit = pt.fit(pt.models.itopic, train, topics=topics, seed=seed)
            scores[-1].append(pt.evaluation.perplexity(fit.theta, fit.beta, held))
    plain, coupled = np.mean(scores, axis=0)
    return Row(
        f"{path.name}, {len(nets[0]):,} papers, {uncited(nets[0]):.0%} without a citation: "
        "held-out perplexity",
        f"{coupled:,.0f}",
        f"citations alone: {plain:,.0f}",
        f"{coupled / plain - 1:+.1%}",
    )


def measure(quick: bool = False) -> list[Row]:
    seeds = 2 if quick else 8
    with warnings.catch_warnings(action="ignore"):
        rows = [
            thinned_row(name, table, share, seeds)
            for name, table in labelled_tables().items()
            for share in ([0.15] if quick else [0.15, 0.25, 0.4, 0.7])
        ]
        cited = [p for p in sorted(EXPORTS.iterdir()) if pt.read_network(p).references is not None]
        return rows + [export_row(path, min(seeds, 3)) for path in cited]


if __name__ == "__main__":
    main(measure)

"""The iTopicModel paper's Tables IV–VI, on the data at hand.

The paper's settings are its EM with fixed neighbours from random starts, alpha = eta = 1, link
weight 1, and NetPLSA's λ = 1/2. Its LDA is a Gibbs sampler, so tomotopy stands in for that.
"""

import warnings

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks import peers
from benchmarks.common import Row, main, network
from ppl_topics import link_builders, metrics
from ppl_topics.inference import EM

_PLAIN = EM(max_iter=300, neighbours="fixed")
_PAPER = {
    "plsa": {"method": _PLAIN},
    "netplsa": {"method": EM(max_iter=300), "lam": 0.5},
    "itopic": {"method": _PLAIN, "link_weight": 1},
}


def _clusters(name, net, topics, seed, paper):
    if paper and name == "lda":
        return peers.tomotopy_lda(net.counts, topics, 200, seed)[1].argmax(axis=1)
    options = {"alpha": 1, "eta": 1, "init": "random", **_PAPER[name]} if paper else {}
    return metrics.hard_clusters(
        pt.fit(getattr(pt.models, name), net, topics=topics, seed=seed, **options)
    )


def _row(work, name, net, labels, seeds):
    cells = []
    for paper in (False, True):
        runs = [_clusters(name, net, pd.Series(labels).nunique(), seed, paper) for seed in seeds]
        scores = np.mean(
            [[metrics.nmi(labels, run), metrics.modularity(net, run)] for run in runs], 0
        )
        cells.append("NMI {:.2f}, Q {:.2f}".format(*scores))
    return Row(work, cells[0], f"the paper's settings: {cells[1]}")


def _vis():
    """Titles only, as in the paper. An author's label is the venue of most of their papers."""
    papers = network("vis")
    venues = papers.metadata["Conference"]
    titles = pt.DocumentNetwork.from_texts(papers.titles, ids=papers.ids, metadata=papers.metadata)
    authors = link_builders.author_network(titles, papers.columns["authors"], min_papers=3)
    return (
        papers,
        titles,
        authors,
        venues,
        (authors.members @ pd.get_dummies(venues).to_numpy(float)).argmax(1),
    )


def measure(quick: bool = False) -> list[Row]:
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    seeds = range(1 if quick else 5)
    papers, titles, authors, venues, author_venues = _vis()
    cora = network("cora")
    cited = titles.with_links(papers.link_sets["links"])
    rows = [
        _row(f"IV, V: {data}, `{name}`", name, net, labels, seeds)
        for data, net, labels in [
            ("vis authors", authors, author_venues),
            ("vis titles and citations", cited, venues),
            ("cora", cora, cora.metadata["label"]),
        ][: 1 if quick else 3]
        for name in ("plsa", "lda", "netplsa", "itopic")
    ]
    for kind, links in [
        ("citations", papers.link_sets["links"]),
        ("shared authors", link_builders.shared_authors(papers, top=10)),
        ("shared words", link_builders.shared_words(titles, top=10)),
    ]:
        net = titles.with_links(links)
        work = f"VI: vis titles, {kind} (Corr {metrics.link_text_correlation(net):.2f}), `itopic`"
        rows.append(_row(work, "itopic", net, venues, seeds))
    return rows


if __name__ == "__main__":
    main(measure)

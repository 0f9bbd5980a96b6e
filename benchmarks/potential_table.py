"""Every built-in potential on every linked data set: link gain, perplexity and NMI. Untimed."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

import ppl_topics as pt
from benchmarks.common import Row, main, network

TOPICS = {
    "cora": 7,
    "citeseer": 6,
    "cora-abstracts": 7,
    "cora-r": 10,
    "cora-pl": 9,
    "m10": 10,
    "webkb-wisconsin": 5,
    "vis": 12,
    "wikipedia": 14,
    "facebook": 4,
}
DIGITS = {"link_gain": 2, "perplexity": 0, "nmi": 2}  # a smaller gap is a tie
RIVALS = {"lda": (pt.models.lda, {})} | {
    name: (pt.models.itopic, {"potential": getattr(pt.potentials, name)})
    for name in pt.potentials.__all__
    if name.islower()
}


def _scores(name):
    net, topics = network(name), TOPICS[name]
    table = pt.compare(RIVALS, net, topics=topics, on="links", splits=1).assign(nmi=np.nan)
    if "label" in net.metadata:
        for rival, (model, options) in RIVALS.items():
            fit = pt.fit(model, net, topics=topics, **options)
            table.loc[rival, "nmi"] = pt.metrics.nmi(net.metadata["label"], fit)
    return table[["link_gain", "perplexity", "nmi"]].round(DIGITS)


def _against_the_default(tables):
    """A potential should be the default if it is ahead on all three, on most of the sets."""
    for rival in [name for name in RIVALS if name != "same_topic"]:
        gaps = pd.DataFrame([table.loc[rival] - table.loc["same_topic"] for table in tables])
        wins, labelled = gaps * [1, -1, 1] > 0, gaps["nmi"].count()
        links, words, nmi = wins.sum()
        yield Row(
            f"Sets on which `{rival}` beats `same_topic`",
            f"links {links} and words {words} of {len(gaps)}; "
            f"NMI {nmi} and all three {wins.all(axis=1).sum()} of {labelled}",
        )


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    tables = []
    for name in ["webkb-wisconsin"] if quick else TOPICS:
        tables.append(_scores(name))
        for rival, gain, perplexity, nmi in tables[-1].itertuples():
            clusters = "" if np.isnan(nmi) else f"; {nmi:.2f}"
            yield Row(f"{name}, `{rival}`", f"{gain:.2f}; {perplexity:,.0f}{clusters}")
    yield from _against_the_default(tables)


if __name__ == "__main__":
    main(measure)

"""Every built-in potential on every linked data set: link gain, perplexity and NMI. Untimed."""

import warnings
from collections.abc import Iterator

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
RIVALS = {"lda": (pt.models.lda, {})} | {
    name: (pt.models.itopic, {"potential": getattr(pt.potentials, name)})
    for name in pt.potentials.__all__
    if name.islower()
}


def _scores(name):
    net, topics = network(name), TOPICS[name]
    table = pt.compare(RIVALS, net, topics=topics, on="links", splits=1)
    for rival, row in table.iterrows():
        ours = f"{row['link_gain']:.2f}; {row['perplexity']:,.0f}"
        if "label" in net.metadata:
            model, options = RIVALS[rival]
            fit = pt.fit(model, net, topics=topics, **options)
            ours += f"; {pt.metrics.nmi(net.metadata['label'], fit):.2f}"
        yield Row(f"{name}, `{rival}`", ours)


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    for name in list(TOPICS)[: 1 if quick else None]:
        yield from _scores(name)


if __name__ == "__main__":
    main(measure)

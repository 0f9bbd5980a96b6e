import numpy as np
import pytest

import ppl_topics as pt


@pytest.fixture(scope="package")
def truth():
    return pt.simulation.planted(240, 4, 150, length=40, homophily=0.95)


@pytest.fixture(scope="package")
def split(truth):
    net = truth.net
    titles = {"title": [f"Title {id}" for id in net.ids]}
    words = [f"word{word}" for word in np.arange(150)]
    named = pt.DocumentNetwork.from_counts(net.counts, net.links, vocabulary=words, metadata=titles)
    return pt.evaluation.split_documents(named)


@pytest.fixture(scope="package")
def fits(split):
    models = {"lda": pt.models.lda, "itopic": pt.models.itopic, "rtm": pt.models.rtm}
    return {name: pt.fit(model, split.train, topics=4) for name, model in models.items()}

"""Models that the library has never seen, each awkward to split in its own way."""

from functools import cache

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics.models import blocks, potentials

TOPICS = 3


@cache
def network(documents=90):
    """Undirected and directed links, link columns, a response, and documents without words."""
    truth = pt.simulation.planted(documents, TOPICS, 40, length=30, degree=3, seed=1)
    rng = np.random.default_rng(2)
    pairs = rng.integers(documents, size=(2 * documents, 2))
    cites = pd.DataFrame(pairs[pairs[:, 0] != pairs[:, 1]], columns=["source", "target"])
    cites["weight"] = rng.uniform(0.5, 2, len(cites))
    cites["kind"] = rng.choice(["a", "b", "c"], len(cites), p=[0.03, 0.47, 0.5])
    rating = truth.theta @ [1.0, -1.0, 3.0] + rng.normal(0, 0.3, documents)
    rating[::7] = np.nan
    counts = sparse.diags_array((np.arange(documents) % 40 != 5) * 1.0) @ truth.net.counts
    net = pt.DocumentNetwork.from_counts(counts, metadata={"rating": rating})
    sets = {
        "friends": truth.net.link_sets["links"],
        "cites": net.with_links(cites, directed=True).link_sets["links"],
    }
    return net._replace(link_sets=sets)


def tables(net, topics):
    beta = blocks.topic_words(net, topics, 1.1)
    theta = blocks.doc_topics(net, topics, 1.2)
    blocks.words(net, theta, beta)
    return theta, beta


def raw_sites(net, topics, *, anchors):
    theta, beta = tables(net, topics)
    blocks.link_factor("links", net, theta, potentials.quadratic, weight=2.0)
    blocks.node_factor("anchored", net, theta, lambda x: -(x - anchors).square().sum(-1))
    weights = pyro.sample("weights", dist.Normal(torch.zeros(topics), 2.0).to_event(1))
    offset = pyro.sample("offset", dist.Normal(torch.zeros(len(net)), 0.2).to_event(1))
    rating = torch.tensor(net.metadata["rating"].to_numpy()).to(theta)
    known = rating.isfinite()
    with pyro.plate("rated", int(known.sum())):
        mean = (theta @ weights + offset)[known]
        pyro.sample("rating", dist.Normal(mean, 0.5), obs=rating[known])
    pyro.factor("apart", -5 * (beta @ beta.T).triu(1).sum())
    pyro.factor("sharp", 0.3 * theta.square().sum())
    pyro.deterministic("first_topic", theta[:, 0])


def by_hand(net, topics):
    theta, _ = tables(net, topics)
    links = net.links.tocoo()
    pyro.factor("alike", (theta[links.row] * theta[links.col]).sum())
    total = torch.tensor(net.links.toarray()).to(theta) @ theta
    with pyro.plate("documents", len(net)):
        pyro.factor(
            "like_neighbours", -(theta - total / (total.sum(-1, True) + 1)).square().sum(-1)
        )


def learned(net, topics):
    theta, _ = tables(net, topics)
    logits = pyro.param("affinity", lambda: torch.eye(topics))

    def affinity(source, target, kind):
        return ((source @ logits.softmax(-1)) * target).sum(-1).log() * (1 + kind)

    blocks.observed_links("cites", net, theta, affinity, network="cites")
    pyro.factor("small", -logits.square().sum())


def guided(net, topics):
    theta, beta = tables(net, topics)
    potential = potentials.affinity + potentials.robust
    blocks.link_factor("links", net, theta, potential, weight=0.5, network="friends")
    blocks.node_factor("known", net, theta, potentials.KnownTopics({"3": 0, "4": 1, "50": 2}))
    blocks.node_factor("seeds", net, beta, potentials.SeedWords({0: ["7", "8"]}))


def balanced(net, topics):
    theta, _ = tables(net, topics)
    pyro.factor("balance", 50 * theta.mean(0).log().sum())


def two_hops(net, topics):
    theta, _ = tables(net, topics)
    links = torch.tensor(net.links.toarray()).to(theta)
    with pyro.plate("documents", len(net)):
        pyro.factor("far", 0.1 * (theta * (links @ links @ theta)).sum(-1))


def by_position(net, topics):
    theta, _ = tables(net, topics)
    pyro.factor("tenth", theta[9, 0].log())


def choosing(net, topics):
    pt.models.link_choice(net, topics)


def by_size(net, topics):
    theta, _ = tables(net, topics)
    blocks.link_factor("links", net, theta, potentials.quadratic, weight=100 / len(net))


def splittable():
    rows = np.random.default_rng(3).dirichlet(np.ones(TOPICS), len(network()))
    by_id = pd.DataFrame(1 + rows, network().ids)[::-1]
    return {
        "lda": (pt.models.lda, {}),
        "itopic": (pt.models.itopic, {"alpha": by_id, "link_weight": {"friends": 2, "cites": 0.5}}),
        "netplsa": (pt.models.netplsa, {"lam": 0.6, "alpha": 1.5}),
        "rtm": (pt.models.rtm, {"rho": 300}),
        "sigmoid rtm": (pt.models.rtm, {"link": "sigmoid", "rho": 300}),
        "slda": (pt.models.slda, {"response": "rating"}),
        "raw sites": (raw_sites, {"anchors": torch.tensor(rows)}),
        "by hand": (by_hand, {}),
        "learned": (learned, {}),
        "guided": (guided, {}),
    }

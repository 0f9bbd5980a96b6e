"""A degree-corrected Poisson block model (Karrer and Newman, 2011) on the documents' topics.

The links from i to j are Poisson, with mean u_i · rates · u_j, where u = popularity * theta.
The absent links add up in closed form, so the cost grows with the links alone.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    rates = pyro.sample("rates", dist.Gamma(1.1, 1.0).expand([topics, topics]).to_event(2))
    with blocks.documents(net, "popularity"):
        u = pyro.sample("popularity", dist.Gamma(3.0, 2.0))[..., None] * theta
    blocks.observed_links("links", net, u, lambda i, j: ((i @ rates) * j).sum(-1).log())
    whole = u.sum(0)
    pyro.factor("non_links", -(1 if net.directed else 0.5) * whole @ rates @ whole)

"""Topic proportions as the softmax of normal scores, around a learned mean.

Any site that is not a simplex, here "mean" and "scores", is fitted with no further work. The
spread is fixed: a learned one has no joint maximum with the scores, since it can shrink to 0.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks, potentials


def model(net, topics, *, spread=2.0):
    beta = blocks.topic_words(net, topics)
    mean = pyro.sample("mean", dist.Normal(0.0, 0.3).expand([topics]).to_event(1))
    with blocks.documents(net, "scores"):
        scores = pyro.sample("scores", dist.Normal(mean, spread).to_event(1))
    theta = scores.softmax(-1)
    blocks.link_factor("links", net, theta, potentials.dirichlet)
    blocks.words(net, theta, beta)

"""Topic proportions as the softmax of normal scores, written without `blocks.logistic_normal`.

The spread has no joint maximum with the scores, since it can shrink to 0. `pt.fit` sees that, and
integrates the scores out.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics):
    beta = blocks.topic_words(net, topics)
    mean = pyro.sample("mean", dist.Normal(0.0, 0.3).expand([topics]).to_event(1))
    spread = pyro.sample("spread", dist.HalfNormal(2.0))
    with blocks.documents(net, "scores"):
        scores = pyro.sample("scores", dist.Normal(mean, spread).to_event(1))
    theta = scores.softmax(-1)
    blocks.link_factor("links", net, theta)
    blocks.words(net, theta, beta)

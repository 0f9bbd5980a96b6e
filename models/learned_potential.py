"""A neural potential: a small network scores each pair of documents.

The links are observed as choices, so it needs no normaliser. Its weights have normal priors.
"""

import pyro
import pyro.distributions as dist
import torch

from ppl_topics import blocks


def model(net, topics, *, hidden=4):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    inner = pyro.sample("inner", dist.Normal(0.0, 2.0).expand([2 * topics, hidden]).to_event(2))
    outer = pyro.sample("outer", dist.Normal(0.0, 2.0).expand([hidden]).to_event(1))

    def network(source, target):
        features = torch.cat([source * target, (source - target).square()], -1)
        return (features @ inner).tanh() @ outer

    blocks.link_choice("links", net, theta, network)

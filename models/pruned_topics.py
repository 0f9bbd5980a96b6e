"""A prior that empties the topics that are not needed. Ask for more than you expect.

A document pays `price` times the log of a topic's overall weight for being in it. Splitting a
topic in two then costs each of its documents `price * log 2`, which only a real difference in
their words repays. A higher price leaves fewer topics: try `--option price=8`.
"""

import pyro
import pyro.distributions as dist
import torch

from ppl_topics import blocks


def model(net, topics, *, price=4.0):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    weights = pyro.sample("weights", dist.Dirichlet(torch.full([topics], 1.1)))
    blocks.node_factor("price", net, theta, lambda rows: rows @ weights.log(), weight=price)
    blocks.words(net, theta, beta)

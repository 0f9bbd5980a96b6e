"""A fixed share of every document comes from the corpus's overall word frequencies.

Common words then need no topic, and the topics' top words become more telling. Set the share
with `--option share=0.5`.
"""

import torch

from ppl_topics import blocks, potentials
from ppl_topics.models import priors


def frequencies(net):
    counts = net.counts.sum(axis=0) + 1.0
    return counts / counts.sum()


def model(net, topics, *, share=0.3):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta, potentials.dirichlet)
    # `default` remembers the fitted corpus's figures for new documents and minibatches.
    common = torch.as_tensor(priors.default("frequencies", frequencies, net)).to(beta)
    blocks.words(net, theta, (1 - share) * beta + share * common)

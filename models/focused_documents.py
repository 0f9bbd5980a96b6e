"""A node potential: a reward for documents that keep to few topics.

A Dirichlet concentration below 1 would ask for the same, but leaves no mode to find. This reward
is bounded, so EM can climb it. Set its strength with `--option focus=10`.
"""

from ppl_topics import blocks, potentials


def purity(theta):
    """One log score for each row: the chance that two of its words share a topic."""
    return theta.square().sum(-1)


def model(net, topics, *, focus=5.0):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    blocks.node_factor("focus", net, theta, purity, weight=focus)
    blocks.link_factor("links", net, theta, potentials.robust)
    blocks.words(net, theta, beta)

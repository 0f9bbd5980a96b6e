"""Signed links: friends are drawn to the same topics, and foes to different ones.

Give the links a column `sign`, of 1 or -1. The score is bounded, so foes cannot part for ever.
"""

from ppl_topics import blocks, potentials


def signed(source, target, sign=1.0):
    return sign * potentials.hellinger(source, target)


def model(net, topics, *, link_weight=None):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta, signed, weight=link_weight)
    blocks.words(net, theta, beta)

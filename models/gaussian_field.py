"""A Gaussian field on the logits, as in a conditional autoregression.

The weight is the precision that each link adds. The logits' covariance is learned.
"""

from ppl_topics import blocks, potentials


def model(net, topics, *, prevalence=None, link_weight=0.3):
    beta = blocks.topic_words(net, topics)
    theta = blocks.logistic_normal(net, topics, blocks.regression(net, topics, prevalence))
    logits = theta.log() - theta.log().mean(-1, keepdim=True)
    blocks.link_factor("links", net, logits, potentials.quadratic, weight=link_weight)
    blocks.words(net, theta, beta)

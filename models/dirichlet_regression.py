"""Dirichlet-multinomial regression (Mimno and McCallum, 2008): metadata sets each prior.

Give a formula with `--prevalence "year + venue"`, and see `fit.table("prevalence_coefficients")`.
"""

from ppl_topics import blocks


def model(net, topics, *, prevalence=None, link_weight=None):
    beta = blocks.topic_words(net, topics)
    alpha = blocks.regression(net, topics, prevalence).exp()
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.link_factor("links", net, theta, weight=link_weight)
    blocks.words(net, theta, beta)

"""A potential with parameters: how often each topic's links stay within the topic.

The others go to any topic alike, so the score is a normalised probability whatever is learned.
A learned shape needs that, or it just raises every score. See `fit.values["loyalty"]`.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics, *, link_weight=None):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    loyalty = pyro.sample("loyalty", dist.Beta(2.0, 2.0).expand([topics]).to_event(1))

    def stay_or_wander(source, target):
        return (source * (loyalty * target + (1 - loyalty) / topics)).sum(-1).log()

    blocks.link_factor("links", net, theta, stay_or_wander, weight=link_weight)
    blocks.words(net, theta, beta)

"""A strength for each topic: some fields cite themselves more than others do.

See `fit.table("strengths")`, and `fit.intervals("strengths")`.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    strengths = pyro.sample("strengths", dist.Normal(0.0, 5.0).expand([topics]).to_event(1))

    def within_topics(source, target):
        return (strengths * source * target).sum(-1)

    blocks.link_choice("links", net, theta, within_topics)

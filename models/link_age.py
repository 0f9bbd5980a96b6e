"""Citations that follow the topics less, the older the cited paper is.

The documents need a column `year`. `fit.values["strength"]` is that of a paper of the same year,
and it falls by the factor exp(-`fit.values["decay"]`) with each year between the two.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def earlier(source_year, target_year):
    return target_year <= source_year


def model(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    strength = pyro.sample("strength", dist.Normal(0.0, 5.0))
    decay = pyro.sample("decay", dist.Normal(0.0, 0.5))

    def fading(source, target, source_year, target_year):
        age = (source_year - target_year).clamp(min=0)
        return strength * (-decay * age).exp() * (source * target).sum(-1)

    blocks.link_choice("links", net, theta, fading, possible=earlier)

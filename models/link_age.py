"""Citations among earlier papers, whose "strength" falls by exp(-"decay") a `year` of age."""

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

"""Two kinds of link: some follow the topics, and the others join any two documents.

The kind is drawn for each link inside the potential, and is summed out. `fit.values["topical"]` is
its chance for two documents that share no topic; between others, that kind is likelier still.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    strength = pyro.sample("strength", dist.Normal(5.0, 5.0))
    topical = pyro.sample("topical", dist.Beta(2.0, 2.0))

    def either_kind(source, target):
        kind = pyro.sample("kind", dist.Bernoulli(topical), infer={"enumerate": "parallel"})
        return kind * strength * (source * target).sum(-1)

    blocks.link_choice("links", net, theta, either_kind)

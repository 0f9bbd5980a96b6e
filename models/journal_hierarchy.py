"""Each journal leans to its own topics, and a small journal is drawn towards the others.

`fit.values["journal_spread"]` says how far journals differ, in logits, and
`fit.table("leanings")` how, in those units. Pool by another column with `--option column=NAME`.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics, *, column="venue"):
    beta = blocks.topic_words(net, topics)
    journals = blocks.groups(net, column)
    spread = pyro.sample("journal_spread", dist.HalfNormal(1.0))
    prior = dist.Normal(0.0, 1.0).expand([len(journals.labels), topics]).to_event(2)
    axes = {"axes": ("journal", "topic"), "labels": {"journal": journals.labels}}
    leanings = pyro.sample("leanings", prior, infer=axes)
    mean = blocks.regression(net, topics) + (spread * leanings)[journals.codes]
    theta = blocks.logistic_normal(net, topics, mean)
    blocks.link_factor("links", net, theta)
    blocks.words(net, theta, beta)

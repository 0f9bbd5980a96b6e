"""The topics' logits take a random walk over the years, so a trend may have any shape.

`fit.values["step"]` is the standard deviation of one year's change.
"""

import pyro
import pyro.distributions as dist
import torch

from ppl_topics import blocks


def model(net, topics, *, time="year"):
    beta = blocks.topic_words(net, topics)
    years = blocks.periods(net, time, most=50)
    gaps = torch.tensor(years.times - years.times[0]).to(beta).diff(prepend=torch.zeros(1))
    step = pyro.sample("step", dist.HalfNormal(1.0))
    moves = pyro.sample("moves", dist.Normal(0.0, 1.0).expand([len(gaps), topics]).to_event(2))
    walk = (step * gaps.sqrt()[:, None] * moves).cumsum(0)
    mean = blocks.regression(net, topics) + (walk - walk.mean(0))[years.codes]
    theta = blocks.logistic_normal(net, topics, mean)
    blocks.link_factor("links", net, theta)
    blocks.words(net, theta, beta)

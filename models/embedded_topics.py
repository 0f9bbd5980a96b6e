"""Embedded topics (Dieng, Ruiz and Blei, 2020): a topic is a point among the words' vectors.

`vectors` is a table with a row for each word. By default they come from the corpus itself.
"""

import pyro
import pyro.distributions as dist
import torch

from ppl_topics import blocks


def model(net, topics, *, vectors=None):
    words = blocks.word_vectors(net, vectors)
    prior = dist.Normal(0.0, 2.0).expand([topics, words.shape[1]]).to_event(2)
    points = pyro.sample("topic_vectors", prior)
    common = pyro.sample("common", dist.Normal(torch.zeros(len(words)), 5.0).to_event(1))
    theta = blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta)
    blocks.words(net, theta, (common + points @ words.T).softmax(-1))

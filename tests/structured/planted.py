"""Corpora drawn from known values, and how to line a fit up with them."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import ppl_topics as pt


def topics(rng, count=4, words=200):
    return rng.dirichlet(np.full(words, 0.05), count)


def network(rng, probabilities, length=80, links=None, **metadata):
    counts = rng.multinomial(length, probabilities / probabilities.sum(1, keepdims=True))
    return pt.DocumentNetwork.from_counts(sparse.csr_array(counts), links, metadata=metadata)


def order(fit, beta):
    """The fitted topic for each planted one."""
    return linear_sum_assignment(np.sqrt(beta) @ np.sqrt(fit.beta).T, maximize=True)[1]


def centred(logits):
    return logits - logits.mean(-1, keepdims=True)


def likeness(one, other):
    """The least Bhattacharyya coefficient between rows that should match."""
    return np.sqrt(np.asarray(one) * np.asarray(other)).sum(-1).min()

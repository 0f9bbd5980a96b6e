from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import gammaln, softmax

from ppl_topics.kernels import layout
from ppl_topics.kernels.assignments import gibbs_sweep

DOCUMENTS, WORDS, ETA = np.array([0, 0, 1], np.int32), np.array([0, 1, 0]), 0.4


def counted(topics, count):
    tables = [layout.zeros(2, count, torch.float32) for _ in range(2)]
    for table, rows in zip(tables, (DOCUMENTS, WORDS), strict=True):
        np.add.at(table, (rows, topics), 1)
    return tables


@pytest.mark.parametrize("count", [2, 8, 11])
def test_the_chain_visits_assignments_as_the_collapsed_posterior_says(count):
    alpha = np.geomspace(0.1, 1.5, count)
    states = np.array(list(product(range(count), repeat=3)))

    def log_joint(topics):
        by_document, by_word = (x[:, :count].astype(float) for x in counted(topics, count))
        words = gammaln(by_word + ETA).sum() - gammaln(by_word.sum(0) + 2 * ETA).sum()
        return gammaln(by_document + alpha).sum() + words

    def summary(topics, weights):
        shared = [topics[:, 0] == topics[:, 1], topics[:, 0] == topics[:, 2]]
        return np.array([*shared, *(topics[:, 1] == k for k in range(count))]) @ weights

    topics, visits = np.zeros(3, np.int32), []
    tables = counted(topics, count)
    for noise in np.random.default_rng(0).random((30_000, 3), np.float32):
        gibbs_sweep(DOCUMENTS, WORDS, topics, *tables, alpha, ETA, noise)
        visits.append(topics.copy())
    exact = summary(states, softmax([log_joint(x) for x in states]))
    found = summary(np.array(visits), np.full(len(visits), 1 / len(visits)))
    np.testing.assert_allclose(found, exact, atol=0.015)
    np.testing.assert_array_equal(tables, counted(topics, count))


@pytest.mark.parametrize("count", [1, 3, 11])
def test_the_largest_noise_still_picks_a_real_topic(count):
    topics = np.zeros(3, np.int32)
    noise = np.ones(3, np.float32)  # as the largest draw can round
    gibbs_sweep(DOCUMENTS, WORDS, topics, *counted(topics, count), np.ones(count), ETA, noise)
    assert topics.max() < count

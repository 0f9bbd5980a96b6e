import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.simulation import from_prior, planted, prior_draws


def test_planted_links_follow_the_affinity():
    affinity = np.array([[1.0, 6, 0], [0, 1, 3], [2, 0, 1]])
    truth = planted(900, 3, 20, degree=10, directed=True, affinity=affinity)
    member = np.eye(3)[truth.communities]
    between = member.T @ (truth.net.links @ member)
    np.testing.assert_allclose(between / between.sum(), affinity / affinity.sum(), atol=0.015)
    with pytest.raises(pt.InputError, match=r"\[3, 3\] matrix"):
        planted(30, 3, affinity=np.ones((2, 2)))


def test_prior_draws_match_integration_on_separate_directed_links():
    pairs = np.arange(200).reshape(100, 2)
    net = pt.DocumentNetwork.from_counts(np.ones((200, 3)), pairs, directed=True)
    alpha = np.tile([[1.0, 2.0], [3.0, 1.0]], (100, 1))
    draws = prior_draws(
        pt.models.itopic, net, topics=2, draws=40, warmup=25, alpha=alpha, link_weight=3
    )
    grid = (np.arange(400) + 0.5) / 400
    x, y = np.meshgrid(grid, grid, indexing="ij")
    density = (1 - x) * y**2 * (x**y * (1 - x) ** (1 - y)) ** 3

    def moments(x, y):
        return np.array([x, y, (x - y) ** 2])

    exact = (moments(x, y) * density).sum((1, 2)) / density.sum()
    assert exact[0] > 1 / 3 + 0.15  # the link matters
    np.testing.assert_allclose(moments(*draws[..., 0].reshape(-1, 2).T).mean(1), exact, atol=0.015)


def test_a_data_set_keeps_links_and_lengths_and_draws_words_from_its_truth():
    frame = planted(20, 2, 10, length=2000).net
    state = torch.get_rng_state()
    truth = from_prior(pt.models.itopic, frame, topics=3, eta=0.5, link_weight=0.3, warmup=5)
    assert torch.equal(state, torch.get_rng_state())
    lengths = frame.counts.sum(axis=1)
    np.testing.assert_array_equal(truth.net.counts.sum(axis=1), lengths)
    assert (truth.net.links != frame.links).nnz == 0
    shares = truth.net.counts.toarray() / lengths[:, None]
    np.testing.assert_allclose(shares, truth.theta @ truth.beta, atol=0.04)


def test_observed_data_is_no_part_of_the_prior():
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics, [1.0, 3.0])
        pyro.sample("y", dist.Normal(theta[:, 0], 0.01).to_event(1), obs=torch.ones(len(net)))
        blocks.words(net, theta, beta)

    draws = prior_draws(model, planted(50, 2, 10).net, topics=2, draws=40)
    assert draws[..., 0].mean() == pytest.approx(0.25, abs=0.02)
    assert draws[..., 0].var() == pytest.approx(3 / 80, rel=0.1)

"""Topics are renumbered only where the model cannot tell them apart."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference.probes import Symmetry
from ppl_topics.inference.problem import Problem

NET = pt.simulation.planted(20, 3, 15).net
COVARIATES = torch.linspace(-1, 1, 60).reshape(20, 3).sin()


def regression(net, topics):
    beta, theta = blocks.topic_words(net, topics, 1.0), blocks.doc_topics(net, topics, 1.0)
    blocks.words(net, theta, beta)

    def normal(name, *shape):
        return pyro.sample(name, dist.Normal(0.0, 1.0).expand(shape).to_event())

    weights, slopes, affinity = normal("weights", 3), normal("slopes", 3), normal("affinity", 3, 3)
    mixed = normal("mixed", 3, 3)  # covariates by topics
    mean = theta @ weights + COVARIATES @ slopes + ((COVARIATES @ mixed) * theta).sum(-1)
    pyro.sample("y", dist.Normal(mean, 1.0).to_event(), obs=torch.arange(20.0) / 10)
    blocks.link_factor("links", net, theta, lambda a, b: ((a @ affinity) * b).sum(-1))


def seeded(*topics, strength=5.0):
    eta = np.ones((3, 15))
    eta[topics, topics] += strength
    return {"alpha": 1.0, "eta": eta}


def random_draw(problem):
    sites = problem.structure.latents
    return {n: torch.randn(s.shape).softmax(-1) for n, s in sites.items()}


def test_the_topic_axes_of_a_users_sites_are_found_and_moved():
    with Problem(regression, NET, 3).opened() as problem:
        draw, order = random_draw(problem), [2, 0, 1]
        switched = draw | {
            "theta": draw["theta"][:, order],
            "beta": draw["beta"][order],
            "weights": draw["weights"][order],
            "affinity": draw["affinity"][order][:, order],
            "mixed": draw["mixed"][:, order],
        }
        chains = {name: torch.stack([draw[name], switched[name]])[:, None] for name in draw}
        Symmetry(problem, {}).align(chains, draw["beta"])
    for name, values in chains.items():
        assert torch.equal(values[0, 0], draw[name]) and torch.equal(values[1, 0], draw[name])


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        (seeded(), [[0, 1, 2]]),
        (seeded(1), [[0, 2], [1]]),
        (seeded(0, strength=0.02), [[0], [1, 2]]),
        (seeded(0, 1), [[0], [1], [2]]),
        ({"alpha": [1.0, 1.0, 2.0], "eta": 1.0}, [[0, 1], [2]]),
    ],
)
def test_topics_that_the_model_tells_apart_keep_their_numbers(options, groups):
    with Problem(pt.models.lda, NET, 3, options).opened() as problem:
        symmetry, draw = Symmetry(problem, {}), random_draw(problem)
        aligned = symmetry.aligned(draw, draw["beta"][[1, 2, 0]])
        assert symmetry.groups == groups
    for (alone,) in (group for group in groups if len(group) == 1):
        assert torch.equal(aligned["beta"][alone], draw["beta"][alone])


def test_fixed_parameters_pin_the_topics_unless_they_move_too():
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics, 1.0), blocks.doc_topics(net, topics, 1.0)
        blocks.words(net, theta, beta)
        pyro.factor("pull", (theta @ pyro.param("pull_weights", torch.arange(3.0))).sum())

    with Problem(model, NET, 3).opened() as problem:
        assert Symmetry(problem, problem.params()).groups == [[0], [1], [2]]
        assert Symmetry(problem, problem.params(), moving_params=True).groups == [[0, 1, 2]]
        assert problem.params()["pull_weights"].tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
def test_chains_that_switch_labels_are_averaged_after_alignment():
    net = pt.DocumentNetwork.from_counts(np.array([[3, 0], [0, 3]]))
    method = pt.inference.NUTS(chains=2, draws=60, warmup=20)
    fit = pt.fit(pt.models.lda, net, topics=2, method=method, alpha=1.0, eta=1.0)
    first_word = fit.estimate.draws["beta"][..., 0]
    assert len((first_word[..., 0] > first_word[..., 1]).unique()) == 1

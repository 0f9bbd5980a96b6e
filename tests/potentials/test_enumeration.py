"""Discrete sites are summed out, as Pyro's own enumeration sums them."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from torch.nn.functional import one_hot

import ppl_topics as pt
from ppl_topics import blocks, potentials
from ppl_topics.models.enumeration import SummedPotential

TRUTH = pt.simulation.planted(90, 3, 60, purity=0.97)
ENUMERATE = {"enumerate": "parallel"}
Y = 2.0 * (TRUTH.communities == 0) + 0.3 * np.random.default_rng(0).normal(size=90)
NET = pt.DocumentNetwork.from_counts(TRUTH.net.counts, TRUTH.net.links, metadata={"y": Y})


def two_groups(net, topics):
    beta = blocks.topic_words(net, topics)
    share = pyro.sample("share", dist.Beta(2.0, 2.0))
    gap = pyro.sample("gap", dist.LogNormal(0.0, 1.0))
    with blocks.documents(net, "group"):
        group = pyro.sample("group", dist.Bernoulli(share), infer=ENUMERATE)
        theta = pyro.sample("theta", dist.Dirichlet(1.1 + group[..., None] * torch.eye(topics)[0]))
        pyro.factor("lean", 0.1 * group * theta[..., 0])
        pyro.sample(
            "y", dist.Normal(gap * group, 0.3), obs=torch.tensor(net.metadata["y"].to_numpy("f"))
        )
    blocks.words(net, theta, beta)


def test_a_documents_site_is_summed_out_as_pyro_sums_it():
    fit = pt.fit(two_groups, NET, topics=3)
    fixed = poutine.condition(two_groups, fit.estimate.point.latents)
    with pyro.validation_enabled(False):
        loss = TraceEnum_ELBO(max_plate_nesting=1).loss(fixed, lambda *_: None, NET, 3)
    assert fit.log_joint().sum() == pytest.approx(-loss, rel=1e-5)
    assert [fit.values[x].item() for x in ("gap", "share")] == pytest.approx([2, 1 / 3], abs=0.15)
    np.testing.assert_allclose(fit.table("group")[1], TRUTH.communities == 0, atol=0.2)


def one_topic_each(net, topics):
    beta = blocks.topic_words(net, topics)
    with blocks.documents(net, "topic"):
        topic = pyro.sample("topic", dist.Categorical(torch.ones(topics)), infer=ENUMERATE)
    blocks.words(net, one_hot(topic, topics).to(beta).expand(-1, len(net), -1), beta)


@pytest.mark.parametrize(
    "method", ["em", pt.inference.SVI(batch_size=30, max_iter=30)], ids=["em", "svi"]
)
@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
def test_a_mixture_of_unigrams(method):
    fit = pt.fit(one_topic_each, NET, topics=3, method=method)
    assert pt.metrics.nmi(TRUTH.communities, fit) > 0.95
    each = torch.tensor(NET.counts @ np.log(fit.beta).T) - np.log(3)
    assert fit.log_joint()["words"] == pytest.approx(each.logsumexp(1).sum().item(), rel=1e-5)
    np.testing.assert_allclose(fit.transform(NET.subset([3, 4])), fit.theta[[3, 4]], atol=1e-3)


@pytest.mark.parametrize("block", [blocks.link_factor, blocks.link_choice])
def test_a_links_site_is_summed_out_inside_its_potential(block):
    def drawn(source, target):
        kind = pyro.sample("kind", dist.Bernoulli(0.7), infer=ENUMERATE)
        return 3 * kind * potentials.hellinger(source, target)

    def by_hand(source, target):
        return (0.3 + 0.7 * (3 * potentials.hellinger(source, target)).exp()).log()

    def model(net, topics, potential):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        block("links", net, theta, potential)
        blocks.words(net, theta, beta)

    one, other = (pt.fit(model, NET, topics=3, potential=each) for each in (drawn, by_hand))
    np.testing.assert_allclose(one.log_joint(), other.log_joint(), 1e-3)


def test_a_samplers_particles_are_not_summed_out_with_a_links_site():
    def drawn(source, target):
        kind = pyro.sample("kind", dist.Bernoulli(0.7), infer=ENUMERATE)
        return kind * potentials.hellinger(source, target)

    ends = torch.linspace(0, 1, 60).reshape(2, 2, 5, 3)
    expected = (0.3 + 0.7 * potentials.hellinger(*ends).exp()).log()
    torch.testing.assert_close(SummedPotential(drawn)(*ends), expected)


def test_a_site_that_ties_documents_together_is_refused():
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        with blocks.documents(net, "z"):
            z = pyro.sample("z", dist.Bernoulli(0.5), infer=ENUMERATE)
        blocks.link_factor("links", net, z[..., None] * theta, potentials.quadratic)
        blocks.words(net, theta, beta)

    with pytest.raises(pt.ModelError, match="'z' can be summed out only one document or link"):
        pt.fit(model, NET, topics=3)

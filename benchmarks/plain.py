"""The same model in plain Pyro, and potentials as a user would write them: the baselines."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value


def hellinger(source, target):
    return (source * target).sqrt().sum(-1)


def cosine(source, target):
    return torch.nn.functional.cosine_similarity(source, target, dim=-1)


def noisy_match(source, target):
    return (0.05 + (source * target).sum(-1)).log()


def cauchy(source, target):
    return -(1 + 10 * (source - target).square().sum(-1)).log()


def jensen_shannon(source, target):
    middle = (source + target) / 2
    return (middle * middle.log() - (source * source.log() + target * target.log()) / 2).sum(-1)


# The last two have negative gradients.
USER_POTENTIALS = [hellinger, cosine, noisy_match, cauchy, jensen_shannon]


def plain_model(net, topics, alpha, eta, potential=None, link_weight=1.0, balance=None):
    """iTopicModel, or LDA if there is no potential, with gathers in place of the kernels."""
    counts, links = net.counts.tocoo(), net.links.tocoo()
    if balance is not None:
        links = net.link_sets["links"].normalised().tocoo()
    documents, words, sources, targets = (
        torch.tensor(x.astype(np.int64)) for x in (counts.row, counts.col, links.row, links.col)
    )
    values, weights = (torch.tensor(x.data, dtype=torch.float32) for x in (counts, links))
    degrees = torch.zeros(len(net)).index_add(0, sources, weights)

    def model():
        with pyro.plate("topics", topics):
            beta = pyro.sample("beta", dist.Dirichlet(torch.full((counts.shape[1],), eta)))
        with pyro.plate("documents", len(net)):
            theta = pyro.sample("theta", dist.Dirichlet(torch.full((topics,), alpha)))
        if potential is not None:
            pyro.factor("links", link_weight * weights @ potential(theta[sources], theta[targets]))
        if balance is not None:
            chance = (degrees @ theta).square().sum() / degrees.sum()
            pyro.factor("balance", -link_weight * balance * chance)
        pyro.factor("words", values @ (theta[documents] * beta.T[words]).sum(-1).log())

    return model


def adam(model, start, learning_rate):
    """Stock SVI from the start's values, and its guide. Use inside a parameter-store scope."""
    values = {name: value.contiguous().clone() for name, value in start.items()}
    guide = AutoDelta(model, init_loc_fn=init_to_value(values=values))
    return SVI(model, guide, pyro.optim.Adam({"lr": learning_rate}), Trace_ELBO()), guide

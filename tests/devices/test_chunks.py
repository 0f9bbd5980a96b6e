"""The plain torch kernels, in chunks, against the dense formulas."""

import numpy as np
import pytest
import torch
from scipy import sparse

from ppl_topics.kernels import mixture
from ppl_topics.kernels.assignments import plain_shares
from ppl_topics.kernels.counts import Counts

DOCUMENTS, WORDS, TOPICS = 12, 30, 4
DENSE = torch.tensor(np.random.default_rng(0).poisson(1.0, (DOCUMENTS, WORDS)), dtype=torch.float64)
DENSE[3] = 0
COUNTS = Counts(sparse.csr_array(DENSE.numpy()), torch.float64, torch.device("cpu"))


def dense_log_likelihood(theta, beta):
    return (DENSE * (theta @ beta).log()).sum(-1)


def dense_shares(theta, beta):
    return theta * (DENSE / (theta @ beta) @ beta.mT) / DENSE.sum(-1, True).clamp(min=1)


FORMULAS = {mixture.plain_log_likelihood: dense_log_likelihood, plain_shares: dense_shares}


def tables(*batch):
    rng = np.random.default_rng(1)
    theta = rng.dirichlet(np.ones(TOPICS), (*batch, DOCUMENTS))
    beta = rng.dirichlet(np.ones(WORDS), TOPICS)
    return [torch.tensor(x, requires_grad=True) for x in (theta, beta)]


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("kernel", FORMULAS)
def test_values_and_two_orders_of_derivative(kernel, batch, monkeypatch):
    monkeypatch.setattr(mixture, "PLAIN_CHUNK", 37 * TOPICS)
    inputs, results = tables(*batch), []
    for value in kernel(COUNTS, *inputs), FORMULAS[kernel](*inputs):
        first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
        second = torch.autograd.grad(sum(x.square().sum() for x in first), inputs)
        results.append((value, first, second))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("kernel", FORMULAS)
def test_no_chunk_is_kept_for_the_backward_pass(kernel, monkeypatch):
    def numbers_kept():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            kernel(COUNTS, *tables())
        return sum(x.numel() for x in kept if x.dim() == 2)

    whole = len(COUNTS.words) * TOPICS
    assert numbers_kept() > whole
    monkeypatch.setattr(mixture, "PLAIN_CHUNK", 37 * TOPICS)
    assert numbers_kept() <= DOCUMENTS

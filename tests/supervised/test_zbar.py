import itertools

import numpy as np
import pytest
import torch
from scipy import sparse

from ppl_topics.kernels.assignments import mean_assignments, plain_shares
from ppl_topics.kernels.counts import Counts


def corpus(topics, documents=5, words=12, dtype=torch.float64, seed=0):
    rng = np.random.default_rng(seed)
    dense = rng.poisson(1.5, (documents, words))
    dense[1] = 0
    theta = torch.tensor(rng.dirichlet(np.ones(topics), documents), dtype=dtype)
    beta = torch.tensor(rng.dirichlet(np.ones(words), topics), dtype=dtype)
    counts = Counts(sparse.csr_array(dense), dtype, torch.device("cpu"))
    return counts, theta.requires_grad_(), beta.requires_grad_()


@pytest.mark.parametrize("topics", [1, 3, 9])
def test_gradients_match_finite_differences(topics):
    counts, theta, beta = corpus(topics)
    assert torch.autograd.gradcheck(lambda *x: mean_assignments(counts, *x), (theta, beta))
    assert torch.autograd.gradcheck(lambda x: mean_assignments(counts, x, beta.detach()), theta)


def test_second_derivatives_match_finite_differences():
    counts, theta, beta = corpus(2, 3, 4)
    assert torch.autograd.gradgradcheck(lambda *x: mean_assignments(counts, *x), (theta, beta))


@pytest.mark.parametrize("topics", [7, 16, 21])
def test_the_kernel_agrees_with_plain_torch_in_single_precision(topics):
    counts, theta, beta = corpus(topics, 40, 90, torch.float32)
    weights = torch.sin(torch.arange(40.0 * topics)).view(40, topics)
    weights[1] = 0
    results = []
    for function in (mean_assignments, plain_shares):
        value = function(counts, theta, beta) * weights
        results.append([value, *torch.autograd.grad(value.sum(), (theta, beta))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_batches_are_independent_and_an_empty_document_has_its_theta():
    counts, theta, beta = corpus(3)
    both = mean_assignments(counts, torch.stack([theta, theta.flip(0)]), beta)
    torch.testing.assert_close(both[1], mean_assignments(counts, theta.flip(0), beta))
    torch.testing.assert_close(both[0, 1], theta[1])


def enumerated(tokens, theta, beta):
    """Every assignment of a document's words to two topics: its zbar and its probability."""
    z = np.array(list(itertools.product(range(2), repeat=len(tokens))))
    chances = (theta[z] * beta[z, tokens]).prod(1)
    return np.column_stack([1 - z.mean(1), z.mean(1)]), chances / chances.sum()


def surrogate_gaps(repeats):
    """Exact log likelihood less the surrogate's, for one link and for one Gaussian response."""
    theta = np.array([[0.7, 0.3], [0.4, 0.6]])
    beta = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
    tokens = np.repeat([[0, 0, 2], [0, 1, 2]], repeats, axis=1)
    matrix = sparse.csr_array([np.bincount(row, minlength=3) for row in tokens])
    counts = Counts(matrix, torch.float64, torch.device("cpu"))
    zbar = mean_assignments(counts, torch.tensor(theta), torch.tensor(beta)).numpy()
    (a, p), (b, q) = (enumerated(tokens[d], theta[d], beta) for d in range(2))
    np.testing.assert_allclose(zbar, [p @ a, q @ b])
    link = np.log(p @ np.exp(3 * a @ b.T) @ q) - 3 * zbar[0] @ zbar[1]

    def density(rows):
        return np.exp(-0.5 * ((rows @ [1.0, -1.0] - 0.5) / 0.5) ** 2)

    return link, np.log(p @ density(a) / density(zbar[0]))


def test_the_surrogate_nears_the_enumerated_likelihood_as_documents_grow():
    short, long = np.array(surrogate_gaps(1)), np.array(surrogate_gaps(3))
    assert (short[0] > 0) & (short[1] < 0)  # a convex factor is understated, a concave overstated
    assert (np.abs(long) < 0.5 * np.abs(short)).all()
    assert (np.abs(long) < [0.05, 0.12]).all()

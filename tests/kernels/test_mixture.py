import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_topics.kernels import counts as counts_module
from ppl_topics.kernels import mixture, threads
from ppl_topics.kernels.counts import Counts


def example(seed, documents, words, topics, dtype=torch.float64, density=0.4):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 5, (documents, words)) * (rng.random((documents, words)) < density)
    dense[rng.integers(documents)] = 0
    theta = torch.tensor(rng.dirichlet(np.ones(topics), documents), dtype=dtype)
    beta = torch.tensor(rng.dirichlet(np.ones(words), topics), dtype=dtype)
    counts = Counts(sparse.csr_array(dense), dtype, torch.device("cpu"))
    return torch.tensor(dense), counts, theta.requires_grad_(), beta.requires_grad_()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-12)])
@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 70), st.integers(1, 35), st.booleans())
def test_matches_the_dense_formula(dtype, tolerance, seed, documents, words, topics, uneven):
    dense, counts, theta, beta = example(seed, documents, words, topics, dtype)
    weights = torch.linspace(-1, 2, documents) if uneven else torch.full((documents,), 0.5)
    expected = (dense * (theta.double() @ beta.double()).log()).sum(1)
    wanted = [expected, *torch.autograd.grad((expected * weights).sum(), [theta, beta])]
    for function in (mixture.log_likelihood, mixture.plain_log_likelihood):
        value = function(counts, theta, beta)
        found = [value, *torch.autograd.grad((value * weights).sum(), [theta, beta])]
        for ours, theirs in zip(found, wanted, strict=True):
            size = 1 + theirs.abs().max().item()
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * size)


def test_first_and_second_derivatives_pass_gradcheck():
    _, counts, theta, beta = example(0, 4, 11, 3)

    def function(theta, beta):
        return mixture.log_likelihood(counts, theta + 0.1, beta + 0.1)

    assert torch.autograd.gradcheck(function, (theta, beta))
    assert torch.autograd.gradgradcheck(function, (theta, beta))


def test_float32_logarithm_is_accurate_over_the_whole_range():
    values = torch.logspace(-37, 3, 4000)[:, None]
    counts = Counts(sparse.csr_array(np.ones((4000, 1))), torch.float32, torch.device("cpu"))
    found = mixture.log_likelihood(counts, values, torch.ones(1, 1))
    torch.testing.assert_close(found, values[:, 0].double().log(), rtol=2e-7, atol=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_impossible_and_nan_words_are_not_hidden(dtype):
    counts = Counts(sparse.csr_array(np.eye(3)), dtype, torch.device("cpu"))
    beta = torch.tensor([[0.0, np.nan, 1.0]], dtype=dtype)
    found = mixture.log_likelihood(counts, torch.ones(3, 1, dtype=dtype), beta)
    np.testing.assert_array_equal(found, [-np.inf, np.nan, 0])


def test_a_slice_of_a_wider_matrix_is_not_taken_for_padding():
    dense, counts, theta, beta = example(1, 5, 20, 5)
    wide = torch.full((5, 8), np.nan, dtype=torch.float64)
    wide[:, :5] = theta.detach()
    expected = (dense * (theta @ beta).log()).sum(1)
    torch.testing.assert_close(mixture.log_likelihood(counts, wide[:, :5], beta), expected)


def test_batches_take_the_plain_path():
    dense, counts, theta, beta = example(2, 5, 20, 3)
    thetas = torch.stack([theta, theta.flip(1)])
    expected = (dense * (thetas @ beta).log()).sum(-1)
    torch.testing.assert_close(mixture.log_likelihood(counts, thetas, beta), expected)


def test_wrong_shapes_are_refused_before_the_unchecked_loop():
    _, counts, theta, beta = example(3, 5, 20, 3)
    with pytest.raises(ValueError, match=r"beta \[topics, 20\]"):
        mixture.log_likelihood(counts, theta, beta[:, :10])


@pytest.mark.parametrize("count", [2, 3, 7])
def test_gradients_are_the_same_to_the_bit_on_any_number_of_threads(count, monkeypatch):
    monkeypatch.setattr(counts_module, "_NONZEROS_PER_TILE", 100)
    _, counts, theta, beta = example(4, 200, 300, 11, torch.float32)
    monkeypatch.setattr(threads, "available", lambda: 1)
    alone = mixture.fused_pass(counts, theta, beta)
    monkeypatch.setattr(threads, "available", lambda: count)
    shared = mixture.fused_pass(counts, theta, beta)
    assert count in counts._cuts
    assert torch.equal(alone[1], shared[1])
    assert torch.equal(alone[2], shared[2])
    torch.testing.assert_close(alone[0], shared[0], rtol=1e-14, atol=0)

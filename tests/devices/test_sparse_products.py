"""The GPU's kernels against the dense formulas: on a GPU if there is one, and always on the CPU."""

import numpy as np
import pytest
import torch
from scipy import sparse

from ppl_topics.kernels import layout, mixture
from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.curvature import Curvatures
from ppl_topics.kernels.links import Neighbours

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
TOLERANCE = {torch.float32: 2e-4, torch.float64: 1e-9}

pytestmark = [
    pytest.mark.parametrize("dtype", TOLERANCE),
    pytest.mark.parametrize(("rows", "topics"), [(1, 1), (1, 3), (40, 1), (40, 5), (300, 70)]),
    pytest.mark.parametrize("density", [0, 0.3]),
]


@pytest.fixture(params=["cpu", GPU])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(layout, "on_gpu", lambda *tensors: True)
    return torch.device(request.param)


def counts_with_gaps(rows, columns, density):
    dense = np.random.default_rng(0).poisson(density, (rows, columns)).astype(float)
    dense[3::7], dense[:, 2::5] = 0, 0
    return dense


def assert_same_with_gradients(function, formula, shapes, dtype, device):
    rng, results = np.random.default_rng(1), []
    arrays = [rng.uniform(0.01, 1, shape) for shape in shapes]
    for work, kind in (function, (device, dtype)), (formula, ("cpu", torch.float64)):
        inputs = [torch.tensor(x).to(*kind).requires_grad_() for x in arrays]
        value = work(*inputs)
        uneven = torch.arange(1.0, value.numel() + 1).sin().reshape(value.shape).to(value)
        found = [value]
        for total in value.sum(), (value * uneven).sum():
            found += torch.autograd.grad(total, inputs, retain_graph=True)
        results.append([x.detach().double().cpu() for x in found])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() <= TOLERANCE[dtype] * (1 + expected.norm())


def test_the_words(rows, topics, density, dtype, device):
    dense = torch.tensor(counts_with_gaps(rows, 50, density))
    counts, lengths = Counts(sparse.csr_array(dense.numpy()), dtype, device), dense.sum(-1, True)
    shapes = (rows, topics), (topics, 50)
    assert_same_with_gradients(
        lambda theta, beta: mixture.log_likelihood(counts, theta, beta),
        lambda theta, beta: (dense * (theta @ beta).log()).sum(-1),
        *(shapes, dtype, device),
    )
    assert_same_with_gradients(
        lambda theta, beta: mean_assignments(counts, theta, beta),
        lambda theta, beta: (
            theta * (dense / (theta @ beta) @ beta.T / lengths.clamp(min=1) + (lengths == 0))
        ),
        *(shapes, dtype, device),
    )
    assert "triplets" not in vars(counts)


def test_the_curvature(rows, topics, density, dtype, device):
    dense, rng = counts_with_gaps(rows, 50, density), np.random.default_rng(2)
    theta, beta = rng.dirichlet(np.ones(topics), rows), rng.dirichlet(np.ones(50), topics)
    gaps = theta[:, None] * (beta.T / (theta @ beta)[..., None] - 1)
    tables = [torch.tensor(x).to(device, dtype) for x in (theta, beta)]
    found = Curvatures(tables[0])
    found.add_words(Counts(sparse.csr_array(dense), dtype, device), *tables)
    expected = (dense[..., None] * gaps).mT @ gaps
    np.testing.assert_allclose(found.matrices.cpu(), expected, atol=TOLERANCE[dtype])


def test_the_links(rows, topics, density, dtype, device):
    dense = counts_with_gaps(rows, rows, density)
    like = torch.zeros(rows, topics, dtype=dtype, device=device)
    neighbours = Neighbours(sparse.csr_array(dense), like)
    assert_same_with_gradients(
        lambda x, y: neighbours.link_sum(x, y, lambda a, b: (a.log() * b).sum(-1)),
        lambda x, y: (torch.tensor(dense) * (x.log() @ y.T)).sum(),
        *([like.shape] * 2, dtype, device),
    )

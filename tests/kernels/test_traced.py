import numpy as np
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from benchmarks import plain
from ppl_topics.kernels import links, threads
from ppl_topics.kernels.links import Edges
from ppl_topics.kernels.traced import traced


def pieces(s, t):
    gap = (s - 2 * t).abs().clamp(0.01, 0.3) + torch.minimum(s, t) - s.maximum(t).mean(-1, True)
    kinks = torch.where(s > t, gap, -t).relu() + torch.threshold(s, 0.05, 0.02)
    return kinks.sum(-1) + (1 - s).norm(dim=-1).reciprocal()


def curves(s, t):
    bent = (s**1.7 + t**-0.5 + t**3).log1p() + (-900 * s).exp() + (s - t).tanh()
    return (bent * t.detach()).sum(-1).div(torch.tensor(40.0)).sigmoid()


def changed_through_a_view(s, t):
    total = (s * s).sum(-1)
    total.detach().mul_(3)
    return total.log()


def example(topics, dtype, both_ways):
    rng = np.random.default_rng(topics)
    weights = rng.random((40, 40)) * (rng.random((40, 40)) < 0.2)
    weights = weights + both_ways * weights.T
    theta = torch.tensor(rng.dirichlet(np.ones(topics), 40), dtype=dtype, requires_grad=True)
    return Edges(sparse.csr_array(weights), dtype, torch.device("cpu")), theta


def by_both(potential, edges, source, target):
    found = links.link_sum(edges, source, target, lambda s, t, _: potential(s, t))
    expected = potential(source[edges.sources], target[edges.targets]) @ edges.weights
    return found, expected.double()


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(links, "WHOLE_UP_TO", 0)
    monkeypatch.setattr(links, "COMPILED_FROM", 0)
    monkeypatch.setattr(links, "CHUNK", 200)


@pytest.mark.parametrize(
    ("potential", "topics", "dtype", "both_ways", "fixed"),
    [
        (plain.jensen_shannon, 29, torch.float32, True, False),
        (plain.cosine, 8, torch.float64, False, False),
        (pieces, 19, torch.float64, True, False),
        (curves, 16, torch.float32, True, True),
        (curves, 3, torch.float64, False, True),
        (changed_through_a_view, 5, torch.float64, True, True),
    ],
)
def test_a_compiled_potential_agrees_with_torch(
    potential, topics, dtype, both_ways, fixed, monkeypatch
):
    monkeypatch.delattr(links, "_Chunks")
    edges, theta = example(topics, dtype, both_ways)
    target = theta.detach() if fixed else theta
    tolerance = dict.fromkeys(("rtol", "atol"), 2e-5 if dtype == torch.float32 else 1e-11)
    totals = by_both(potential, edges, theta, target)
    torch.testing.assert_close(*totals, **tolerance)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x, theta) for x in totals), **tolerance)
    with torch.no_grad():
        assert by_both(potential, edges, theta, target)[0] == totals[0]


def test_the_ready_made_potentials_compile_and_symmetry_is_read_off_the_formula():
    ready = pt.potentials
    symmetric = ready.hellinger, ready.robust, ready.same_topic, plain.cosine
    others = ready.dirichlet, ready.hellinger + 0.1 * ready.dirichlet, pieces
    assert all(traced(each, torch.ones(2, 4)).is_symmetric for each in symmetric)
    assert not any(traced(each, torch.ones(2, 4)).is_symmetric for each in others)


WEIGHT = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize(
    "potential",
    [
        lambda s, t: WEIGHT * (s * t).sum(-1),
        lambda s, t: (s * t * torch.arange(4)).sum(-1),
        lambda s, t: s[:, 0] * t[:, 1],
        lambda s, t: (s * t).float().sum(-1).double(),
        lambda s, t: (s * t).sum(-1) if s.min() >= 0 else s.sum(-1),
        lambda s, t: (s - t).norm(3, dim=-1),
        lambda s, t: (s[..., None] * t[:, None]).square().sum((1, 2)),
    ],
)
def test_any_other_potential_is_left_to_torch(potential):
    edges, theta = example(4, torch.float64, False)
    assert traced(potential, theta) is None
    torch.testing.assert_close(*by_both(potential, edges, theta, theta), rtol=1e-6, atol=0)


def test_a_column_that_only_the_last_link_needs_is_used():
    edges, theta = example(4, torch.float64, False)
    column = torch.ones(len(edges))
    column[-1] = 50

    def pairwise(s, t, part):
        return (s * t).sum(-1) * (column[part] if column[part].max() > 1 else 1)

    expected = pairwise(theta[edges.sources], theta[edges.targets], slice(None)) @ edges.weights
    torch.testing.assert_close(links.link_sum(edges, theta, theta, pairwise), expected)


def test_a_changed_number_is_used_and_a_bad_logarithm_is_not_hidden():
    edges, theta = example(4, torch.float32, False)
    for shift in (0.3, 0.7, -0.9):
        totals = by_both(lambda s, t: ((s * t).sum(-1) + shift).log(), edges, theta, theta)  # noqa: B023
        torch.testing.assert_close(*totals, rtol=1e-5, atol=0, equal_nan=True)
    assert totals[0].isnan()


def test_the_same_bits_on_any_number_of_threads(monkeypatch):
    edges, theta = example(19, torch.float64, False)
    results = []
    for cuts in ([(0, 40)], [(0, 7), (7, 30), (30, 40)]):
        monkeypatch.setattr(threads, "spans", lambda size, cost, cuts=cuts: cuts)
        monkeypatch.setattr(threads, "available", lambda cuts=cuts: len(cuts))
        total = by_both(pieces, edges, theta, theta)[0]
        results.append((total, *torch.autograd.grad(total, theta)))
    assert all(torch.equal(*pair) for pair in zip(*results, strict=True))

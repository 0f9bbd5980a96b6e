import numpy as np
import pytest
import torch
from scipy import sparse

from ppl_topics.kernels import links, threads
from ppl_topics.kernels.links import Edges, Neighbours
from ppl_topics.models.potentials import same_topic


def example(topics, dtype=torch.float64, documents=30):
    rng = np.random.default_rng(topics)
    weights = rng.random((documents, documents)) * (rng.random((documents, documents)) < 0.3)
    theta = torch.tensor(rng.dirichlet(np.ones(topics), documents), dtype=dtype)
    edges = Edges(sparse.csr_array(weights), dtype, torch.device("cpu"))
    return torch.tensor(weights), edges, theta.requires_grad_()


@pytest.fixture(params=["whole", "chunks"])
def either_path(request, monkeypatch):
    if request.param == "chunks":
        monkeypatch.setattr(links, "WHOLE_UP_TO", 0)
        monkeypatch.setattr(links, "CHUNK", 200)


@pytest.mark.parametrize("topics", [3, 20])
@pytest.mark.parametrize("fixed", [False, True])
def test_matches_all_pairs_with_a_captured_parameter(either_path, topics, fixed):
    weights, edges, theta = example(topics)
    raw = torch.linspace(-1, 1, topics**2, dtype=torch.float64).requires_grad_()
    affinity = raw.exp().view(topics, topics)
    target = theta.detach() if fixed else theta
    found = links.link_sum(edges, theta, target, lambda s, t, _: (s.log() @ affinity * t).sum(-1))
    expected = (weights * (theta.log() @ affinity @ target.T)).sum()
    torch.testing.assert_close(found, expected)
    ours = torch.autograd.grad(3 * found, [theta, raw], retain_graph=True)
    torch.testing.assert_close(ours, torch.autograd.grad(3 * expected, [theta, raw]))


def test_a_potential_may_ignore_one_end_and_read_its_links(either_path):
    weights, edges, theta = example(4)
    found = links.link_sum(edges, theta, theta, lambda s, t, part: t[:, 0] * edges.weights[part])
    (gradient,) = torch.autograd.grad(found, theta)
    torch.testing.assert_close(gradient[:, 0], weights.square().sum(0))
    assert not gradient[:, 1:].any()


@pytest.mark.parametrize("links_are", ["one way", "both ways", "of unequal weight"])
def test_a_symmetric_potential_by_neighbours_matches_all_pairs(either_path, links_are):
    weights, _, theta = example(20)
    back = {"one way": 0, "both ways": 1, "of unequal weight": 1.01}[links_are]
    weights = weights + back * weights.T
    neighbours = Neighbours(sparse.csr_array(weights.numpy()), theta)
    found = neighbours.link_sum(theta, theta, same_topic.of_features)
    expected = (weights * (theta @ theta.T)).sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, theta) for x in (found, expected)))


def test_second_derivatives_pass_gradcheck():
    _, edges, theta = example(3, documents=6)

    def function(x):
        return links.link_sum(edges, x, x, lambda s, t, _: (t * (s + 0.1).log()).sum(-1))

    assert torch.autograd.gradcheck(function, (theta,))
    assert torch.autograd.gradgradcheck(function, (theta,))


def test_batches_keep_their_leading_dimension():
    weights, edges, theta = example(3)
    both = torch.stack([theta, theta.flip(0)])
    found = links.link_sum(edges, both, both, lambda s, t, _: (s * t).sum(-1))
    expected = (weights * (both @ both.mT)).sum((1, 2))
    torch.testing.assert_close(found, expected[:, None])
    gradients = [torch.autograd.grad(x.sum(), theta, retain_graph=True) for x in (found, expected)]
    torch.testing.assert_close(*gradients)


def test_chunks_give_the_same_bits_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(links, "WHOLE_UP_TO", 0)
    monkeypatch.setattr(links, "CHUNK", 200)
    _, edges, theta = example(5, torch.float32, documents=90)
    results = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "available", lambda count=count: count)
        with threads.borrowed_from_torch():
            total = links.link_sum(edges, theta, theta, lambda s, t, _: (t * s.log()).sum(-1))
        results.append((total, *torch.autograd.grad(total, theta)))
    assert all(torch.equal(*pair) for pair in zip(*results, strict=True))


def test_an_error_on_a_worker_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda x: 1 / x, [3, 2, 1, 0, 5])


@pytest.mark.parametrize("kind", ["holds a row for each link", "reduces over links"])
def test_a_potential_that_needs_all_links_at_once_gets_them(either_path, kind):
    _, edges, theta = example(4)
    trust = torch.linspace(0, 1, len(edges), dtype=torch.float64)

    def potential(source, target, _=None):
        overlap = (source * target).sum(-1)
        return overlap * trust if kind.startswith("holds") else overlap.log_softmax(0)

    expected = edges.weights @ potential(theta[edges.sources], theta[edges.targets])
    torch.testing.assert_close(links.link_sum(edges, theta, theta, potential), expected)

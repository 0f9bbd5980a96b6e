import pytest
import torch

from ppl_topics.kernels import layout, threads
from ppl_topics.models.potentials import leading_topic


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr(layout, "RUN", 10)
    generator = torch.Generator().manual_seed(0)
    return torch.rand(17, 3, dtype=torch.float64, generator=generator).add(0.2).requires_grad_()


@pytest.mark.parametrize("count", [1, 3])
def test_runs_give_the_value_and_gradient_of_the_whole(rows, count, monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: count)
    sizes = []
    found = layout.by_rows(lambda part: sizes.append(len(part)) or leading_topic(part), rows)
    expected = leading_topic(rows)
    assert sorted(sizes) == [1, 4, 4, 4, 4]
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad((x * rows.flip(0)).sum(), rows) for x in (found, expected))
    torch.testing.assert_close(*gradients)


def test_a_weighted_total_by_runs_is_the_product(rows):
    weights = torch.arange(17, dtype=torch.float64)

    def total(x):
        return layout.weighted_total(x, weights).square()

    torch.testing.assert_close(total(rows), (weights @ rows).square())
    assert torch.autograd.gradcheck(total, rows)
    assert torch.autograd.gradgradcheck(total, rows)


def test_second_derivatives_are_right(rows):
    assert torch.autograd.gradgradcheck(
        lambda x: layout.by_rows(leading_topic, x) * x, rows, fast_mode=True
    )

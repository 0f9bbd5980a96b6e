import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ppl_topics.kernels.simplex import FusedSimplex, Pace, PlainSimplex

PACES = [Pace(0.1), Pace(0.1, 0.5, 0.4), Pace(0.1, 0.9, 0.7, 0.2)]


@pytest.mark.parametrize("by_column", [False, True])
@given(
    st.sampled_from([1, 3, 8, 21, 300]),
    st.sampled_from([1, 2, 9, 16, 200]),
    st.sampled_from(["number", "row", "column", "full"]),
)
def test_fused_passes_match_plain_torch(by_column, rows, columns, prior_kind):
    generator = torch.Generator().manual_seed(rows * columns)

    def uniform(*shape):
        return torch.rand(shape, generator=generator, dtype=torch.float64)

    shapes = {"number": (), "row": (columns,), "column": (rows, 1), "full": (rows, columns)}
    start, prior = uniform(rows, columns), uniform(*shapes[prior_kind])
    gradients = [uniform(rows, columns) - 0.2 for _ in range(3)]
    results = []
    for passes in (PlainSimplex(start, prior), FusedSimplex(start, prior, by_column=by_column)):
        x, log_prior = passes.place(start)
        seen = [x, log_prior]
        for gradient, pace in zip(gradients, PACES, strict=True):
            net, gross = passes.count(x, gradient)
            seen += passes.turn(x, gradient, net)
            x, *rest = passes.move(x, gradient, 1 - net / gross, 1 / gross, pace)
            seen += [net, gross, x, *rest]
        results.append(seen)
    torch.testing.assert_close(*results, rtol=1e-11, atol=1e-11, check_stride=False)
    torch.testing.assert_close(results[1][-3].sum(1), torch.ones(rows, dtype=torch.float64))

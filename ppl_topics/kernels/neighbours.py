"""A link sum in one call a document, for a potential that is linear in its target.

Σ_j w_ij potential(x_i, y_j) is then (Σ_j w_ij) potential(x_i, the weighted mean of those y_j).
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import cuda, links
from ppl_topics.kernels.edges import Edges
from ppl_topics.kernels.products import times

Product = Callable[[Tensor], Tensor]


class Neighbours:
    """For [documents, topics] matrices with the precision and device of `like`."""

    def __init__(self, matrix: sparse.csr_array, like: Tensor) -> None:
        self.matrix = matrix
        degrees = np.asarray(matrix.sum(axis=1), float)
        # A document's one link, to the mean of its neighbours.
        self.to_means = Edges(sparse.diags_array(degrees).tocsr(), like.dtype, like.device)
        self.degrees = torch.tensor(degrees).to(like)
        shares = matrix.data / np.where(degrees, degrees, 1).repeat(np.diff(matrix.indptr))
        values = torch.tensor(shares).to(like)
        self.products: list[Product]  # with the matrix of shares, and with its transpose
        if cuda.holds(like):
            pattern = cuda.Pattern.of(matrix, like.device)
            self.products = [partial(f, values) for f in (pattern.times, pattern.transposed_times)]
        else:
            means = sparse.csr_array((values.numpy(), matrix.indices, matrix.indptr), matrix.shape)
            self.products = [partial(_times, x) for x in (means, sparse.csr_array(means.T))]

    @cached_property
    def is_symmetric(self) -> bool:
        one, other = self.matrix, sparse.csr_array(self.matrix.T)
        same = np.array_equal(one.indptr, other.indptr) and np.array_equal(
            one.indices, other.indices
        )
        return same and np.allclose(one.data, other.data, rtol=1e-12, atol=0)

    def link_sum(self, source: Tensor, target: Tensor, potential: Callable[..., Tensor]) -> Tensor:
        """A potential with no parameters may declare itself `symmetric` in its two ends."""
        if not source.is_cpu or len(self.to_means) * source.shape[1] <= links.WHOLE_UP_TO:
            values = potential(source, _Product.apply(target, *self.products))
            return (values * self.degrees).sum(dtype=torch.float64)
        mirrored = target is source and getattr(potential, "symmetric", False) and self.is_symmetric
        means = _Product.apply(target.detach() if mirrored else target, *self.products)
        total = links.link_sum(self.to_means, source, means, lambda x, y, _: potential(x, y))
        # The targets' gradient is then the sources' again, which saves a product.
        return 2 * total - total.detach() if mirrored else total


def _times(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    rows = dense.detach().numpy()
    return torch.from_numpy(times(matrix, rows) if rows.dtype == np.float32 else matrix @ rows)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, product: Product, transposed: Product) -> Tensor:
        ctx.reversed = transposed, product
        return product(dense)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _Product.apply(upstream, *ctx.reversed), None, None

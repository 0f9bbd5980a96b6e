"""A link sum in one call a document, for a potential that is linear in its target.

Σ_j w_ij potential(x_i, y_j) is then (Σ_j w_ij) potential(x_i, the weighted mean of those y_j).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels.products import times


class Neighbours:
    """On the CPU, for [documents, topics] matrices."""

    def __init__(self, matrix: sparse.csr_array, dtype: torch.dtype) -> None:
        degrees = np.asarray(matrix.sum(axis=1), float)
        self.degrees = torch.tensor(degrees, dtype=dtype)
        means = sparse.csr_array(sparse.diags_array(1 / np.where(degrees, degrees, 1)) @ matrix)
        means = means.astype(self.degrees.numpy().dtype)
        self.means = means, sparse.csr_array(means.T)

    def link_sum(self, source: Tensor, target: Tensor, potential: Callable[..., Tensor]) -> Tensor:
        values = potential(source, _Product.apply(target, *self.means))
        return (values * self.degrees).sum(dtype=torch.float64)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: Any, transposed: Any) -> Tensor:
        ctx.reversed, rows = (transposed, matrix), dense.detach().numpy()
        return torch.from_numpy(times(matrix, rows) if rows.dtype == np.float32 else matrix @ rows)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _Product.apply(upstream, *ctx.reversed), None, None

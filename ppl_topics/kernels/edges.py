"""Fetching the rows at the two ends of each link, and adding gradients back to them."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import layout, simd
from ppl_topics.kernels.simd import LANES, load, store

_LEAD = 32  # links


class Edges:
    """The stored entries of a CSR link matrix, in one precision on one device."""

    def __init__(self, matrix: sparse.csr_array, dtype: torch.dtype, device: torch.device) -> None:
        self.matrix, self.documents = matrix, matrix.shape[0]
        self.sources = np.repeat(np.arange(self.documents, dtype=np.int32), np.diff(matrix.indptr))
        self.targets = np.asarray(matrix.indices, np.int32)
        self.weights = torch.tensor(matrix.data, dtype=dtype, device=device)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def indices(self) -> tuple[Tensor, Tensor]:
        """Sources and targets as tensors, for the plain torch path."""
        device = self.weights.device
        return torch.tensor(self.sources, device=device), torch.tensor(self.targets, device=device)

    def fetch(self, matrix: Tensor, end: int, part: slice) -> Tensor:
        """The rows at the sources (`end` 0) or targets (1) of some links, outside autograd."""
        if not layout.is_fusable(matrix):
            return matrix.detach().index_select(-2, self.indices[end][part])
        rows, width = (self.sources, self.targets)[end][part], int(matrix.shape[1])
        # Row by row, even if they are short: torch takes a norm across strides 20 times slower.
        out = matrix.new_empty(len(rows), width)
        _fetch(rows, *_strided(matrix), out.numpy())
        return out

    def add(self, matrix: Tensor, end: int, part: slice, values: Tensor) -> None:
        """The reverse of `fetch`: add a row of `values` for each link to `matrix`."""
        if layout.is_fusable(matrix, values) and not values.requires_grad:
            rows = (self.sources, self.targets)[end][part]
            _add(rows, int(matrix.shape[1]), *_strided(matrix), *_strided(values))
        else:
            matrix.index_add_(-2, self.indices[end][part], values)


def _strided(matrix: Tensor) -> tuple[np.ndarray, int, int]:
    """A matrix as flat memory and two strides, so one compiled loop serves every layout."""
    rows, columns, down, across = map(int, (*matrix.shape, *matrix.stride()))  # JIT has tensors
    span = (rows - 1) * down + (columns - 1) * across + 1 if rows else 0
    return matrix.detach().as_strided((span,), (1,)).numpy(), down, across


@simd.inlined
def _offsets(rows: Any, link: int, down: int) -> tuple[int, int]:
    """The offset of a link's row, and of a row that is needed soon."""
    return rows[np.uintp(link)] * down, rows[np.uintp(min(link + _LEAD, len(rows) - 1))] * down


@simd.kernel
def _fetch(rows: Any, matrix: Any, down: int, across: int, out: Any) -> None:
    width = out.shape[1]
    in_vectors = width & -LANES if across == 1 else 0
    for link in range(len(rows)):
        row, later = _offsets(rows, link, down)
        for k in range(0, in_vectors, LANES):
            simd.prefetch(matrix, later + k)
            store(out, link * width + k, load(matrix, row + k))
        for k in range(in_vectors, width):
            out[link, k] = matrix[np.uintp(row + k * across)]


@simd.kernel
def _add(
    rows: Any, width: int, matrix: Any, down: int, across: int, values: Any, step: int, stride: int
) -> None:
    in_vectors = width & -LANES if across == stride == 1 else 0
    for link in range(len(rows)):
        (row, later), at = _offsets(rows, link, down), link * step
        for k in range(0, in_vectors, LANES):
            simd.prefetch(matrix, later + k)
            store(matrix, row + k, load(matrix, row + k) + load(values, at + k))
        for k in range(in_vectors, width):
            matrix[np.uintp(row + k * across)] += values[np.uintp(at + k * stride)]

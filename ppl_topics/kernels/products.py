"""Products with a tall, thin matrix.

On the CPU each is the same to the last bit on any number of threads. On a GPU they go through
cuSPARSE, and none makes a [nonzeros, topics] array.
"""

import warnings
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.simd import LANES, fma, load, splat, store

_STRIP = 4 * LANES  # columns; four sums at once hide the latency of each
_AHEAD = 96  # nonzeros
_BLOCK = 1024  # rows


@simd.kernel
def _rows(
    first: int,
    last: int,
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    width = dense.shape[1]
    final = np.uintp(len(columns) - 1)
    for row in range(first, last):
        start, stop = np.uintp(pointers[row]), np.uintp(pointers[row + 1])
        scale = splat(out, scales[row] if len(scales) else 1)
        for strip in range(0, width if width >= _STRIP else 0, _STRIP):
            k = min(strip, width - _STRIP)  # the last one overlaps the one before
            a = b = c = d = splat(out, 0)
            for at in range(start, stop):
                ahead = columns[min(at + np.uintp(_AHEAD), final)] * width + k
                simd.prefetch(dense, ahead + _STRIP // 2 - 1)
                simd.prefetch(dense, ahead + _STRIP - 1)
                value, source = splat(out, values[at]), columns[at] * width + k
                a = fma(value, load(dense, source), a)
                b = fma(value, load(dense, source + LANES), b)
                c = fma(value, load(dense, source + 2 * LANES), c)
                d = fma(value, load(dense, source + 3 * LANES), d)
            store(out, row * width + k, a * scale)
            store(out, row * width + k + LANES, b * scale)
            store(out, row * width + k + 2 * LANES, c * scale)
            store(out, row * width + k + 3 * LANES, d * scale)
        for k in range(0, width if width < _STRIP else 0, LANES):
            a = splat(out, 0)
            for at in range(start, stop):
                a = fma(splat(out, values[at]), load(dense, columns[at] * width + k), a)
            store(out, row * width + k, a * scale)


def times(matrix: sparse.csr_array, dense: np.ndarray, scales: ArrayLike = ()) -> np.ndarray:
    """`matrix @ dense` in float32, several times faster than SciPy; each row times its scale."""
    if matrix.shape[1] != len(dense):
        raise ValueError(f"Cannot multiply shapes {matrix.shape} and {dense.shape}.")
    columns = dense.shape[1]
    if columns % LANES:
        source = np.zeros((len(dense), columns + -columns % LANES), np.float32)
        source[:, :columns] = dense
    else:
        source = np.ascontiguousarray(dense, np.float32)
    out = layout.aligned(matrix.shape[0], source.shape[1], source.dtype)
    arrays = (
        np.asarray(matrix.indptr, np.int64),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
        np.asarray(scales, np.float32).ravel(),
        source,
        out,
    )
    spans = threads.spans(len(out), matrix.nnz * source.shape[1] // LANES // 10)
    threads.run(lambda span: _rows(*span, *arrays), spans)
    return out[:, :columns]


def _blocks(rows: np.ndarray) -> list[slice]:
    return [slice(at, at + _BLOCK) for at in range(0, len(rows), _BLOCK)]


def gram(rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """`rows.T @ rows` in float64, from blocks that are multiplied in the precision `dtype`."""

    def square(block: slice) -> np.ndarray:
        part = rows[block].astype(dtype, copy=False)
        return part.T @ part

    return sum(threads.run(square, _blocks(rows)), np.zeros((rows.shape[1],) * 2))


def transformed(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`."""
    out = layout.aligned(len(rows), matrix.shape[1], np.result_type(rows, matrix))
    threads.run(lambda block: np.matmul(rows[block], matrix, out=out[block]), _blocks(rows))
    return out


class GpuPattern:
    """Where a CSR matrix on a GPU has entries. Each product is given their values, in its order."""

    def __init__(self, pointers: Tensor, columns: Tensor, width: int) -> None:
        self.pointers, self.columns, self.shape = pointers, columns, (len(pointers) - 1, width)

    @classmethod
    def of(cls, matrix: sparse.csr_array, device: torch.device) -> "GpuPattern":
        kind = np.int32 if matrix.nnz < 2**31 else np.int64
        parts = (np.asarray(x, kind) for x in (matrix.indptr, matrix.indices))
        pointers, columns = (torch.tensor(x, device=device) for x in parts)
        return cls(pointers, columns, matrix.shape[1])

    def _matrix(self, values: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "in beta state"
            return torch.sparse_csr_tensor(
                self.pointers, self.columns, values, self.shape, device=values.device
            )

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        return self._matrix(values) @ dense.detach().contiguous()

    def transposed_times(self, values: Tensor, dense: Tensor) -> Tensor:
        pattern, order = self._transposed
        return pattern.times(values.index_select(0, order), dense)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[row] · right[column], for each entry."""
        left, right = left.detach().contiguous(), right.detach().contiguous()
        zeros = self._matrix(left.new_zeros(len(self.columns)))
        return torch.sparse.sampled_addmm(zeros, left, right.T, beta=0, out=zeros).values()

    def row_sums(self, values: Tensor) -> Tensor:
        return self.times(values, values.new_ones(self.shape[1], 1))[:, 0]

    @cached_property
    def _transposed(self) -> tuple["GpuPattern", Tensor]:
        """The transpose's pattern, and where each of its entries is in this one."""
        columns, order = self.columns.sort(stable=True)
        narrow = columns.dtype == torch.int32
        each = torch.arange(self.shape[1] + 1, dtype=columns.dtype, device=columns.device)
        pointers, order = torch.searchsorted(columns, each, out_int32=narrow), order.to(each.dtype)
        rows = torch.searchsorted(self.pointers[1:], order, right=True, out_int32=narrow)
        return GpuPattern(pointers, rows, self.shape[0]), order

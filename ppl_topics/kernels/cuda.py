"""Sparse products on a GPU, by cuSPARSE through torch. None makes a [nonzeros, topics] array."""

import warnings
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


def holds(*tensors: Tensor) -> bool:
    """Whether these are matrices of one precision on a GPU."""
    dtype = tensors[0].dtype
    return all(x.is_cuda and x.dtype == dtype and x.dim() == 2 for x in tensors)


class Pattern:
    """Where a CSR matrix has entries. Each product is given their values, in its order."""

    def __init__(self, pointers: Tensor, columns: Tensor, width: int) -> None:
        self.pointers, self.columns, self.shape = pointers, columns, (len(pointers) - 1, width)

    @classmethod
    def of(cls, matrix: sparse.csr_array, device: torch.device) -> "Pattern":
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
    def _transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and where each of its entries is in this one."""
        columns, order = self.columns.sort(stable=True)
        narrow = columns.dtype == torch.int32
        each = torch.arange(self.shape[1] + 1, dtype=columns.dtype, device=columns.device)
        pointers, order = torch.searchsorted(columns, each, out_int32=narrow), order.to(each.dtype)
        rows = torch.searchsorted(self.pointers[1:], order, right=True, out_int32=narrow)
        return Pattern(pointers, rows, self.shape[0]), order

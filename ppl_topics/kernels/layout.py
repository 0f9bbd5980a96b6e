"""Rows padded with zeros to a whole number of vectors.

Kernels write padded arrays and hand torch a view without the padding. When such a view comes
back, its array is found again by address, so a fit copies nothing between steps.
"""

import weakref

import numpy as np
import torch
from torch import Tensor

from ppl_topics.kernels import buffers, threads
from ppl_topics.kernels.simd import LANES

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}
_CACHE_LINE = 64
# (address, rows, columns) of each view handed out -> the padded array behind it
_behind: weakref.WeakValueDictionary[tuple[int, ...], np.ndarray] = weakref.WeakValueDictionary()


def is_fusable(*tensors: Tensor) -> bool:
    """Whether the numba kernels can read these as matrices of one precision."""
    dtype = tensors[0].dtype
    return dtype in _NUMPY_TYPES and all(
        tensor.is_cpu and tensor.dtype == dtype and tensor.dim() == 2 for tensor in tensors
    )


def empty_like(array: np.ndarray) -> np.ndarray:
    """An uninitialised padded array. Its writer must put zeros in the padding."""
    return aligned(array.shape[0], array.shape[1], array.dtype)


def zeros_like(array: np.ndarray) -> np.ndarray:
    return _cleared(empty_like(array))


def empty(rows: int, columns: int, dtype: torch.dtype) -> np.ndarray:
    return aligned(rows, _width(columns), np.dtype(_NUMPY_TYPES[dtype]))


def zeros(rows: int, columns: int, dtype: torch.dtype) -> np.ndarray:
    return _cleared(empty(rows, columns, dtype))


def _cleared(array: np.ndarray) -> np.ndarray:
    spans = threads.spans(len(array), array.size // LANES // 4)
    threads.run(lambda span: array[slice(*span)].fill(0), spans)
    return array


def _width(columns: int) -> int:
    return -(-columns // LANES) * LANES


def aligned(rows: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Uninitialised, and starting on a cache line, so that no vector lies across two."""
    raw = buffers.take(rows * width * dtype.itemsize + _CACHE_LINE)
    return np.ndarray((rows, width), dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def view(array: np.ndarray, columns: int) -> Tensor:
    """The first `columns` columns of a padded array, as a tensor on the same memory."""
    if columns == array.shape[1]:
        return torch.from_numpy(array)  # autograd can add to this in place, but not to a slice
    tensor = torch.from_numpy(array)[:, :columns]
    _behind[tensor.data_ptr(), *tensor.shape] = array
    return tensor


def padded(matrix: Tensor) -> np.ndarray:
    """`matrix` as a C-contiguous array with padded rows; copied only if it has to be."""
    rows, columns = matrix.shape
    width = _width(columns)
    if matrix.stride() == (width, 1):
        if columns == width:
            return matrix.detach().numpy()
        known = _behind.get((matrix.data_ptr(), rows, columns))
        if known is not None:
            return known
    result = zeros(rows, columns, matrix.dtype)
    torch.from_numpy(result)[:, :columns] = matrix.detach()
    return result

"""The kernels' arrays: recycled memory, rows padded to whole vectors, and runs of rows.

Kernels write padded arrays and hand torch a view without the padding. When such a view comes
back, its array is found again by address, so a fit copies nothing between steps.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.kernels import threads
from ppl_topics.kernels.simd import LANES

LARGE = 2**20  # bytes

_spare: ContextVar[dict[int, list[np.ndarray]] | None] = ContextVar("spare", default=None)

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}
_CACHE_LINE = 64
# (address, rows, columns) of each view handed out -> the padded array behind it
_behind: weakref.WeakValueDictionary[tuple[int, ...], np.ndarray] = weakref.WeakValueDictionary()

RUN = 2**18  # rows times columns

RowFunction = Callable[[Tensor], Tensor]


@contextmanager
def recycled() -> Iterator[None]:
    """Inside, large buffers that are no longer in use are kept for the next of their size.

    The system would take each back at once, and clear the next one page by page.
    """
    spare: dict[int, list[np.ndarray]] = {}
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        spare.clear()


def take(size: int) -> np.ndarray:
    """So many bytes, uninitialised."""
    spare = _spare.get()
    if spare is None or size < LARGE:
        return np.empty(size, np.uint8)
    memory = spare[size].pop() if spare.setdefault(size, []) else np.empty(size, np.uint8)
    # Every view of `lent` refers to it, and not to `memory`, since its base is no array.
    lent = np.frombuffer(memory.data, np.uint8)
    weakref.finalize(lent, lambda: spare.get(size, []).append(memory))
    return lent


def is_fusable(*tensors: Tensor) -> bool:
    """Whether the numba kernels can read these as matrices of one precision."""
    dtype = tensors[0].dtype
    return dtype in _NUMPY_TYPES and all(
        tensor.is_cpu and tensor.dtype == dtype and tensor.dim() == 2 for tensor in tensors
    )


def on_gpu(*tensors: Tensor) -> bool:
    """Whether these are matrices of one precision on a GPU."""
    dtype = tensors[0].dtype
    return all(x.is_cuda and x.dtype == dtype and x.dim() == 2 for x in tensors)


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
    raw = take(rows * width * dtype.itemsize + _CACHE_LINE)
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


def by_rows(function: RowFunction, rows: Tensor) -> Tensor:
    """`function(rows)`, which must keep their shape and depend on nothing else that is fitted.

    A large matrix goes a run of rows at a time. The runs stay in cache and share the threads, and
    autograd keeps none of their intermediate values.
    """
    return _InRuns.apply(rows, function) if is_large(rows) else function(rows)


def weighted_total(rows: Tensor, weights: Tensor) -> Tensor:
    """Σ_i weights_i rows_i in float64, for weights that are not fitted."""
    return _Total.apply(rows, weights) if is_large(rows) else _total(rows, weights)


def collected(like: Tensor, work: Callable[[slice], Tensor]) -> Tensor:
    """A matrix like this one, from the values of each of its runs."""
    columns = like.shape[1]
    out = empty(len(like), columns, like.dtype)

    def fill(run: slice) -> None:
        out[run, :columns], out[run, columns:] = work(run).numpy(), 0

    threads.run(fill, _runs(like))
    return view(out, columns)


def is_large(rows: Tensor) -> bool:
    is_plain = type(rows) is Tensor and is_fusable(rows) and not torch.jit.is_tracing()
    return is_plain and rows.numel() > 4 * RUN


def _runs(like: Tensor) -> list[slice]:
    size = RUN // like.shape[1] + 1
    return [slice(at, at + size) for at in range(0, len(like), size)]


def _total(rows: Tensor, weights: Tensor) -> Tensor:
    return (rows * weights[:, None]).sum(-2, dtype=torch.float64)


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.rows, ctx.weights = rows.detach(), weights
        parts = threads.run(lambda run: _total(ctx.rows[run], weights[run]), _runs(rows))
        return torch.stack(parts).sum(0)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        each = upstream.to(ctx.rows.dtype)
        if torch.is_grad_enabled():
            return ctx.weights.outer(each), None
        return collected(ctx.rows, lambda run: ctx.weights[run].outer(each.detach())), None


class _InRuns(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, function: RowFunction) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(rows)
        return collected(rows, lambda run: function(rows.detach()[run]))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        (rows,) = ctx.saved_tensors

        def gradient(part: Tensor, weights: Tensor, again: bool = False) -> Tensor:
            with torch.enable_grad():
                total = (ctx.function(part) * weights).sum()
            return torch.autograd.grad(total, part, create_graph=again)[0]

        if torch.is_grad_enabled():
            # A fresh node keeps the derivative partial where `upstream` depends on the rows.
            return gradient(rows.view_as(rows), upstream, True), None
        return collected(
            rows, lambda run: gradient(rows.detach()[run].requires_grad_(), upstream[run])
        ), None

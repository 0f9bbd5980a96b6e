"""Products with a tall, thin matrix. Each is the same to the last bit on any number of threads."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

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

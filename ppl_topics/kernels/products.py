"""A sparse matrix times a thin dense one, several times faster than SciPy's loop."""

import numpy as np
from scipy import sparse

from ppl_topics.kernels import simd, threads
from ppl_topics.kernels.simd import LANES, fma, load, splat, store


@simd.kernel
def _rows(
    first: int,
    last: int,
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    width = dense.shape[1]
    wide = width - width % (4 * LANES)
    for row in range(first, last):
        start, stop = np.uintp(pointers[row]), np.uintp(pointers[row + 1])
        for k in range(0, wide, 4 * LANES):  # four sums at once hide the latency of each
            a = b = c = d = splat(out, 0)
            for at in range(start, stop):
                value, source = splat(out, values[at]), columns[at] * width + k
                a = fma(value, load(dense, source), a)
                b = fma(value, load(dense, source + LANES), b)
                c = fma(value, load(dense, source + 2 * LANES), c)
                d = fma(value, load(dense, source + 3 * LANES), d)
            store(out, row * width + k, a)
            store(out, row * width + k + LANES, b)
            store(out, row * width + k + 2 * LANES, c)
            store(out, row * width + k + 3 * LANES, d)
        for k in range(wide, width, LANES):
            a = splat(out, 0)
            for at in range(start, stop):
                a = fma(splat(out, values[at]), load(dense, columns[at] * width + k), a)
            store(out, row * width + k, a)


def times(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` in float32, the same to the last bit on any number of threads."""
    if matrix.shape[1] != len(dense):
        raise ValueError(f"Cannot multiply shapes {matrix.shape} and {dense.shape}.")
    columns = dense.shape[1]
    if columns % LANES:
        source = np.zeros((len(dense), columns + -columns % LANES), np.float32)
        source[:, :columns] = dense
    else:
        source = np.ascontiguousarray(dense, np.float32)
    out = np.empty((matrix.shape[0], source.shape[1]), np.float32)
    arrays = (
        np.asarray(matrix.indptr, np.int64),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
        source,
        out,
    )
    spans = threads.spans(len(out), matrix.nnz * source.shape[1] // LANES // 10)
    threads.run(lambda span: _rows(*span, *arrays), spans)
    return out[:, :columns]

"""Walking a sparse matrix eight nonzeros at a time, with the dense rows that their columns name.

Those rows lie anywhere in memory, so a walk asks for each some time before it needs it.
"""

from typing import Any

import numpy as np

from ppl_topics.kernels import simd
from ppl_topics.kernels.simd import LANES, fma, load, splat, store

_LINE = 2 * LANES  # the most numbers in a cache line
_LEAD, _STREAM_LEAD = 3 * LANES, 8 * _LINE  # nonzeros

Span = tuple[np.ndarray, np.ndarray, int]  # every row's start and stop, and the row at hand


@simd.inlined
def next_eight(
    columns: np.ndarray, values: np.ndarray, at: int, stop: int, width: int, rows: Any
) -> Any:
    """The values of eight nonzeros; `rows` gets their columns' offsets. Spare lanes hold zero."""
    if at + LANES <= stop:
        for i in range(LANES):
            rows[i] = columns[np.uintp(at + i)] * width
        return load(values, at)
    found = splat(values, 0)
    for i in range(LANES):
        index = np.uintp(min(at + i, stop - 1))
        rows[i] = columns[index] * width
        found = simd.with_lane(found, i, values[index] * (at + i < stop))
    return found


@simd.inlined
def look_ahead(span: Span, at: int, columns: Any, values: Any, width: int, rows: Any) -> None:
    """Put in `rows` the offsets that the walk will soon need.

    It keeps between the starts and stops: other nonzeros' rows may be another thread's.
    """
    starts, stops, row = span
    simd.prefetch(columns, at + _STREAM_LEAD)
    simd.prefetch(values, at + _STREAM_LEAD)
    at, stop, following = at + _LEAD, stops[np.uintp(row)], np.uintp(min(row + 1, len(stops) - 1))
    later = starts[following] + ((at - stop) & -LANES), stops[following]
    at, stop = (at, stop) if at < stop else later
    for i in range(LANES):
        rows[i] = columns[np.uintp(min(at + i, stop - 1))] * width


@simd.inlined
def prefetch_eight(dense: np.ndarray, rows: Any) -> None:
    for k in range(0, dense.shape[1], LANES):
        for i in range(LANES):
            simd.prefetch(dense, rows[i] + k)


@simd.inlined
def prefetch_rows(span: Span, columns: Any, values: Any, matrices: Any) -> None:
    """Ask for the next rows of the sparse matrix and of `matrices`.

    They come in order, but amid the other loads the processor does not notice that.
    """
    starts, stops, row = span
    simd.prefetch(starts, row + 2 * _LINE)
    simd.prefetch(stops, row + 2 * _LINE)
    start = starts[np.uintp(min(row + 4, len(starts) - 1))]
    for k in range(0, 3 * _LINE, _LINE):
        simd.prefetch(columns, start + k)
        simd.prefetch(values, start + k)
    for matrix in matrices:
        for k in range(0, matrix.shape[1] if len(matrix) else 0, LANES):
            simd.prefetch(matrix, (row + 2) * matrix.shape[1] + k)


@simd.inlined
def dots(left: np.ndarray, row: int, right: np.ndarray, rows: Any) -> Any:
    """The inner products of one row of `left` with eight rows of `right`."""
    a = b = c = d = e = f = g = h = splat(left, 0)
    for k in range(0, left.shape[1], LANES):
        x = load(left, row + k)
        a = fma(x, load(right, rows[0] + k), a)
        b = fma(x, load(right, rows[1] + k), b)
        c = fma(x, load(right, rows[2] + k), c)
        d = fma(x, load(right, rows[3] + k), d)
        e = fma(x, load(right, rows[4] + k), e)
        f = fma(x, load(right, rows[5] + k), f)
        g = fma(x, load(right, rows[6] + k), g)
        h = fma(x, load(right, rows[7] + k), h)
    return simd.sums((a, b, c, d, e, f, g, h))


@simd.inlined
def add_gradients(weights: Any, left: Any, row: int, right: Any, rows: Any, ahead: Any) -> None:
    """Of Σ weights * `dots`. Each side is a matrix and its gradient, which is empty if unwanted.

    It asks for the rows `ahead` a little at a time. All at once, they would stall the arithmetic.
    """
    (one, one_gradient), (other, other_gradient) = left, right
    for k in range(0, one.shape[1], LANES):
        x = load(one, row + k)
        gathered = load(one_gradient, row + k) if len(one_gradient) else x
        for i in range(LANES):
            weight, at = splat(one, simd.lane(weights, i)), simd.opaque(rows[i] + k)
            gathered, later = fma(weight, load(other, at), gathered), simd.opaque(ahead[i] + k)
            simd.prefetch(other, later)
            if len(other_gradient):
                store(other_gradient, at, fma(weight, x, load(other_gradient, at)))
                simd.prefetch(other_gradient, later)
        if len(one_gradient):
            store(one_gradient, row + k, gathered)

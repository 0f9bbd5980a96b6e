"""Word counts in the form that the kernels read, and the walk over them that threads share.

A walk takes eight nonzeros at a time, with the dense rows that their columns name. Those rows lie
anywhere in memory, so it prefetches each some time before it needs it.
"""

from collections.abc import Callable
from functools import cached_property
from threading import Semaphore
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.products import GpuPattern
from ppl_topics.kernels.simd import LANES, fma, load, splat, store

_NONZEROS_PER_TILE = 50_000
_NONZEROS_PER_RUN = 8
_BLOCKS_PER_BAND = 16

# (starts, stops, first, last): in documents first..last-1, the nonzeros starts[d]..stops[d]-1
Tile = Callable[[np.ndarray, np.ndarray, int, int], None]

_LINE = 2 * LANES  # the most numbers in a cache line
_LEAD, _STREAM_LEAD = 3 * LANES, 8 * _LINE  # nonzeros

Span = tuple[np.ndarray, np.ndarray, int]  # every row's start and stop, and the row at hand


class Counts:
    """A [documents, words] CSR matrix with sorted indices, in one precision on one device."""

    def __init__(self, matrix: sparse.csr_array, dtype: torch.dtype, device: torch.device) -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        self.dtype, self.device = dtype, device
        self.pointers = np.asarray(matrix.indptr, np.int64)
        self.words = np.asarray(matrix.indices, np.int32)
        self.values = np.asarray(matrix.data, np.float64 if dtype == torch.float64 else np.float32)
        self.lengths = torch.as_tensor(np.asarray(matrix.sum(axis=1)).ravel()).to(device, dtype)
        self._cuts: dict[int, list[np.ndarray]] = {}

    @cached_property
    def triplets(self) -> tuple[Tensor, Tensor, Tensor]:
        """Document, word and count of every nonzero, for the plain torch path."""
        documents = np.repeat(np.arange(self.shape[0]), np.diff(self.pointers))
        return (
            torch.as_tensor(documents, device=self.device),
            torch.as_tensor(self.words.astype(np.int64), device=self.device),
            torch.tensor(self.values, dtype=self.dtype, device=self.device),
        )

    @cached_property
    def on_gpu(self) -> tuple[GpuPattern, Tensor]:
        """The pattern of the nonzeros, and their counts."""
        values = torch.tensor(self.values, device=self.device)
        return GpuPattern.of(self.matrix, self.device), values

    def fuses_with(self, theta: Tensor, beta: Tensor) -> bool:
        """Whether a pass with these tables can do without a [nonzeros, topics] array."""
        known = layout.is_fusable(theta, beta) or layout.on_gpu(theta, beta)
        return known and theta.dtype == self.dtype

    def sweep(self, tile: Tile) -> None:
        """Visit every nonzero once; `tile` may add to rows of its documents and of its words.

        Each thread owns a band of words and follows the thread before it down the documents. So
        no row is shared, and every row receives its terms in the order of a single thread.
        """
        documents, nonzeros = self.shape[0], len(self.words)
        tiles = nonzeros // _NONZEROS_PER_TILE
        bands = min(threads.available(), tiles, nonzeros // (_NONZEROS_PER_RUN * documents + 1))
        if bands < 2:
            tile(self.pointers[:-1], self.pointers[1:], 0, documents)
            return
        cuts = self._band_cuts(bands)
        blocks = min(tiles, _BLOCKS_PER_BAND * bands)  # a band idles for one block each pass
        edges = np.searchsorted(self.pointers, np.linspace(0, nonzeros, blocks + 1)).tolist()
        ready = [Semaphore(blocks)] + [Semaphore(0) for _ in range(bands)]

        def follow(band: int) -> None:
            try:
                for block in range(blocks):
                    ready[band].acquire()
                    tile(cuts[band], cuts[band + 1], edges[block], edges[block + 1])
                    ready[band + 1].release()
            finally:
                ready[band + 1].release(blocks)  # after Ctrl-C, nobody is left waiting

        threads.run(follow, range(bands))

    def _band_cuts(self, bands: int) -> list[np.ndarray]:
        """Where each band of words begins in each document; bands hold equal work."""
        if bands not in self._cuts:
            sample = self.words[:: max(1, len(self.words) // 100_000)]
            limits = np.quantile(sample, np.arange(1, bands) / bands).astype(np.int32)
            inner = [_first_at_least(self.pointers, self.words, limit) for limit in limits]
            self._cuts[bands] = [self.pointers[:-1], *inner, self.pointers[1:]]
        return self._cuts[bands]


def _first_at_least(pointers: np.ndarray, words: np.ndarray, limit: int) -> np.ndarray:
    """A binary search in every document at once."""
    low, high = pointers[:-1], pointers[1:]
    while (searching := low < high).any():
        middle = (low + high) // 2
        below = searching & (words.take(middle, mode="clip") < limit)
        low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
    return low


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

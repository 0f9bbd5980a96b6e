"""Word counts in the form that the kernels read, and how threads share a pass over them."""

from collections.abc import Callable
from functools import cached_property
from threading import Semaphore

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import cuda, layout, threads

_NONZEROS_PER_TILE = 50_000
_NONZEROS_PER_RUN = 8
_BLOCKS_PER_BAND = 16

# (starts, stops, first, last): in documents first..last-1, the nonzeros starts[d]..stops[d]-1
Tile = Callable[[np.ndarray, np.ndarray, int, int], None]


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
    def on_gpu(self) -> tuple[cuda.Pattern, Tensor]:
        """The pattern of the nonzeros, and their counts."""
        values = torch.tensor(self.values, device=self.device)
        return cuda.Pattern.of(self.matrix, self.device), values

    def fuses_with(self, theta: Tensor, beta: Tensor) -> bool:
        """Whether a pass with these tables can do without a [nonzeros, topics] array."""
        known = layout.is_fusable(theta, beta) or cuda.holds(theta, beta)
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

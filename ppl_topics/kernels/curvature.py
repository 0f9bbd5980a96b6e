"""Each document's curvature in its logits, and the inverse of each. No [nonzeros, topics] array."""

import numpy as np
import torch
from torch import Tensor

from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.counts import Counts, dots, look_ahead, next_eight, prefetch_eight
from ppl_topics.kernels.simd import LANES, fma, load, splat, store


@simd.kernel
def _word_curvature(
    first: int,
    last: int,
    starts: np.ndarray,
    stops: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    theta: np.ndarray,
    beta: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """`scratch` has a row for each lane."""
    topics, width = out.shape[1], out.shape[2]
    rows, ahead = simd.offsets(), simd.offsets()
    for document in range(first, last):
        row, stop, matrix = document * width, stops[document], document * topics * width
        span = starts, stops, document
        for at in range(starts[document], stop, LANES):
            look_ahead(span, at, words, values, width, ahead)
            prefetch_eight(beta, ahead)
            counts = next_eight(words, values, at, stop, width, rows)
            roots = simd.sqrt(counts)
            ratios = roots / dots(theta, row, beta, rows)
            for i in range(LANES):  # √c (r - theta)
                root, ratio = splat(theta, simd.lane(roots, i)), splat(theta, simd.lane(ratios, i))
                for k in range(0, width, LANES):
                    gap = load(theta, row + k) * (load(beta, rows[i] + k) * ratio - root)
                    store(scratch, i * width + k, gap)
            for j in range(topics):
                for k in range(0, width, LANES):
                    x = load(out, matrix + j * width + k)
                    for i in range(LANES):
                        x = fma(splat(out, scratch[i, j]), load(scratch, i * width + k), x)
                    store(out, matrix + j * width + k, x)


@simd.kernel
def _invert(first: int, last: int, matrices: np.ndarray, log_determinants: np.ndarray) -> None:
    """Gauss–Jordan in place. A positive definite matrix needs no pivoting."""
    size, width = matrices.shape[1], matrices.shape[2]
    for index in range(first, last):
        base, total = index * size * width, 0.0
        for p in range(size):
            pivot, source = matrices[index, p, p], base + p * width
            total += np.log(pivot)
            inverse = splat(matrices, 1 / pivot)
            for k in range(0, width, LANES):
                store(matrices, source + k, load(matrices, source + k) * inverse)
            for j in range(size):
                if j != p:
                    factor, target = matrices[index, j, p], base + j * width
                    for k in range(0, width, LANES):
                        x = load(matrices, target + k)
                        store(
                            matrices,
                            target + k,
                            fma(splat(matrices, -factor), load(matrices, source + k), x),
                        )
                    matrices[index, j, p] = -factor / pivot
            matrices[index, p, p] = 1 / pivot
        log_determinants[index] = total


@torch.no_grad()
def _gpu_word_curvature(counts: Counts, theta: Tensor, by_word: Tensor) -> Tensor:
    """θθᵀ times Σ_w c_w (β_w / p_w - 1)(β_w / p_w - 1)ᵀ, multiplied out."""
    pattern, values = counts.on_gpu
    probabilities = pattern.dots(theta, by_word)
    ratios = values / probabilities
    first, twice = pattern.times(ratios, by_word), ratios / probabilities
    second = torch.stack([pattern.times(twice, by_word * k[:, None]) for k in by_word.T], 1)
    second.sub_(first[:, None]).sub_(first[..., None]).add_(counts.lengths[:, None, None])
    return second.mul_(theta[:, None]).mul_(theta[..., None])


class Curvatures:
    """A symmetric matrix for each row of `like`, [rows, size]. `matrices` is changed in place."""

    def __init__(self, like: Tensor) -> None:
        rows, size = like.shape
        self.is_fused = layout.is_fusable(like)
        self.can_add_words = self.is_fused or layout.on_gpu(like)
        if self.is_fused:
            self.padded = layout.zeros(rows * size, size, like.dtype).reshape(rows, size, -1)
            self.matrices = torch.from_numpy(self.padded)[..., :size]
        else:
            self.matrices = like.new_zeros(rows, size, size)

    @property
    def saved(self) -> Tensor:
        return self.matrices

    @saved.setter
    def saved(self, matrices: Tensor) -> None:
        self.matrices.copy_(matrices)

    def add_words(self, counts: Counts, theta: Tensor, beta: Tensor) -> None:
        """Add Σ_w c_w (r_w - θ)(r_w - θ)ᵀ, where r_w is word w's responsibilities.

        With `add_softmax`, that is minus the mixture's Hessian in the logits of theta.
        """
        if layout.on_gpu(theta):
            self.matrices += _gpu_word_curvature(counts, theta, beta.T.contiguous())
            return
        pointers, tables = counts.pointers, (layout.padded(theta), layout.padded(beta.T))
        given = pointers[:-1], pointers[1:], counts.words, counts.values, *tables

        def add(span: tuple[int, int]) -> None:
            scratch = layout.zeros(LANES, theta.shape[1], theta.dtype)
            _word_curvature(*span, *given, scratch, self.padded)

        threads.run(add, threads.spans(len(theta), len(counts.words) * theta.shape[1]))

    def add_softmax(self, theta: Tensor, gradient: Tensor) -> None:
        """Add -Σ_k g_k (e_k - θ)(e_k - θ)ᵀ, which the softmax's own bend gives any function of θ.

        `gradient` is in the logits. Negative terms are dropped, which keeps the sum definite.
        """
        pushed = gradient.neg().clamp_(min=0)
        other = 0.5 * pushed.sum(-1, keepdim=True) * theta - pushed
        self.matrices.addcmul_(theta[:, :, None], other[:, None])
        self.matrices.addcmul_(other[:, :, None], theta[:, None])
        self.matrices.diagonal(dim1=1, dim2=2).add_(pushed)

    def invert(self) -> Tensor:
        """Returns the log determinants that the matrices had."""
        if not self.is_fused:
            log_determinants = self.matrices.logdet()
            self.matrices.copy_(self.matrices.inverse())
            return log_determinants.double()
        found = np.empty(len(self.padded))
        spans = threads.spans(len(found), self.padded.size)
        threads.run(lambda span: _invert(*span, self.padded, found), spans)
        return torch.from_numpy(found)

    def times(self, rows: Tensor) -> Tensor:
        return (rows[:, None] @ self.matrices)[:, 0]

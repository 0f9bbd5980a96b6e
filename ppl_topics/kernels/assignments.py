"""zbar_dk = Σ_w c_dw theta_dk beta_kw / (theta_d · beta_w) / N_d, the mean word assignment.

The value is theta times the likelihood's gradient, so the likelihood's own kernel yields it. Its
gradients take one more pass, and neither makes a [nonzeros, topics] array.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import layout, mixture, simd, threads
from ppl_topics.kernels.counts import (
    Counts,
    add_gradients,
    dots,
    look_ahead,
    next_eight,
    prefetch_rows,
)
from ppl_topics.kernels.simd import LANES, compiled, splat
from ppl_topics.kernels.sparse_rows import Csr, arrays

_STEPS = 3  # more would make the shares sharper, and worse at telling which documents link
_WORD_SMOOTHING = 0.05
_TOPIC_SMOOTHING = 0.1

_vectorised: Any = compiled(error_model="numpy", fastmath=True)


@simd.kernel
def _backward_tile(
    starts: np.ndarray,
    stops: np.ndarray,
    first: int,
    last: int,
    words: np.ndarray,
    values: np.ndarray,
    weighted: np.ndarray,
    theta: np.ndarray,
    beta: np.ndarray,
    theta_gradient: np.ndarray,
    beta_gradient: np.ndarray,
) -> None:
    """Gradients of Σ c_dw (weighted_d · beta_w) / (theta_d · beta_w), with `weighted` fixed."""
    width, by_word = theta.shape[1], (beta, beta_gradient)
    rows, ahead = simd.offsets(), simd.offsets()
    for document in range(first, last):
        span = starts, stops, document
        prefetch_rows(span, words, values, (weighted, theta, theta_gradient))
        row, stop = document * width, stops[document]
        for at in range(starts[document], stop, LANES):
            look_ahead(span, at, words, values, width, ahead)
            counts = next_eight(words, values, at, stop, width, rows)
            probabilities = dots(theta, row, beta, rows)
            ratios = counts / probabilities
            pulls = splat(theta, 0) - ratios * (dots(weighted, row, beta, rows) / probabilities)
            if len(beta_gradient):
                add_gradients(ratios, (weighted, theta_gradient[:0]), row, by_word, rows, ahead)
            add_gradients(pulls, (theta, theta_gradient), row, by_word, rows, ahead)


def _cpu_backward(
    counts: Counts, weighted: Tensor, theta: Tensor, by_word: Tensor, wants_beta: bool
) -> tuple[Tensor, Tensor | None]:
    arrays, topics = [layout.padded(x) for x in (weighted, theta, by_word)], theta.shape[1]
    for_theta = layout.zeros_like(arrays[1])
    for_beta = layout.zeros_like(arrays[2] if wants_beta else arrays[2][:0])
    given = counts.words, counts.values, *arrays, for_theta, for_beta
    counts.sweep(lambda *tile: _backward_tile(*tile, *given))
    return layout.view(for_theta, topics), layout.view(for_beta, topics).T if wants_beta else None


def _gpu_backward(
    counts: Counts, weighted: Tensor, theta: Tensor, by_word: Tensor, wants_beta: bool
) -> tuple[Tensor, Tensor | None]:
    pattern, values = counts.on_gpu
    probabilities = pattern.dots(theta, by_word)
    ratios = values / probabilities
    pulls = -ratios * (pattern.dots(weighted, by_word) / probabilities)
    for_theta, by_rows = pattern.times(pulls, by_word), pattern.transposed_times
    return for_theta, (by_rows(ratios, weighted) + by_rows(pulls, theta)).T if wants_beta else None


def _divisors(counts: Counts) -> Tensor:
    return counts.lengths.masked_fill(counts.lengths == 0, 1)[:, None]


def plain_shares(counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    """`_Fused` in ordinary torch: any device, batch shape and order of derivative."""

    def total(joint: Tensor, documents: Tensor, values: Tensor) -> Tensor:
        assigned = joint / joint.sum(-1, keepdim=True) * values[:, None]
        totals = assigned.new_zeros(*assigned.shape[:-2], *theta.shape[-2:])
        return totals.index_add(-2, documents, assigned)

    return mixture.in_chunks(total, counts, theta, beta) / _divisors(counts)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, beta: Tensor, counts: Counts) -> Tensor:
        _, gradient, _ = mixture.fused_pass(counts, theta, beta, (True, False))
        assert gradient is not None
        ctx.counts, ctx.ratios = counts, gradient.div_(_divisors(counts))
        ctx.save_for_backward(theta, beta)
        return theta * ctx.ratios

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        (theta, beta), counts = ctx.saved_tensors, ctx.counts
        wanted = ctx.needs_input_grad[:2]
        if torch.is_grad_enabled():
            # Fresh nodes keep the two derivatives partial when theta depends on beta.
            inputs = theta.view_as(theta), beta.view_as(beta)
            chosen = [x for x, want in zip(inputs, wanted, strict=True) if want]
            plain = plain_shares(counts, *inputs)
            found = iter(torch.autograd.grad(plain, chosen, upstream, create_graph=True))
            return *(next(found) if want else None for want in wanted), None
        weighted = upstream * theta / _divisors(counts)
        backward = _gpu_backward if layout.on_gpu(theta) else _cpu_backward
        for_theta, for_beta = backward(counts, weighted, theta, beta.T, wanted[1])
        return for_theta.addcmul_(upstream, ctx.ratios), for_beta, None


def mean_assignments(counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    """[..., documents, topics]. A document without words has its `theta`."""
    fusable = counts.fuses_with(theta, beta)
    shares = _Fused.apply(theta, beta, counts) if fusable else plain_shares(counts, theta, beta)
    empty = counts.lengths == 0
    return torch.where(empty[:, None], theta, shares) if empty.any() else shares


@_vectorised
def _shares(
    first: int,
    last: int,
    counts: Csr,
    usage: np.ndarray,
    scale: np.ndarray,
    theta: np.ndarray,
    beta: np.ndarray,
    out: np.ndarray,
    likely: np.ndarray,
    sums: np.ndarray,
) -> None:
    pointers, words, values = counts
    topics = usage.shape[1]
    for row in range(first, last):
        start, size = pointers[row], pointers[row + 1] - pointers[row]
        for at in range(size):
            word = words[start + at]
            for k in range(topics):
                likely[at, k] = usage[word, k]
            if len(theta):
                total = np.float32(1e-30)
                for k in range(topics):
                    total += theta[row, k] * beta[word, k]
                for k in range(topics):
                    own = theta[row, k] * beta[word, k] / total * values[start + at]
                    likely[at, k] = max(likely[at, k] - own, np.float32(0))
            for k in range(topics):
                likely[at, k] = (likely[at, k] + np.float32(_WORD_SMOOTHING)) * scale[k]
        for _ in range(_STEPS):
            for at in range(size):
                total = np.float32(0)
                for k in range(topics):
                    total += out[row, k] * likely[at, k]
                ratio = min(values[start + at], np.sqrt(values[start + at])) / total
                for k in range(topics):
                    sums[k] += ratio * likely[at, k]
            for k in range(topics):
                out[row, k] = out[row, k] * sums[k] + np.float32(_TOPIC_SMOOTHING)
                sums[k] = 0


def word_topics(
    counts: sparse.csr_array, usage: np.ndarray, own: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """[documents, topics] shares. `usage` [words, topics] is how often each topic gave each word.

    For documents that are counted in `usage`, `own` is the fit's theta and beta: each document's
    part is then taken out first, so that it is read just as an unseen one would be.
    """
    theta, beta = (usage[:0], usage[:0].T) if own is None else own
    scale = 1 / (usage.sum(axis=0) + _WORD_SMOOTHING * len(usage))
    tables = [np.ascontiguousarray(x, np.float32) for x in (usage, scale, theta, beta.T)]
    out = np.ones((counts.shape[0], usage.shape[1]), np.float32)
    spans, rows = threads.spans(len(out), counts.nnz * usage.shape[1] // 8), arrays(counts)
    longest = np.diff(counts.indptr).max(initial=0)

    def work(span: tuple[int, int]) -> None:
        likely = np.empty((longest, len(scale)), np.float32)
        _shares(*span, rows, *tables, out, likely, np.zeros(len(scale), np.float32))

    threads.run(work, spans)
    return out / out.sum(axis=1, keepdims=True)


@simd.compiled(fastmath=True, error_model="numpy")
def gibbs_sweep(
    documents: Any,
    words: Any,
    topics: Any,
    by_document: Any,
    by_word: Any,
    alpha: Any,
    eta: float,
    noise: Any,
) -> None:
    """Draws each token's topic again, given all the others (Griffiths and Steyvers, 2004).

    The two tables of counts are [documents, topics] and [words, topics]. `noise` is uniform.
    """
    width, smoothing = len(alpha), np.float32(eta)
    totals = by_word.sum(0) + smoothing * np.float32(len(by_word))
    chances = np.empty(width, np.float32)
    for token in range(len(words)):
        of_document, of_word, k = (
            by_document[documents[token]],
            by_word[words[token]],
            topics[token],
        )
        of_document[k] -= 1
        of_word[k] -= 1
        totals[k] -= 1
        left = np.float32(0)
        for k in range(width):
            chances[k] = (of_document[k] + alpha[k]) * (of_word[k] + smoothing) / totals[k]
            left += chances[k]
        left, k = left * noise[token] - chances[0], 0
        while left > 0 and k < width - 1:
            k += 1
            left -= chances[k]
        topics[token] = k
        of_document[k] += 1
        of_word[k] += 1
        totals[k] += 1

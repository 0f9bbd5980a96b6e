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
from ppl_topics.kernels.simd import LANES, compiled, load, splat, store
from ppl_topics.kernels.sparse_rows import Csr, arrays

_STEPS = 3  # more would make the shares sharper, and worse at telling which documents link
_WORD_SMOOTHING = 0.05
_TOPIC_SMOOTHING = 0.1
_READINGS = 10_000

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


def gibbs_sweep(
    documents: np.ndarray,
    words: np.ndarray,
    topics: np.ndarray,
    by_document: np.ndarray,
    by_word: np.ndarray,
    alpha: np.ndarray,
    eta: float,
    noise: np.ndarray,
) -> None:
    """Draws each token's topic again, given all the others (Griffiths and Steyvers, 2004).

    The two tables of counts are [documents, topics] and [words, topics], in float32 with padded
    rows. `noise` is uniform. The topics' totals are read afresh only `_READINGS` times a sweep, as
    in Newman et al. (2009), so that a token need not wait for one from another document.
    """
    width = by_word.shape[1]
    prior, sums, seen = np.zeros((3, width), np.float32)
    prior[: len(alpha)], one = alpha, np.eye(1, 2 * width, width, np.float32)[0]
    totals = by_document.sum(0) + np.float32(eta * len(by_word))
    tables = by_document, by_word, totals
    _sweep(documents, words, topics, len(alpha), tables, prior, eta, noise, one, sums, seen)


@simd.kernel
def _sweep(
    documents: Any,
    words: Any,
    topics: Any,
    count: int,
    tables: Any,
    alpha: Any,
    eta: float,
    noise: Any,
    one: Any,
    sums: Any,
    seen: Any,
) -> None:
    """Counts change a vector at a time, since one number written into a row stalls the next load
    of it. Read from `width - k`, `one` is a row with a 1 at k."""
    (by_document, by_word, totals), width, unread = tables, len(alpha), 0
    for token in range(len(words)):
        if (unread := unread - 1) < 0:
            unread = len(words) // _READINGS
            for k in range(0, width, LANES):
                store(seen, k, load(totals, k))
        document, word = documents[token] * width, words[token] * width
        later, old = words[min(token + LANES, len(words) - 1)] * width, width - topics[token]
        running = splat(one, 0)
        for k in range(0, width, LANES):
            simd.prefetch(by_word, later + k)
            own = load(one, old + k)
            in_document = load(by_document, document + k) - own + load(alpha, k)
            in_topic = (load(by_word, word + k) - own + splat(one, eta)) / (load(seen, k) - own)
            running = simd.fma(in_document, in_topic, running)
            store(sums, k, running)
        # First a lane, by its total; then one of that lane's topics.
        through = simd.cumulative(running)
        goal = simd.lane(through, LANES - 1) * noise[token]
        topic = lane = min(simd.count_at_most(through, splat(one, goal)), LANES - 1)
        left = goal - simd.lane(through - running, lane)
        for k in range(0, width - LANES, LANES):
            topic += LANES * (sums[np.uintp(k + lane)] <= left)
        topic = min(topic, count - 1)  # rounding can reach the padding
        for k in range(0, width, LANES):
            change = load(one, width - topic + k) - load(one, old + k)
            for table, at in (by_document, document + k), (by_word, word + k):
                store(table, at, load(table, at) + change)
            store(totals, k, load(totals, k) + change)
        topics[token] = topic

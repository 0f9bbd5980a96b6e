"""The mixture log likelihood, Σ_w c_dw log Σ_k theta_dk beta_kw, and its gradients.

One pass over the counts yields all three, and makes no [nonzeros, topics] array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics.kernels import layout, simd
from ppl_topics.kernels.counts import (
    Counts,
    add_gradients,
    dots,
    look_ahead,
    next_eight,
    prefetch_eight,
    prefetch_rows,
)
from ppl_topics.kernels.simd import LANES, splat

PLAIN_CHUNK = 2**26  # nonzeros times topics


@simd.kernel
def _tile(
    starts: np.ndarray,
    stops: np.ndarray,
    first: int,
    last: int,
    words: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    beta: np.ndarray,
    log_likelihood: np.ndarray,
    theta_gradient: np.ndarray,
    beta_gradient: np.ndarray,
) -> None:
    """Empty `weights` mean ones; an empty gradient array is not wanted."""
    width, by_word = theta.shape[1], (beta, beta_gradient)
    rows, ahead = simd.offsets(), simd.offsets()
    for document in range(first, last):
        span = starts, stops, document
        prefetch_rows(span, words, values, (theta, theta_gradient))
        simd.prefetch(log_likelihood, document + 2 * LANES)
        row, stop = document * width, stops[document]
        weight = splat(theta, weights[document] if len(weights) else 1)
        terms = splat(log_likelihood, 0)
        for at in range(starts[document], stop, LANES):
            look_ahead(span, at, words, values, width, ahead)
            counts = next_eight(words, values, at, stop, width, rows)
            probabilities = dots(theta, row, beta, rows)
            ratios = counts * weight / probabilities
            terms = terms + simd.widen(
                simd.where_positive(counts, counts * simd.log(probabilities))
            )
            if len(theta_gradient) or len(beta_gradient):
                add_gradients(ratios, (theta, theta_gradient), row, by_word, rows, ahead)
            else:
                prefetch_eight(beta, ahead)
        log_likelihood[document] += simd.total(terms)


def fused_pass(
    counts: Counts,
    theta: Tensor,
    beta: Tensor,
    wanted: tuple[bool, ...] = (True, True),
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each document's log likelihood in float64, and the wanted gradients of its weighted sum."""
    if layout.on_gpu(theta):
        return _gpu_pass(counts, theta, beta, wanted, weights)
    topics = theta.shape[1]
    inputs = layout.padded(theta), layout.padded(beta.T)
    gradients = [
        layout.zeros_like(x if want else x[:0]) for x, want in zip(inputs, wanted, strict=True)
    ]
    scale = counts.values[:0] if weights is None else weights.to(theta.dtype).contiguous().numpy()
    result = np.zeros(counts.shape[0])
    arrays = counts.words, counts.values, scale, *inputs, result, *gradients
    counts.sweep(lambda *tile: _tile(*tile, *arrays))
    return (
        torch.from_numpy(result),
        layout.view(gradients[0], topics) if wanted[0] else None,
        layout.view(gradients[1], topics).T if wanted[1] else None,
    )


def _gpu_pass(
    counts: Counts, theta: Tensor, beta: Tensor, wanted: tuple[bool, ...], weights: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    (pattern, values), by_word = counts.on_gpu, beta.detach().T.contiguous()
    probabilities = pattern.dots(theta, by_word)
    result = pattern.row_sums(values.xlogy(probabilities).double())
    ratios, scale = values / probabilities, 1 if weights is None else weights.to(theta)[:, None]
    return (
        result,
        pattern.times(ratios, by_word).mul_(scale) if wanted[0] else None,
        pattern.transposed_times(ratios, theta * scale).T if wanted[1] else None,
    )


def in_chunks(total: Callable[..., Tensor], counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    """Σ total(theta_d * beta_w as [..., nonzeros, topics], documents, counts) over the nonzeros.

    With several chunks, the backward pass makes each one's arrays again instead of keeping them.
    """

    def chunk(documents: Tensor, words: Tensor, values: Tensor) -> Tensor:
        joint = theta.index_select(-2, documents) * beta.mT.index_select(-2, words)
        return total(joint, documents, values)

    size = max(1, PLAIN_CHUNK // theta.shape[-1])
    if len(counts.words) <= size:
        return chunk(*counts.triplets)
    parts = zip(*(column.split(size) for column in counts.triplets), strict=True)
    each = (checkpoint(chunk, *x, use_reentrant=False, preserve_rng_state=False) for x in parts)
    return sum(each, next(each))


def plain_log_likelihood(counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    """The same sum in ordinary torch: any device, batch shape and order of derivative."""

    def total(joint: Tensor, documents: Tensor, values: Tensor) -> Tensor:
        terms = (values * joint.sum(-1).log()).double()
        return terms.new_zeros(*terms.shape[:-1], counts.shape[0]).index_add(-1, documents, terms)

    return in_chunks(total, counts, theta, beta)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, beta: Tensor, counts: Counts, eager: bool) -> Tensor:
        wanted = ctx.needs_input_grad[:2] if eager else (False, False)
        result, *ctx.gradients = fused_pass(counts, theta, beta, wanted)
        ctx.counts = counts
        ctx.save_for_backward(theta, beta)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        theta, beta = ctx.saved_tensors
        wanted = ctx.needs_input_grad[:2]
        # Autograd may add to a gradient in place, so the forward pass's are handed out once.
        gradients, ctx.gradients = ctx.gradients, None
        if torch.is_grad_enabled():
            # Fresh nodes keep the two derivatives partial when theta depends on beta.
            inputs = theta.view_as(theta), beta.view_as(beta)
            plain = plain_log_likelihood(ctx.counts, *inputs)
            chosen = [x for x, want in zip(inputs, wanted, strict=True) if want]
            found = iter(torch.autograd.grad(plain, chosen, upstream, create_graph=True))
            gradients = [next(found) if want else None for want in wanted]
        elif gradients is None or (upstream.stride(0) and (upstream != upstream[0]).any()):
            _, *gradients = fused_pass(ctx.counts, theta, beta, wanted, upstream)
        elif (scale := upstream[0].item()) != 1:
            gradients = [None if g is None else g.mul_(scale) for g in gradients]
        return *gradients, None, None


def log_likelihood(counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    """[..., documents] in float64, for theta [..., documents, K] and beta [..., K, words]."""
    if (theta.shape[-2], beta.shape[-1]) != counts.shape or theta.shape[-1] != beta.shape[-2]:
        raise ValueError(
            f"theta must be [{counts.shape[0]}, topics] and beta [topics, {counts.shape[1]}], "
            f"but they are {list(theta.shape)} and {list(beta.shape)}."
        )
    if counts.fuses_with(theta, beta):
        return _Fused.apply(theta, beta, counts, torch.is_grad_enabled())
    return plain_log_likelihood(counts, theta, beta)


def draw_counts(
    uses: np.ndarray, first: np.ndarray, beta: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Document d takes `uses[d, k]` words from row `first[d] + k` of `beta` [rows, words]."""
    cumulative, tokens = beta.cumsum(1), int(uses.sum())
    guide, tally = np.empty(beta.shape, np.int32), np.zeros(beta.shape[1])
    room = min(tokens, len(uses) * beta.shape[1])
    matrix = np.empty(room), np.empty(room, np.int32), np.zeros(len(uses) + 1, np.int64)
    _draw(uses, first.astype(np.int64), cumulative, rng.random(tokens), guide, tally, *matrix)
    used = matrix[2][-1]
    shape = len(uses), beta.shape[1]
    unsorted = sparse.csr_array((matrix[0][:used], matrix[1][:used], matrix[2]), shape)
    return unsorted.tocsc().tocsr()  # sorts in linear time


@simd.kernel
def _draw(
    uses: np.ndarray,
    first: np.ndarray,
    cumulative: np.ndarray,
    uniforms: np.ndarray,
    guide: np.ndarray,
    tally: np.ndarray,
    values: np.ndarray,
    words: np.ndarray,
    pointers: np.ndarray,
) -> None:
    """Inversion with Chen and Asau's guide table, which says where each search may start."""
    size = cumulative.shape[1]
    for row in range(len(guide)):
        word = 0
        for cell in range(size):
            while word < size - 1 and cumulative[row, word] <= cell / size:
                word += 1
            guide[row, cell] = word
    token = at = 0
    for document in range(len(uses)):
        for topic in range(uses.shape[1]):
            row = first[document] + topic
            for uniform_at in range(token, token + uses[document, topic]):
                uniform = uniforms[uniform_at]
                word = guide[row, min(int(uniform * size), size - 1)]
                while word < size - 1 and cumulative[row, word] <= uniform:
                    word += 1
                if not tally[word]:
                    words[at] = word
                    at += 1
                tally[word] += 1
            token += uses[document, topic]
        for place in range(pointers[document], at):
            values[place], tally[words[place]] = tally[words[place]], 0
        pointers[document + 1] = at

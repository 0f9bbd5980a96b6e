"""The mixture log likelihood, Σ_w c_dw log Σ_k theta_dk beta_kw, and its gradients.

One pass over the counts yields all three, and makes no [nonzeros, topics] array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics.kernels import cuda, layout, simd
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.simd import LANES, fma, load, splat, store

_STAYS_IN_CACHE = 50_000  # numbers
PLAIN_CHUNK = 2**26  # nonzeros times topics


@simd.inlined
def next_words(
    words: np.ndarray, values: np.ndarray, at: int, stop: int, width: int, rows: Any
) -> Any:
    """The counts of eight nonzeros; `rows` gets their words' offsets. Spare lanes count zero."""
    if at + LANES <= stop:
        for i in range(LANES):
            rows[i] = words[np.uintp(at + i)] * width
        return load(values, at)
    counts = splat(values, 0)
    for i in range(LANES):
        index = np.uintp(min(at + i, stop - 1))
        rows[i] = words[index] * width
        counts = simd.with_lane(counts, i, values[index] * (at + i < stop))
    return counts


@simd.inlined
def upcoming(starts: np.ndarray, stops: np.ndarray, document: int, at: int) -> tuple[int, int]:
    """The nonzeros two vectors ahead. They stay in this band: another's rows are in use."""
    ahead, stop = at + 2 * LANES, stops[document]
    if ahead >= stop and document + 1 < len(starts):
        return starts[document + 1] + (ahead - stop) // LANES * LANES, stops[document + 1]
    return ahead, stop


@simd.inlined
def prefetch_words(words: np.ndarray, at: int, stop: int, array: np.ndarray) -> None:
    """Start loading the rows of `array` that eight nonzeros will use."""
    width = array.shape[1]
    if len(array) * width > _STAYS_IN_CACHE and at < stop:
        for k in range(0, width, 2 * LANES):
            for i in range(LANES):
                simd.prefetch(array, words[np.uintp(min(at + i, stop - 1))] * width + k)


@simd.inlined
def look_ahead(words: np.ndarray, span: Any, read: Any, written: Any, rows: Any) -> bool:
    """Prepare for an `upcoming` span. True if `prefetch_part` is to load these `rows` of it."""
    (at, stop), width = span, read.shape[1]
    if not len(written):  # reading alone leaves too little arithmetic to hide the loads in
        prefetch_words(words, at, stop, read)
    if len(written) * width <= _STAYS_IN_CACHE or at >= stop:
        return False
    for i in range(LANES):
        rows[i] = words[np.uintp(min(at + i, stop - 1))] * width
    return True


@simd.inlined
def prefetch_part(one: np.ndarray, other: np.ndarray, rows: Any, k: int) -> None:
    """Start loading a share of eight rows of two arrays; over every k, that is all of them.

    Spread through the arithmetic, the loads overlap with it. All at once, they stall it.
    """
    # A cache line holds two vectors, so each of the two asks for it in half of the rows.
    line, first = k & -2 * LANES, (k & LANES) // 2
    for i in range(LANES // 2):
        simd.prefetch(one, rows[first + i] + line)
        simd.prefetch(other, rows[first + i] + line)
    if line + LANES == one.shape[1]:
        for i in range(LANES // 2, LANES):
            simd.prefetch(one, rows[i] + line)
            simd.prefetch(other, rows[i] + line)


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
def gather_into(out: np.ndarray, row: int, weights: Any, source: Any, rows: Any, k: int) -> None:
    """out[row] += Σ_i weights[i] source[rows[i]], in the eight columns from k."""
    x = load(out, row + k)
    for i in range(LANES):
        x = fma(splat(out, simd.lane(weights, i)), load(source, rows[i] + k), x)
    store(out, row + k, x)


@simd.inlined
def scatter_into(out: np.ndarray, rows: Any, weights: Any, source: Any, row: int, k: int) -> None:
    """out[rows[i]] += weights[i] source[row], in the eight columns from k."""
    x = load(source, row + k)
    for i in range(LANES):
        at = rows[i] + k
        store(out, at, fma(splat(out, simd.lane(weights, i)), x, load(out, at)))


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
    width = theta.shape[1]
    rows, ahead = simd.offsets(), simd.offsets()
    for document in range(first, last):
        row, stop = document * width, stops[document]
        weight = splat(theta, weights[document] if len(weights) else 1)
        terms = splat(log_likelihood, 0)
        for at in range(starts[document], stop, LANES):
            span = upcoming(starts, stops, document, at)
            spreads = look_ahead(words, span, beta, beta_gradient, ahead)
            counts = next_words(words, values, at, stop, width, rows)
            probabilities = dots(theta, row, beta, rows)
            ratios = counts * weight / probabilities
            terms = terms + simd.widen(
                simd.where_positive(counts, counts * simd.log(probabilities))
            )
            if len(beta_gradient):
                for k in range(0, width, LANES):
                    if len(theta_gradient):
                        gather_into(theta_gradient, row, ratios, beta, rows, k)
                    scatter_into(beta_gradient, rows, ratios, theta, row, k)
                    if spreads:
                        prefetch_part(beta, beta_gradient, ahead, k)
            elif len(theta_gradient):
                for k in range(0, width, LANES):
                    gather_into(theta_gradient, row, ratios, beta, rows, k)
        log_likelihood[document] += simd.total(terms)


def fused_pass(
    counts: Counts,
    theta: Tensor,
    beta: Tensor,
    wanted: tuple[bool, ...] = (True, True),
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each document's log likelihood in float64, and the wanted gradients of its weighted sum."""
    if cuda.holds(theta):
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

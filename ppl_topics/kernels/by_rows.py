"""A function of each row of a large matrix, applied to a run of rows at a time.

The runs stay in cache and share the threads, and autograd keeps none of their intermediate values.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ppl_topics.kernels import layout, threads

RUN = 2**18  # rows times columns

RowFunction = Callable[[Tensor], Tensor]


def by_rows(function: RowFunction, rows: Tensor) -> Tensor:
    """`function(rows)`, which must keep their shape and depend on nothing else that is fitted."""
    return _InRuns.apply(rows, function) if is_large(rows) else function(rows)


def weighted_total(rows: Tensor, weights: Tensor) -> Tensor:
    """Σ_i weights_i rows_i in float64, for weights that are not fitted."""
    return _Total.apply(rows, weights) if is_large(rows) else _total(rows, weights)


def collected(like: Tensor, work: Callable[[slice], Tensor]) -> Tensor:
    """A matrix like this one, from the values of each of its runs."""
    columns = like.shape[1]
    out = layout.empty(len(like), columns, like.dtype)

    def fill(run: slice) -> None:
        out[run, :columns], out[run, columns:] = work(run).numpy(), 0

    threads.run(fill, _runs(like))
    return layout.view(out, columns)


def is_large(rows: Tensor) -> bool:
    is_plain = type(rows) is Tensor and layout.is_fusable(rows) and not torch.jit.is_tracing()
    return is_plain and rows.numel() > 4 * RUN


def _runs(like: Tensor) -> list[slice]:
    size = RUN // like.shape[1] + 1
    return [slice(at, at + size) for at in range(0, len(like), size)]


def _total(rows: Tensor, weights: Tensor) -> Tensor:
    return (rows * weights[:, None]).sum(-2, dtype=torch.float64)


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.rows, ctx.weights = rows.detach(), weights
        parts = threads.run(lambda run: _total(ctx.rows[run], weights[run]), _runs(rows))
        return torch.stack(parts).sum(0)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        each = upstream.to(ctx.rows.dtype)
        if torch.is_grad_enabled():
            return ctx.weights.outer(each), None
        return collected(ctx.rows, lambda run: ctx.weights[run].outer(each.detach())), None


class _InRuns(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, function: RowFunction) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(rows)
        return collected(rows, lambda run: function(rows.detach()[run]))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        (rows,) = ctx.saved_tensors

        def gradient(part: Tensor, weights: Tensor, again: bool = False) -> Tensor:
            with torch.enable_grad():
                total = (ctx.function(part) * weights).sum()
            return torch.autograd.grad(total, part, create_graph=again)[0]

        if torch.is_grad_enabled():
            # A fresh node keeps the derivative partial where `upstream` depends on the rows.
            return gradient(rows.view_as(rows), upstream, True), None
        return collected(
            rows, lambda run: gradient(rows.detach()[run].requires_grad_(), upstream[run])
        ), None

"""A function of each row of a large matrix, applied to a run of rows at a time.

The runs stay in cache and share the threads, and autograd keeps none of their intermediate values.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.kernels import layout, threads

RUN = 2**17  # rows times columns

RowFunction = Callable[[Tensor], Tensor]


def by_rows(function: RowFunction, rows: Tensor) -> Tensor:
    """`function(rows)`, which must keep their shape and depend on nothing else that is fitted."""
    is_plain = type(rows) is Tensor and layout.is_fusable(rows) and not torch.jit.is_tracing()
    return _InRuns.apply(rows, function) if is_plain and rows.numel() > 4 * RUN else function(rows)


def _collected(like: Tensor, work: Callable[[slice], Tensor]) -> Tensor:
    count, columns = like.shape
    out, size = layout.view(layout.zeros(count, columns, like.dtype), columns), RUN // columns + 1
    runs = (slice(at, at + size) for at in range(0, count, size))
    threads.run(lambda run: np.copyto(out.numpy()[run], work(run).numpy()), runs)
    return out


class _InRuns(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, function: RowFunction) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(rows)
        return _collected(rows, lambda run: function(rows.detach()[run]))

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
        return _collected(
            rows, lambda run: gradient(rows.detach()[run].requires_grad_(), upstream[run])
        ), None

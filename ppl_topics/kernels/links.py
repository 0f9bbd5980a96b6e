"""Σ w_ij potential(source_i, target_j), for any potential, in memory that links do not grow."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import Any

import torch
from torch import Tensor

from ppl_topics.kernels import by_rows, layout, threads
from ppl_topics.kernels.edges import Edges

# Counted in links times topics.
WHOLE_UP_TO = 2**20
CHUNK = 2**18

# (source rows, target rows, which links) -> a value for each link
Pairwise = Callable[[Tensor, Tensor, slice], Tensor]


def link_sum(
    edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise, most_chunks: int | None = None
) -> Tensor:
    """The weighted sum in float64. Leading batch dimensions are kept, with a last one of size 1."""
    if len(parts := chunks(edges, source, target, pairwise)) > 1:
        return _Chunks(edges, source, target, pairwise, parts[:most_chunks]).total()
    ends = _Ends.apply(edges, source, None if target is source else target)
    values = pairwise(ends[0], ends[1], slice(None))
    return (values * edges.weights).sum(-1, keepdim=values.dim() > 1, dtype=torch.float64)


def chunks(edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise) -> list[slice]:
    """The runs of links to score at a time."""
    is_large = source.dim() == 2 and len(edges) * source.shape[1] > WHOLE_UP_TO
    if not is_large or not _scores_links_apart(edges, source, target, pairwise):
        return [slice(None)]
    size = max(1, (CHUNK if source.is_cpu else 2**26) // source.shape[1])
    return [slice(at, at + size) for at in range(0, len(edges), size)]


def _scores_links_apart(edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise) -> bool:
    """False for a potential that reduces over links, or holds a tensor with a row for each."""

    def scores(part: slice) -> Tensor:
        return pairwise(edges.fetch(source, 0, part), edges.fetch(target, 1, part), part).detach()

    try:
        return torch.allclose(scores(slice(0, 64))[:24], scores(slice(0, 24)), 1e-4, 1e-6, True)
    except (RuntimeError, ValueError):  # if it fails on all the links too, that error is raised
        return False


def _zeros_like(matrix: Tensor) -> Tensor:
    if layout.is_fusable(matrix) and not torch.is_grad_enabled():
        columns = matrix.shape[1]
        return layout.view(layout.zeros(len(matrix), columns, matrix.dtype), columns)
    return matrix.new_zeros(matrix.shape)


class _Ends(torch.autograd.Function):
    """Both ends of every link. With no `target`, both are rows of `source`."""

    @staticmethod
    def forward(ctx: Any, edges: Edges, source: Tensor, target: Tensor | None) -> Any:
        ctx.edges, ctx.likes = edges, [x.detach() for x in (source, target) if x is not None]
        ctx.set_materialize_grads(False)
        ends = [edges.fetch(ctx.likes[-end], end, slice(None)) for end in (0, 1)]
        if target is not None and not target.requires_grad:
            ctx.mark_non_differentiable(ends[1])
        return tuple(ends)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        gradients = [_zeros_like(like) for like in ctx.likes]
        for end, values in enumerate(upstream):
            if values is not None:
                ctx.edges.add(gradients[-end], end, slice(None), values)
        return None, gradients[0], gradients[1] if len(gradients) > 1 else None


class _Known(torch.autograd.Function):
    """A value whose gradients with respect to `inputs` are already worked out."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: Sequence[Tensor], *inputs: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                f"Second derivatives of a link factor need links × topics ≤ {WHOLE_UP_TO:,}."
            )
        return None, None, *(_scaled(x, upstream.to(x.dtype)) for x in ctx.gradients)


def _scaled(gradient: Tensor, scale: Tensor) -> Tensor:
    if by_rows.is_large(gradient):
        return by_rows.collected(gradient, lambda run: gradient[run] * scale)
    return gradient * scale


def _leaves(value: Tensor) -> list[Tensor]:
    """The tensors that autograd would reach from `value`."""
    seen, waiting = {}, [value.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen[node] = getattr(node, "variable", None)
            waiting.extend(child for child, _ in node.next_functions)
    return [leaf for leaf in seen.values() if leaf is not None]


class _Chunks:
    """Evaluates and differentiates one chunk of links at a time, keeping none of them."""

    def __init__(
        self, edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise, parts: list[slice]
    ) -> None:
        self.edges, self.matrices, self.pairwise = edges, (source, target), pairwise
        self.tracking = torch.is_grad_enabled()
        self.parts = parts
        self.turns = [Event() for _ in self.parts]
        # A small tensor kept from each chunk would pin the chunk's freed memory in the heap.
        self.sums = source.new_zeros(len(self.parts), dtype=torch.float64)
        self.has_parameters = False
        with torch.no_grad():
            wanted = [x for x in self.matrices if x.requires_grad and self.tracking]
            self.gradients = {x: _zeros_like(x) for x in dict.fromkeys(wanted)}

    def total(self) -> Tensor:
        self._chunk(0)
        later = range(1, len(self.parts))
        # Pyro's handler stack is global, so a potential with parameters stays on this thread.
        if self.has_parameters or torch.get_num_threads() > 1 or not self.sums.is_cpu:
            for index in later:
                self._chunk(index)
        else:
            threads.run(self._chunk, later)
        value = self.sums.sum()
        return _Known.apply(value, list(self.gradients.values()), *self.gradients)

    def _chunk(self, index: int) -> None:
        part = self.parts[index]
        try:
            ends = [self.edges.fetch(x, end, part) for end, x in enumerate(self.matrices)]
            moving = [end for end, x in enumerate(self.matrices) if x in self.gradients]
            inputs = [ends[end].requires_grad_() for end in moving]
            with torch.enable_grad():
                values = self.pairwise(ends[0], ends[1], part)
                # Given the weights as `grad_outputs`, torch would first import sympy.
                total = (values * self.edges.weights[part]).sum(dtype=torch.float64)
            # What else it depends on. A link column may choose other parameters in each chunk.
            captured = [x for x in _leaves(values) if x not in set(inputs)]
            self.has_parameters |= bool(captured)
            found: Sequence[Tensor] = ()
            if self.tracking and values.requires_grad:
                wanted = inputs + captured
                found = torch.autograd.grad(total, wanted, None, True, materialize_grads=True)
            if index:
                self.turns[index - 1].wait()  # a fixed order keeps the sums reproducible
            for end, gradient in zip(moving, found, strict=False):
                self.edges.add(self.gradients[self.matrices[end]], end, part, gradient.detach())
            for leaf, gradient in zip(captured, found[len(inputs) :], strict=False):
                self.gradients[leaf] = self.gradients.get(leaf, 0) + gradient
            self.sums[index] = total.detach()
        finally:
            self.turns[index].set()

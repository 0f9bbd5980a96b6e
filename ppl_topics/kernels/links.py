"""Σ w_ij potential(source_i, target_j), for any potential, in memory that links do not grow."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from threading import Event
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.layout import collected, is_large
from ppl_topics.kernels.products import GpuPattern, times
from ppl_topics.kernels.simd import LANES, load, store
from ppl_topics.kernels.traced import traced

_LEAD = 32  # links

# Counted in links times topics.
WHOLE_UP_TO = 2**20
CHUNK = 2**18
COMPILED_FROM = 2**22  # below it, a fit would not win back the time of compiling

# (source rows, target rows, which links) -> a value for each link
Pairwise = Callable[[Tensor, Tensor, slice], Tensor]

Product = Callable[[Tensor], Tensor]


class Edges:
    """The stored entries of a CSR link matrix, in one precision on one device."""

    group = 1  # so many links in a row are scored together, and are never in different chunks

    def __init__(self, matrix: sparse.csr_array, dtype: torch.dtype, device: torch.device) -> None:
        self.matrix, self.documents = matrix, matrix.shape[0]
        self.sources = np.repeat(np.arange(self.documents, dtype=np.int32), np.diff(matrix.indptr))
        self.targets = np.asarray(matrix.indices, np.int32)
        self.weights = torch.tensor(matrix.data, dtype=dtype, device=device)

    @classmethod
    def of_pairs(
        cls, sources: np.ndarray, targets: np.ndarray, like: Tensor, group: int
    ) -> "Edges":
        """Pairs of rows of `like`, in this order and each of weight 1."""
        edges = cls(sparse.csr_array((like.shape[-2],) * 2), like.dtype, like.device)
        edges.sources, edges.targets = sources.astype(np.int32), targets.astype(np.int32)
        edges.weights, edges.group = like.new_ones(len(sources)), group
        return edges

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def indices(self) -> tuple[Tensor, Tensor]:
        """Sources and targets as tensors, for the plain torch path."""
        device = self.weights.device
        return torch.tensor(self.sources, device=device), torch.tensor(self.targets, device=device)

    @cached_property
    def by_end(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The weights with a row for each source, and with a row for each target."""
        matrix = sparse.csr_array(self.matrix, copy=False)
        matrix.data = self.weights.numpy()
        return matrix, matrix if _is_symmetric(self.matrix) else matrix.T.tocsr()

    def fetch(self, matrix: Tensor, end: int, part: slice) -> Tensor:
        """The rows at the sources (`end` 0) or targets (1) of some links, outside autograd."""
        if not layout.is_fusable(matrix):
            return matrix.detach().index_select(-2, self.indices[end][part])
        rows, width = (self.sources, self.targets)[end][part], int(matrix.shape[1])
        # Row by row, even if they are short: torch takes a norm across strides 20 times slower.
        out = matrix.new_empty(len(rows), width)
        _fetch(rows, *_strided(matrix), out.numpy())
        return out

    def add(self, matrix: Tensor, end: int, part: slice, values: Tensor) -> None:
        """The reverse of `fetch`: add a row of `values` for each link to `matrix`."""
        if layout.is_fusable(matrix, values) and not values.requires_grad:
            rows = (self.sources, self.targets)[end][part]
            _add(rows, int(matrix.shape[1]), *_strided(matrix), *_strided(values))
        else:
            matrix.index_add_(-2, self.indices[end][part], values)


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    other = matrix.T.tocsr()
    same = all(np.array_equal(getattr(matrix, x), getattr(other, x)) for x in ("indptr", "indices"))
    return same and np.allclose(matrix.data, other.data, rtol=1e-12, atol=0)


def _strided(matrix: Tensor) -> tuple[np.ndarray, int, int]:
    """A matrix as flat memory and two strides, so one compiled loop serves every layout."""
    rows, columns, down, across = map(int, (*matrix.shape, *matrix.stride()))  # JIT has tensors
    span = (rows - 1) * down + (columns - 1) * across + 1 if rows else 0
    return matrix.detach().as_strided((span,), (1,)).numpy(), down, across


@simd.inlined
def _offsets(rows: Any, link: int, down: int) -> tuple[int, int]:
    """The offset of a link's row, and of a row that is needed soon."""
    return rows[np.uintp(link)] * down, rows[np.uintp(min(link + _LEAD, len(rows) - 1))] * down


@simd.kernel
def _fetch(rows: Any, matrix: Any, down: int, across: int, out: Any) -> None:
    width = out.shape[1]
    in_vectors = width & -LANES if across == 1 else 0
    for link in range(len(rows)):
        row, later = _offsets(rows, link, down)
        for k in range(0, in_vectors, LANES):
            simd.prefetch(matrix, later + k)
            store(out, link * width + k, load(matrix, row + k))
        for k in range(in_vectors, width):
            out[link, k] = matrix[np.uintp(row + k * across)]


@simd.kernel
def _add(
    rows: Any, width: int, matrix: Any, down: int, across: int, values: Any, step: int, stride: int
) -> None:
    in_vectors = width & -LANES if across == stride == 1 else 0
    for link in range(len(rows)):
        (row, later), at = _offsets(rows, link, down), link * step
        for k in range(0, in_vectors, LANES):
            simd.prefetch(matrix, later + k)
            store(matrix, row + k, load(matrix, row + k) + load(values, at + k))
        for k in range(in_vectors, width):
            matrix[np.uintp(row + k * across)] += values[np.uintp(at + k * stride)]


def link_sum(
    edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise, most_chunks: int | None = None
) -> Tensor:
    """The weighted sum in float64. Leading batch dimensions are kept, with a last one of size 1."""
    if len(parts := chunks(edges, source, target, pairwise)) > 1:
        total = None if most_chunks else _compiled_sum(edges, source, target, pairwise)
        if total is None:
            total = _Chunks(edges, source, target, pairwise, parts[:most_chunks]).total()
        return total
    ends = _Ends.apply(edges, source, None if target is source else target)
    values = pairwise(ends[0], ends[1], slice(None))
    return (values * edges.weights).sum(-1, keepdim=values.dim() > 1, dtype=torch.float64)


def chunks(edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise) -> list[slice]:
    """The runs of links to score at a time."""
    width = source.shape[-1] * edges.group
    is_chunked = source.dim() == 2 and len(edges) * width > WHOLE_UP_TO
    if not is_chunked or not _scores_links_apart(edges, source, target, pairwise):
        return [slice(None)]
    size = max(1, (CHUNK if source.is_cpu else 2**26) // width) * edges.group
    return [slice(at, at + size) for at in range(0, len(edges), size)]


def _scores_links_apart(edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise) -> bool:
    """False for a potential that reduces over links, or holds a tensor with a row for each."""

    def scores(part: slice) -> Tensor:
        return pairwise(edges.fetch(source, 0, part), edges.fetch(target, 1, part), part).detach()

    try:
        few, more = scores(slice(0, 24 * edges.group)), scores(slice(0, 64 * edges.group))
        return torch.allclose(more[: len(few)], few, 1e-4, 1e-6, True)
    except (RuntimeError, ValueError):  # if it fails on all the links too, that error is raised
        return False


def _compiled_sum(
    edges: Edges, source: Tensor, target: Tensor, pairwise: Pairwise
) -> Tensor | None:
    """None where compiling would not pay, or the potential is more than plain arithmetic."""
    if edges.matrix.nnz * source.shape[1] < COMPILED_FROM or source.shape != target.shape:
        return None
    # It gets the columns of all the links, in case it looks at them to decide whether to use them.
    program = traced(lambda *ends: pairwise(ends[0], ends[1], slice(None)), source)
    if program is None or not layout.is_fusable(source, target):
        return None
    rows = [layout.padded(source)]
    rows.append(rows[0] if target is source else layout.padded(target))
    moving = (x for x in (source, target) if x.requires_grad and torch.is_grad_enabled())
    gradients = {x: layout.zeros_like(rows[0]) for x in dict.fromkeys(moving)}
    by_source, by_target = edges.by_end
    total = program.sum(by_source, 0, rows, gradients.get(source, rows[0][:0]))
    if gradients and target is source and by_target is by_source and program.is_symmetric:
        gradients[source] *= 2  # the targets' gradient is the sources' again
    elif target in gradients:
        program.sum(by_target, 1, rows, gradients[target])
    found = [layout.view(x, source.shape[1]) for x in gradients.values()]
    return _Known.apply(source.new_tensor(total, dtype=torch.float64), found, *gradients)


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
    if is_large(gradient):
        return collected(gradient, lambda run: gradient[run] * scale)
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


class Neighbours:
    """A link sum in one call a document, for a potential that is linear in its target.

    Σ_j w_ij potential(x_i, y_j) is then (Σ_j w_ij) potential(x_i, the weighted mean of those y_j).
    The [documents, topics] matrices have the precision and device of `like`.
    """

    def __init__(self, matrix: sparse.csr_array, like: Tensor) -> None:
        self.matrix = matrix
        degrees = np.asarray(matrix.sum(axis=1), float)
        # A document's one link, to the mean of its neighbours.
        self.to_means = Edges(sparse.diags_array(degrees).tocsr(), like.dtype, like.device)
        self.degrees = torch.tensor(degrees).to(like)
        shares = matrix.data / np.where(degrees, degrees, 1).repeat(np.diff(matrix.indptr))
        values = torch.tensor(shares).to(like)
        self.products: list[Product]  # with the matrix of shares, and with its transpose
        if layout.on_gpu(like):
            pattern = GpuPattern.of(matrix, like.device)
            self.products = [partial(f, values) for f in (pattern.times, pattern.transposed_times)]
        else:
            means = sparse.csr_array((values.numpy(), matrix.indices, matrix.indptr), matrix.shape)
            self.products = [partial(_times, x) for x in (means, sparse.csr_array(means.T))]

    @cached_property
    def is_symmetric(self) -> bool:
        return _is_symmetric(self.matrix)

    def link_sum(self, source: Tensor, target: Tensor, potential: Callable[..., Tensor]) -> Tensor:
        """A potential with no parameters may declare itself `symmetric` in its two ends."""
        if not source.is_cpu or len(self.to_means) * source.shape[1] <= WHOLE_UP_TO:
            values = potential(source, _Product.apply(target, *self.products))
            return (values * self.degrees).sum(dtype=torch.float64)
        mirrored = target is source and getattr(potential, "symmetric", False) and self.is_symmetric
        means = _Product.apply(target.detach() if mirrored else target, *self.products)
        total = link_sum(self.to_means, source, means, lambda x, y, _: potential(x, y))
        # The targets' gradient is then the sources' again, which saves a product.
        return 2 * total - total.detach() if mirrored else total


def _times(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    rows = dense.detach().numpy()
    return torch.from_numpy(times(matrix, rows) if rows.dtype == np.float32 else matrix @ rows)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, product: Product, transposed: Product) -> Tensor:
        ctx.reversed = transposed, product
        return product(dense)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _Product.apply(upstream, *ctx.reversed), None, None

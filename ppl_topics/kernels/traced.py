"""A link potential that is plain arithmetic, traced and compiled into one loop over the links.

Torch makes a [links, topics] array for every operation, going forward and going back. Here the
potential and autograd run once on stand-in tensors that record each operation. If every one acts
entry by entry or sums over the topics, the record is compiled, and each link is then scored in
registers. Any other potential is left to torch.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import mul
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from scipy import sparse
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.simd import LANES

_LEAD = 12  # links

# An operation's name, then the numbers of the earlier steps that it reads. "end" has 0 for the
# source or 1 for the target instead, and "number" has a place among the program's numbers.
Step = tuple[Any, ...]


class Program:
    """What a potential does to one link. `value` and `slopes` are the steps that are its results.

    Its numbers are kept apart from its steps, so a change in them needs no new compilation.
    """

    def __init__(self, potential: Callable[[Tensor, Tensor], Tensor], like: Tensor) -> None:
        self.steps: dict[Step, int] = {}
        self.numbers: dict[float, int] = {}
        self.topics, self.dtype = like.shape[1], like.dtype
        # With more links than topics, a result's shape shows which dimension was summed.
        self.links = self.topics + 1
        rows = like.new_ones(self.links, self.topics)
        ends = [_Traced([self.add("end", end)], rows.clone()).requires_grad_() for end in (0, 1)]
        value = potential(*ends)
        ones = _Traced([self.term(1)], like.new_ones(self.links))
        slopes = torch.autograd.grad(value, ends, ones, allow_unused=True)
        self.value, *self.slopes = (self.term(0 if x is None else x).step for x in (value, *slopes))

    def add(self, *step: Any) -> "_Term":
        return _Term(self, self.steps.setdefault(step, len(self.steps)))

    def term(self, value: Any) -> "_Term":
        value = _operand(value)
        if isinstance(value, _Term):
            return value
        return self.add("number", self.numbers.setdefault(float(value), len(self.numbers)))

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping the ends changes only the order of terms in its sums and products."""
        forms: dict[Step, int] = {}

        def form(swapped: int) -> int:
            found: list[int] = []
            for name, *operands in self.steps:
                if name == "end":
                    operands = [operands[0] ^ swapped]
                elif name != "number":
                    operands = [found[operand] for operand in operands]
                operands = sorted(operands) if name in ("fadd", "fmul") else operands
                found.append(forms.setdefault((name, *operands), len(forms)))
            return found[self.value]

        return form(0) == form(1)

    def sum(self, matrix: sparse.csr_array, end: int, rows: list[np.ndarray], out: Any) -> float:
        """The weighted sum over links. Its gradient at one `end` is added to `out`, unless empty.

        `matrix` has a row for each document at that end, and `rows` are both ends' padded arrays.
        One thread has all of a document's links, so the threads share nothing.
        """
        loop = _compiled(tuple(self.steps), self.value, self.slopes[end], end, self.topics)
        totals, numbers = np.zeros(matrix.shape[0]), np.array([*self.numbers], out.dtype)
        arrays = matrix.indptr, matrix.indices, matrix.data, rows[end], rows[1 - end], numbers
        spans = threads.spans(len(totals), matrix.nnz * self.topics // LANES)
        threads.run(lambda span: loop(*span, *arrays, out, totals), spans)
        return float(totals.sum())


def traced(potential: Callable[[Tensor, Tensor], Tensor], like: Tensor) -> Program | None:
    """The potential's program for rows like these, if it has one."""
    if not layout.is_fusable(like) or like.shape[1] < 2 or torch.jit.is_tracing():
        return None
    try:
        with torch.enable_grad():
            return Program(potential, like)
    except Exception:  # a user's code can fail in any way on stand-ins; torch then runs it
        return None


def _operation(name: str, order: int = 1) -> Callable[..., "_Term"]:
    def apply(*operands: Any) -> "_Term":
        program = next(x.program for x in operands if isinstance(x, _Term))
        return program.add(name, *(program.term(x).step for x in operands[::order]))

    return apply


class _Term:
    """One step's result. Arithmetic on it adds steps."""

    def __init__(self, program: Program, step: int) -> None:
        self.program, self.step = program, step

    __add__ = __radd__ = _operation("fadd")
    __mul__ = __rmul__ = _operation("fmul")
    __sub__, __rsub__ = _operation("fsub"), _operation("fsub", -1)
    __truediv__, __rtruediv__ = _operation("fdiv"), _operation("fdiv", -1)


_sum, _sqrt, _any_log, _any_exp = map(_operation, ("sum", "sqrt", "log", "exp"))
_if_less = _operation("if_less")  # of (a, b, x, y), it is x where a < b and y elsewhere


def _log(x: _Term) -> _Term:
    return _if_less(x, 0, math.nan, _if_less(x, math.inf, _any_log(x), x))


def _exp(x: _Term) -> _Term:
    least, most = (-87, 88) if x.program.dtype == torch.float32 else (-math.inf, math.inf)
    return _if_less(x, least, 0, _if_less(most, x, math.inf, _any_exp(x)))


def _power(x: _Term, exponent: float) -> Any:
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent % 1:
        return _sqrt(x) if exponent == 0.5 else _exp(_log(x) * exponent)
    if exponent < 2:
        return x if exponent else x.program.term(1)
    return _power(x * x, exponent // 2) * x if exponent % 2 else _power(x * x, exponent // 2)


def _clamp(x: _Term, least: Any = None, most: Any = None) -> _Term:
    x = x if least is None else _if_less(x, least, least, x)
    return x if most is None else _if_less(most, x, most, x)


def _times(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


# Torch's operations by name, those of its backward pass among them. True is 1 and false is 0.
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "lt": lambda a, b: _if_less(a, b, 1, 0),
    "gt": lambda a, b: _if_less(b, a, 1, 0),
    "le": lambda a, b: _if_less(b, a, 0, 1),
    "ge": lambda a, b: _if_less(a, b, 0, 1),
    "eq": lambda a, b: _if_less(a, b, 0, _if_less(b, a, 0, 1)),
    "logical_and": mul,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: a + _times(b, alpha),
    "sub": lambda a, b, alpha=1: a - _times(b, alpha),
    "rsub": lambda a, b: b - a,
    "mul": mul,
    "div": lambda a, b: a / b,
    "neg": lambda x: x * -1,
    "reciprocal": lambda x: 1 / x,
    "pow": _power,
    "sqrt": _sqrt,
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "exp": _exp,
    "sigmoid": lambda x: 1 / (1 + _exp(x * -1)),
    "sigmoid_backward": lambda upstream, y: upstream * y * (1 - y),
    "tanh": lambda x: 1 - 2 / (1 + _exp(x * 2)),
    "tanh_backward": lambda upstream, y: upstream * (1 - y * y),
    "abs": lambda x: _if_less(x, 0, x * -1, x),
    "sgn": lambda x: _if_less(x, 0, -1, _if_less(0, x, 1, 0)),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "relu": lambda x: _clamp(x, 0),
    "threshold": lambda x, least, value: _if_less(least, x, x, value),
    "threshold_backward": lambda upstream, x, least: _if_less(least, x, upstream, 0),
    "maximum": _clamp,
    "minimum": lambda a, b: _clamp(a, None, b),
    "where": lambda test, a, b: _if_less(0, test, a, b),
    "masked_fill": lambda x, test, value: _if_less(0, test, value, x),
    "clone": lambda x, memory_format=None: x,
}
_OVER_TOPICS: dict[str, Callable[..., Any]] = {
    "sum": lambda x, *_: _sum(x),
    "mean": lambda x, *_: _sum(x) / x.program.topics,
    "linalg_vector_norm": lambda x, order=2, *_: {2: _sqrt(_sum(x * x))}[order],
}
_VIEWS = {"detach", "expand", "squeeze", "unsqueeze", "view"}


def _operand(value: Any) -> Any:
    if isinstance(value, _Traced):
        return value.shared[0]
    if isinstance(value, Tensor) and (value.requires_grad or value.numel() > 1):
        raise NotImplementedError("it reads a parameter, a link column or a table")
    return value.item() if isinstance(value, Tensor) else value


class _Traced(_compat.StoragelessTensor):
    """Stands for [links, topics] or [links]. Torch works out shapes and types on the `sample`."""

    shared: list[_Term]  # one term, which its views have too, since it may be changed in place
    sample: Tensor

    @staticmethod
    def __new__(cls: Any, shared: list[_Term], sample: Tensor) -> "_Traced":
        self = cls.shaped(sample.shape, sample.dtype, sample.device)
        self.shared, self.sample = shared, sample
        return self

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        first = next(x for x in args if isinstance(x, _Traced))
        program, operation = first.shared[0].program, name.removesuffix("_")
        operands = [_operand(x) for x in args]
        sample = func(*(x.sample if isinstance(x, _Traced) else x for x in args), **kwargs)
        links, topics = program.links, program.topics
        if sample.shape not in ((links,), (links, 1), (links, topics)):
            raise NotImplementedError("it mixes links")
        if sample.dtype != (torch.bool if operation in _COMPARISONS else program.dtype):
            raise NotImplementedError("it changes the precision")
        if name in _VIEWS:
            return _Traced(first.shared, sample)
        is_reduced = first.numel() > sample.numel()
        rule = (_OVER_TOPICS if is_reduced else _ARITHMETIC | _COMPARISONS)[operation]
        term = rule(*operands, **kwargs)
        if name == operation:
            return _Traced([term], sample)
        args[0].shared[0] = term  # torch ends the name of an operation in place with "_"
        return args[0]


class _Emitter:
    """Writes LLVM code for one link. A step's value is a vector of some topics' entries."""

    def __init__(
        self, steps: tuple[Step, ...], topics: int, builder: Any, rows: list[Any], numbers: Any
    ) -> None:
        self.steps, self.topics, self.builder = steps, topics, builder
        self.rows, self.numbers = rows, numbers
        # Twice the lanes are nearly twice as quick, where they stay inside the padded rows.
        self.lanes = LANES if -topics % (2 * LANES) >= LANES else 2 * LANES
        self.zero = ir.VectorType(numbers.type.pointee, self.lanes)(None)
        self.known: dict[int, Any] = {}  # the steps that are the same for every topic

    def prepare(self, step: int) -> bool:
        """Work out all that a step needs and is the same for every topic. True if it is so too."""
        name, *operands = self.steps[step]
        if step in self.known or name == "end":
            return step in self.known
        if name == "number":
            number = self.builder.load(self.builder.gep(self.numbers, [cgutils.intp_t(*operands)]))
            self.known[step] = simd.broadcast(self.builder, number, self.lanes)
            return True
        ready = [self.prepare(operand) for operand in operands]
        if name == "sum":
            sums = cgutils.alloca_once_value(self.builder, self.zero)
            self.add_over_topics(operands[0], lambda _: sums)
            total = simd.lanes_total(self.builder, self.builder.load(sums))
            self.known[step] = simd.broadcast(self.builder, total, self.lanes)
        elif all(ready):
            self._value(step, None, self.known)
        return step in self.known

    def add_over_topics(self, step: int, place: Callable[[Any], Any], weight: Any = None) -> None:
        """Add the step's vectors, each to its `place`. Lanes past the last topic add nothing."""
        builder, lanes, integer = self.builder, self.lanes, cgutils.int32_t
        left = ir.VectorType(integer, lanes)([self.topics - lane for lane in range(lanes)])
        with cgutils.for_range(builder, integer(-(-self.topics // lanes))) as loop:
            value = self._value(step, loop.index, dict(self.known))
            value = value if weight is None else builder.fmul(value, weight)
            if self.topics % lanes:
                first = simd.broadcast(builder, builder.mul(loop.index, integer(lanes)), lanes)
                value = builder.select(builder.icmp_signed("<", first, left), value, self.zero)
            address = place(loop.index)
            builder.store(builder.fadd(builder.load(address, align=4), value), address, align=4)

    def vector_at(self, row: Any, index: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(row, self.zero.type.as_pointer()), [index])

    def _value(self, step: int, index: Any, known: dict[int, Any]) -> Any:
        if step not in known:
            builder, (name, *operands) = self.builder, self.steps[step]
            if name == "end":
                known[step] = builder.load(self.vector_at(self.rows[operands[0]], index), align=4)
                return known[step]
            values = [self._value(operand, index, known) for operand in operands]
            if name == "if_less":
                known[step] = builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])
            elif name in ("log", "exp", "sqrt"):
                known[step] = simd.function(name, builder, *values)
            else:
                known[step] = getattr(builder, name)(*values)
        return known[step]


@lru_cache(32)
def _compiled(steps: tuple[Step, ...], value: int, slope: int, end: int, topics: int) -> Any:
    @simd.intrinsic
    def link(_: Any, own: Any, other: Any, numbers: Any, out: Any, weight: Any, wanted: Any) -> Any:
        def build(builder: Any, own: Any, other: Any, numbers: Any, out: Any, *rest: Any) -> Any:
            emitter = _Emitter(
                steps, topics, builder, [other, own] if end else [own, other], numbers
            )
            emitter.prepare(value)
            with builder.if_then(rest[1]):
                emitter.prepare(slope)
                weight = simd.broadcast(builder, rest[0], emitter.lanes)
                emitter.add_over_topics(slope, lambda at: emitter.vector_at(out, at), weight)
            return builder.extract_element(emitter.known[value], cgutils.int32_t(0))

        return simd.emit(own.dtype(own, other, numbers, out, own.dtype, types.boolean), build)

    width = -(-topics // LANES) * LANES

    @simd.unsaved
    def loop(
        first: int,
        last: int,
        pointers: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        own: np.ndarray,
        other: np.ndarray,
        numbers: np.ndarray,
        out: np.ndarray,
        totals: np.ndarray,
    ) -> None:
        for row in range(first, last):
            here, gradient = simd.pointer(own, row * width), simd.pointer(out, row * width)
            for at in range(pointers[row], pointers[row + 1]):
                later = columns[min(at + _LEAD, len(columns) - 1)] * width
                for k in range(0, width, LANES):
                    simd.prefetch(other, later + k)
                there, weight = simd.pointer(other, columns[at] * width), weights[at]
                score = link(here, there, simd.pointer(numbers, 0), gradient, weight, len(out) > 0)
                totals[row] += weight * score

    return loop

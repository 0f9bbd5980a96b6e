"""The multiplicative step on a matrix whose rows are probability vectors.

With gradient g and Dirichlet pseudo-counts a, the expected counts are n = x g + a, and EM is
x <- n / Σn. A step is three passes: sum the counts, move, normalise. Rows are either short
(theta) or, like beta's, long and stored column by column; one set of loops serves both.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.kernels import layout, simd, threads
from ppl_topics.kernels.simd import LANES, load, splat, store

# Low enough to be no probability, high enough that a product of two is never denormal.
FLOOR = {torch.float32: 1e-12, torch.float64: 1e-140}
_BLOCK = 32

# Runs on tensors as written, and on vectors inside a kernel.
_formula = register_jitable(forceinline=True)


@_formula
def _target(x: Any, counts: Any, keep: Any, gain: Any, least: Any, floor: Any) -> Any:
    return simd.maximum(simd.maximum(keep * x + gain * counts, least * x), floor)


@_formula
def _newton(x: Any, target: Any, counts: Any, prior: Any, least_bend: Any, floor: Any) -> Any:
    """The step to `target`, lengthened for an entry that accounts for n < 1 words.

    EM steps as if the curvature in log x were n + a. It is Σr² + a over the words'
    responsibilities r, and so at most n² + a.
    """
    words = counts - prior
    bend = simd.maximum(words * words + prior, least_bend * counts) + floor
    longer = (target - x) * (simd.maximum(counts, bend) / bend)
    return simd.maximum(x + longer, least_bend * target)


@_formula
def _power(new: Any, old: Any, exponent: Any) -> Any:
    """(new / old)^exponent by its Padé form, which is bounded for an exponent under 1."""
    middle, change = new + old, exponent * (new - old)
    return (middle + change) / (middle - change)


class Pace(NamedTuple):
    """How far a move goes. The defaults give the plain step."""

    least: float = 0.0  # share of each probability that the step leaves
    momentum: float = 0.0  # Nesterov's: the power of the change since the last step
    relaxation: float = 0.0  # the power of the step itself that is added to that
    least_bend: float = 1.0  # share of EM's curvature that `_newton` may assume


# A run is a series of vectors that belong to the same simplices: one short row, or eight
# columns of a block of rows.


@simd.inlined
def _run(run: int, x: np.ndarray, across: bool) -> tuple[int, int, int, int]:
    """Start, stop and stride of a run's offsets, and the index of its first simplex."""
    rows, width = x.shape
    if across:
        return run * width, (run + 1) * width, LANES, run
    block, column = divmod(run * LANES, width)
    return block * _BLOCK * width + column, min(rows, (block + 1) * _BLOCK) * width, width, column


@simd.inlined
def _ahead(start: int, stride: int, index: int, across: bool) -> int:
    """Where a run begins to prefetch. The processor cannot foresee a walk down columns, so the
    runs of one block load the next block between them, from its beginning to its end."""
    return start + (3 * _BLOCK * stride if across else _BLOCK * stride + index * (_BLOCK - 1))


@simd.inlined
def _prefetched(arrays: Any, at: int) -> int:
    for array in arrays:
        simd.prefetch(array, at)
    return at + LANES


@simd.inlined
def _per_simplex(values: np.ndarray, index: int, across: bool) -> Any:
    return splat(values, values[index]) if across else load(values, index)


@simd.inlined
def _put_sum(out: np.ndarray, run: int, terms: Any, across: bool) -> None:
    if across:
        out[run] = simd.total(terms)
    else:
        store(out, run * LANES, terms)


@simd.inlined
def _prior_walk(prior: np.ndarray, start: int, stride: int, across: bool) -> tuple[int, int]:
    """Start and stride in `prior`, which has one row for all or a row for each."""
    if len(prior) > 1:
        return start, stride
    return start % prior.shape[1], stride if across else 0


@simd.kernel
def _count(
    first: int, last: int, across: bool, x: Any, gradient: Any, prior: Any, net: Any, gross: Any
) -> None:
    for run in range(first, last):
        start, stop, stride, index = _run(run, x, across)
        prior_at, prior_stride = _prior_walk(prior, start, stride, across)
        signed = unsigned = splat(x, 0)
        ahead = _ahead(start, stride, index, across)
        for at in range(start, stop, stride):
            ahead = _prefetched((x, gradient), ahead)
            counts = simd.fma(load(x, at), load(gradient, at), load(prior, prior_at))
            signed, unsigned = signed + counts, unsigned + simd.magnitude(counts)
            prior_at += prior_stride
        _put_sum(net, run, signed, across)
        _put_sum(gross, run, unsigned, across)


@simd.kernel
def _turn(
    first: int,
    last: int,
    across: bool,
    x: Any,
    gradient: Any,
    prior: Any,
    nets: Any,
    heading: Any,
    dots: Any,
    squares: Any,
) -> None:
    for run in range(first, last):
        start, stop, stride, index = _run(run, x, across)
        prior_at, prior_stride = _prior_walk(prior, start, stride, across)
        net = _per_simplex(nets, index, across)
        dot = square = splat(x, 0)
        ahead = _ahead(start, stride, index, across)
        for at in range(start, stop, stride):
            ahead = _prefetched((x, gradient, heading), ahead)
            value, old = load(x, at), load(heading, at)
            counts = simd.fma(value, load(gradient, at), load(prior, prior_at))
            new = simd.where_positive(value, (counts - value * net) / simd.sqrt(value))
            store(heading, at, new)
            dot, square = simd.fma(new, old, dot), simd.fma(old, old, square)
            prior_at += prior_stride
        _put_sum(dots, run, dot, across)
        _put_sum(squares, run, square, across)


@simd.kernel
def _move(
    first: int,
    last: int,
    across: bool,
    x: Any,
    gradient: Any,
    prior: Any,
    keeps: Any,
    gains: Any,
    pace: Pace,
    lowest: float,
    anchor: Any,
    out: Any,
    totals: Any,
    distances: Any,
) -> None:
    least, floor, least_bend = splat(x, pace.least), splat(x, lowest), splat(x, pace.least_bend)
    momentum, relaxation = splat(x, pace.momentum), splat(x, pace.relaxation)
    for run in range(first, last):
        start, stop, stride, index = _run(run, x, across)
        prior_at, prior_stride = _prior_walk(prior, start, stride, across)
        keep, gain = _per_simplex(keeps, index, across), _per_simplex(gains, index, across)
        mass = distance = splat(x, 0)
        ahead = _ahead(start, stride, index, across)
        for at in range(start, stop, stride):
            ahead = _prefetched((x, gradient, anchor, out), ahead)
            old, pseudo = load(x, at), load(prior, prior_at)
            counts = simd.fma(old, load(gradient, at), pseudo)
            target = simd.where_positive(old, _target(old, counts, keep, gain, least, floor))
            new = aim = target
            if pace.least_bend < 1:
                new = aim = _newton(old, target, counts, pseudo, least_bend, floor)
            if pace.momentum:
                trend = _power(aim, load(anchor, at), momentum)
                new = aim * trend * _power(target, old, relaxation)
            new = simd.where_positive(old, simd.maximum(new, floor))
            store(anchor, at, aim)
            store(out, at, new)
            mass, distance = mass + new, distance + simd.magnitude(target - old)
            prior_at += prior_stride
        _put_sum(totals, run, mass, across)
        _put_sum(distances, run, distance, across)


@simd.kernel
def _rescale(
    first: int, last: int, across: bool, x: Any, scales: Any, prior: Any, out: Any
) -> None:
    for run in range(first, last):
        start, stop, stride, index = _run(run, x, across)
        prior_at, prior_stride = _prior_walk(prior, start, stride, across)
        scale = _per_simplex(scales, index, across)
        terms = splat(out, 0)
        ahead = _ahead(start, stride, index, across)
        for at in range(start, stop, stride):
            ahead = _prefetched((x,), ahead)
            value = load(x, at) * scale
            store(x, at, value)
            term = simd.where_positive(value, load(prior, prior_at) * simd.log(value))
            terms = terms + simd.widen(term)
            prior_at += prior_stride
        out[run] = simd.total(terms)


class Moved(NamedTuple):
    value: Tensor
    log_prior: float  # Σ a log x
    distance: Tensor  # each row's L1 move, before momentum


class PlainSimplex:
    """The passes in ordinary torch, for any device. `prior` broadcasts to [rows, columns]."""

    def __init__(self, like: Tensor, prior: Tensor) -> None:
        self.prior, self.floor = prior, FLOOR[like.dtype]
        self.anchor: Any = None  # where the previous step aimed
        self.heading: Any = None  # the previous gradient along the simplex, in the Fisher metric

    def laid_out(self, matrix: Tensor) -> Tensor:
        """The same values, stored so that no pass has to copy them."""
        return matrix

    def place(self, x: Tensor) -> tuple[Tensor, float]:
        """A normalised copy of `x` off the boundary, and its log prior."""
        x = x.clamp(min=self.floor)
        x = x / x.sum(-1, keepdim=True)
        return x, (self.prior * x.log()).sum(dtype=torch.float64).item()

    def count(self, x: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Σn and Σ|n| of each row."""
        counts = x * gradient + self.prior
        return counts.sum(-1), counts.abs().sum(-1)

    def turn(self, x: Tensor, gradient: Tensor, net: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's new heading times its previous one, and the previous one squared."""
        new = (x * gradient + self.prior - x * net[:, None]) / x.sqrt()
        old, self.heading = torch.zeros_like(x) if self.heading is None else self.heading, new
        return (new * old).sum(-1), old.square().sum(-1)

    def move(self, x: Tensor, gradient: Tensor, keep: Tensor, gain: Tensor, pace: Pace) -> Moved:
        """Go to max(keep x + gain n, least x), and on past it as `pace` says."""
        floor = x.new_tensor(self.floor)
        counts = x * gradient + self.prior
        new = aim = target = _target(x, counts, keep[:, None], gain[:, None], pace.least, floor)
        if pace.least_bend < 1:
            new = aim = _newton(x, target, counts, self.prior, pace.least_bend, floor)
        if pace.momentum:
            new = aim * _power(aim, self.anchor, pace.momentum) * _power(target, x, pace.relaxation)
        self.anchor = aim
        return Moved(*self.place(new), (target - x).abs().sum(-1))


class FusedSimplex(PlainSimplex):
    """The same passes on padded arrays."""

    def __init__(self, like: Tensor, prior: Tensor, *, by_column: bool) -> None:
        super().__init__(like, prior)
        self.across, self.simplices = not by_column, len(like)
        rows, self.columns = self._stored(like).shape
        prior = self._stored(prior.expand(like.shape))
        self.padded_prior = layout.padded(prior[:1] if prior.stride(0) == 0 else prior)
        self.width = self.padded_prior.shape[1]
        self.runs = rows if self.across else -(-rows // _BLOCK) * self.width // LANES
        self.spans = threads.spans(self.runs, rows * self.width // LANES)

    def _stored(self, matrix: Tensor) -> Tensor:
        return matrix if self.across else matrix.T

    def _padded(self, matrix: Tensor) -> np.ndarray:
        return layout.padded(self._stored(matrix))

    def _kept(self, array: Any, like: np.ndarray) -> np.ndarray:
        """An array from an earlier step. It may come from a file, and kernels check no bounds."""
        if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (
            like.shape,
            like.dtype,
        ):
            raise InputError("The checkpoint is damaged; remove it or name another file.")
        return array

    def _spread(self, values: np.ndarray) -> np.ndarray:
        if self.across:
            return values
        spread = np.zeros(self.width, values.dtype)
        spread[: self.simplices] = values
        return spread

    def _summing_pass(self, loop: Any, *args: Any) -> np.ndarray:
        """Run a loop that sums two things over each simplex."""
        sums = np.empty((2, self.runs * (1 if self.across else LANES)), self.padded_prior.dtype)
        threads.run(lambda span: loop(*span, self.across, *args, *sums), self.spans)
        if self.across:
            return sums
        blocks = sums.reshape(2, -1, self.width)
        return blocks.sum(1, dtype=np.float64)[:, : self.simplices].astype(sums.dtype)

    def _normalised(self, x: np.ndarray, totals: np.ndarray) -> tuple[Tensor, float]:
        terms = np.empty(self.runs)
        args = self.across, x, self._spread(1 / totals), self.padded_prior, terms
        threads.run(lambda span: _rescale(*span, *args), self.spans)
        return self._stored(layout.view(x, self.columns)), float(terms.sum())

    def laid_out(self, matrix: Tensor) -> Tensor:
        return self._stored(layout.view(self._padded(matrix), self.columns))

    def place(self, x: Tensor) -> tuple[Tensor, float]:
        x = x.detach().clamp(min=self.floor)
        return self._normalised(self._padded(x), x.sum(-1).numpy())

    def count(self, x: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        arrays = self._padded(x), self._padded(gradient), self.padded_prior
        net, gross = self._summing_pass(_count, *arrays)
        return torch.from_numpy(net), torch.from_numpy(gross)

    def turn(self, x: Tensor, gradient: Tensor, net: Tensor) -> tuple[Tensor, Tensor]:
        arrays = self._padded(x), self._padded(gradient), self.padded_prior
        if self.heading is None:
            self.heading = layout.zeros_like(arrays[0])
        heading = self._kept(self.heading, arrays[0])
        dot, square = self._summing_pass(_turn, *arrays, self._spread(net.numpy()), heading)
        return torch.from_numpy(dot), torch.from_numpy(square)

    def move(self, x: Tensor, gradient: Tensor, keep: Tensor, gain: Tensor, pace: Pace) -> Moved:
        old = self._padded(x)
        if self.anchor is None:
            self.anchor = layout.empty_like(old)
        new = layout.empty_like(old)
        totals, distance = self._summing_pass(
            _move,
            old,
            self._padded(gradient),
            self.padded_prior,
            self._spread(keep.numpy()),
            self._spread(gain.numpy()),
            Pace(*map(float, pace)),
            self.floor,
            self._kept(self.anchor, old),
            new,
        )
        return Moved(*self._normalised(new, totals), torch.from_numpy(distance))


def simplex_passes(like: Tensor, prior: Tensor, *, by_column: bool) -> PlainSimplex:
    """The fastest passes for matrices shaped and placed as `like` is."""
    if layout.is_fusable(like):
        return FusedSimplex(like, prior, by_column=by_column)
    return PlainSimplex(like, prior)

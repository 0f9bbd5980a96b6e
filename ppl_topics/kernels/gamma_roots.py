"""The samplers' coordinates for simplex rows; `inference/sampling/target.py` explains them.

Arrays are C-contiguous [rows, entries] of one precision.
"""

import math
from typing import Any

import numpy as np

from ppl_topics.kernels import simd
from ppl_topics.kernels.simd import LANES, splat

SHIFT = -2.0
_NEGLIGIBLE = 1e-12  # below it, a potential's gradient may overflow though x times it is negligible


@simd.inlined
def _load(array: np.ndarray, at: int) -> Any:
    """Lanes past the end hold 1."""
    if at + LANES <= array.size:
        return simd.load(array, at)
    vector = splat(array, 1)
    for i in range(array.size - at):
        vector = simd.with_lane(vector, i, array.flat[at + i])
    return vector


@simd.inlined
def _store(array: np.ndarray, at: int, vector: Any) -> None:
    if at + LANES <= array.size:
        simd.store(array, at, vector)
    else:
        for i in range(array.size - at):
            array.flat[at + i] = simd.lane(vector, i)


@simd.inlined
def _row_sum(array: np.ndarray, row: int) -> float:
    """In float64."""
    width = array.shape[1]
    whole, sums = width - width % LANES, simd.widen(splat(array, 0))
    for k in range(0, whole, LANES):
        sums = sums + simd.widen(simd.load(array, row * width + k))
    total = simd.total(sums)
    for k in range(whole, width):
        total += array[row, np.uintp(k)]
    return total


@simd.kernel
def forward(
    z: np.ndarray,
    powers: np.ndarray,
    stretch: np.ndarray,
    excess: np.ndarray,
    least: float,
    x: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> float:
    """Σ powers log g + excess log Σg - Σg + log |d log g / dz|, up to a constant.

    Fills in x = g / Σg, which is at least `least`, `slopes` = d log g / dz, `totals` = Σg, and
    the part of the result's `gradient` that does not pass through Σg.
    """
    one, two, half = splat(z, 1), splat(z, 2), splat(z, 0.5)
    lowest, terms = splat(z, math.log(least)), splat(totals, 0)
    for at in range(0, z.size, LANES):
        here, power = _load(z, at), _load(powers, at)
        root = simd.sqrt(simd.fma(here, here, two + two))
        # s = (z + root) / 2, in a form that does not cancel where z is far below 0.
        size, reciprocal = simd.magnitude(here), one / root
        s = half * (here + size) + two / (root + size)
        tail = _load(stretch, at) / (s * s)
        log_g = two * simd.log(s) - tail + splat(z, SHIFT)
        slope = two * (one + tail) * reciprocal
        bend = (two * tail / (one + tail) + here * reciprocal) * reciprocal
        _store(x, at, simd.exp(simd.maximum(log_g, lowest)))
        _store(slopes, at, slope)
        _store(gradient, at, slope * power - bend)
        terms = terms + simd.widen(power * log_g + simd.log(slope))
    density = simd.total(terms)
    for row in range(z.shape[0]):
        total = _row_sum(x, row)
        totals[row], share = total, x.dtype.type(1 / total)
        for k in range(z.shape[1]):
            x[row, k] = max(x[row, k] * share, x.dtype.type(least))
        density += excess[row] * math.log(total) - total
    return density


@simd.kernel
def backward(
    x: np.ndarray,
    slopes: np.ndarray,
    radial: np.ndarray,
    by_x: np.ndarray,
    pulls: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Complete `gradient`, and add that of a function whose gradient with respect to x is `by_x`.

    `radial` is excess - Σg for each row, and `pulls` is room for one row.
    """
    width = x.shape[1]
    for row in range(x.shape[0]):
        for k in range(width):
            pulls[0, k] = x[row, k] * by_x[row, k]
        total = _row_sum(pulls, 0)
        if not math.isfinite(total):
            for k in range(width):
                if x[row, k] < _NEGLIGIBLE and not math.isfinite(pulls[0, k]):
                    pulls[0, k] = 0
            total = _row_sum(pulls, 0)
        shared = x.dtype.type(radial[row] - total)
        for k in range(width):
            gradient[row, k] += slopes[row, k] * (pulls[0, k] + x[row, k] * shared)

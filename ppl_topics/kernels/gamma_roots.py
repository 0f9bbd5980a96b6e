"""NUTS's coordinates for rows on the simplex; `inference.nuts.coordinates` explains them."""

import math

import numpy as np

from ppl_topics.kernels import simd

SHIFT = -2.0


@simd.kernel
def forward(
    z: np.ndarray,
    powers: np.ndarray,
    stretch: np.ndarray,
    radius: np.ndarray,
    x: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Σ powers log x + radius log Σg - Σg + log |d log g / dz|, up to a constant.

    Fills in x, `slopes` = d log g / dz, and the result's `gradient` with respect to z.
    """
    density = 0.0
    for row in range(z.shape[0]):
        total, excess = 0.0, radius[row]
        for k in range(z.shape[1]):
            at, power = z[row, k], powers[row, k]
            root = math.sqrt(at * at + 4)
            square = (0.5 * (at + root)) ** 2
            tail = stretch[row, k] / square
            log_g = math.log(square) - tail + SHIFT
            x[row, k], slopes[row, k] = math.exp(log_g), 2 * (1 + tail) / root
            gradient[row, k] = -(2 * tail / (1 + tail) + at / root) / root
            density += power * log_g + math.log(slopes[row, k])
            total += x[row, k]
            excess -= power
        density += excess * math.log(total) - total
        for k in range(z.shape[1]):
            x[row, k] /= total
            gradient[row, k] += slopes[row, k] * (powers[row, k] + x[row, k] * (excess - total))
    return density


@simd.kernel
def backward(x: np.ndarray, slopes: np.ndarray, by_x: np.ndarray, gradient: np.ndarray) -> None:
    """Add to `gradient` that of a function whose gradient with respect to x is `by_x`."""
    for row in range(x.shape[0]):
        mean = 0.0
        for k in range(x.shape[1]):
            mean += x[row, k] * by_x[row, k]
        for k in range(x.shape[1]):
            gradient[row, k] += slopes[row, k] * x[row, k] * (by_x[row, k] - mean)

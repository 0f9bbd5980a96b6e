"""Real coordinates for each latent site, in which the posterior is close to a round Gaussian.

`forward` gives a site's value, the log density that the coordinates add to the model's, and a
function that takes the model's gradient back to them. Coordinates are float64 NumPy arrays,
because a leapfrog step is too small for torch's overhead on each operation.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import wrightomega
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.inference.structure import Latent

Forward = tuple[Tensor, float, Callable[[Tensor], np.ndarray]]

# Chosen so that z has a standard deviation of 1.1 to 1.5 for any count from 0.01 upwards.
_SHIFT = -2.0
_STRETCH = 0.25
_DEVIATION = 1.36
# The least probability that a model is shown: its reciprocal must leave room for a gradient.
_LEAST = {torch.float32: 1e-30, torch.float64: 1e-250}


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(float, order="C")


class SimplexCoordinates:
    """x = g / Σg, where log g = 2 log s - κ / s² + constant and z = s - 1 / s.

    The radius Σg is an extra variable with a Gamma(Σ counts) density, so if the posterior is
    Dirichlet(counts), the g are independent gammas. z follows √g where g is large, which makes
    its spread the same for every count, and -√(-log g) where g is small, which shortens the long
    tail of a concentration below 1. Any `counts` give the exact posterior; good ones make it fast.

    A constant Dirichlet prior is scored here, from log x, which cannot underflow.
    """

    def __init__(self, site: Latent, prior: Tensor | None, counts: Tensor) -> None:
        self.like, self.counts, self.shape = site.initial, as_array(counts), tuple(counts.shape)
        self.scores_prior = prior is not None
        # The Jacobian adds 1 to each of the prior's exponents.
        self.powers = np.ones(self.shape) if prior is None else as_array(prior)
        self.stretch = _STRETCH / np.minimum(self.powers, 1)
        self.radius = np.maximum(self.counts.sum(-1, keepdims=True), 1)
        self.excess = self.radius - self.powers.sum(-1, keepdims=True)
        self.deviation = _DEVIATION

    def scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """A point `spread` standard deviations from the centre, in each coordinate."""
        q = wrightomega(np.log(self.stretch / self.counts) + _SHIFT) / self.stretch
        return q**-0.5 - q**0.5 + spread * self.deviation * rng.standard_normal(self.shape)

    def forward(self, z: np.ndarray) -> Forward:
        root = np.sqrt(z * z + 4)
        square = (0.5 * (z + root)) ** 2
        tail = self.stretch / square
        log_g = np.log(square) - tail + _SHIFT
        g = np.exp(log_g)
        total = _row_sums(g)
        x, slope = g / total, (1 + tail) / root  # d log g / dz is twice the slope
        log_density = (
            np.vdot(self.powers, log_g)
            + np.vdot(self.excess, np.log(total))
            - total.sum()
            + np.log(slope).sum()
        )

        def backward(gradient: Tensor) -> np.ndarray:
            shares = x * gradient.cpu().numpy()
            by_log_g = shares + self.powers - g + x * (self.excess - _row_sums(shares))
            return 2 * slope * by_log_g - (2 * tail / (1 + tail) + z / root) / root

        value = torch.from_numpy(np.maximum(x, _LEAST[self.like.dtype])).to(self.like)
        return value, log_density, backward


def _row_sums(array: np.ndarray) -> np.ndarray:
    return np.einsum("...k->...", array)[..., None]  # `sum` is slow on short rows


class BijectedCoordinates:
    """Pyro's own unconstrained form, for a site of any other support."""

    scores_prior = False

    def __init__(self, site: Latent, centre: Tensor) -> None:
        self.like, self.onto = site.initial, biject_to(site.support)
        self.centre = np.nan_to_num(as_array(self.onto.inv(centre)), posinf=10, neginf=-10)
        self.shape = self.centre.shape
        self.deviation = 1.0

    def scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        return self.centre + spread * self.deviation * rng.standard_normal(self.shape)

    def forward(self, z: np.ndarray) -> Forward:
        leaf = torch.from_numpy(z).to(self.like).requires_grad_()
        value = self.onto(leaf)
        jacobian = self.onto.log_abs_det_jacobian(leaf, value).sum(dtype=torch.float64)

        def backward(gradient: Tensor) -> np.ndarray:
            if value is leaf:
                return as_array(gradient)
            return as_array(torch.autograd.grad(jacobian + (value * gradient).sum(), leaf)[0])

        return value.detach(), jacobian.item(), backward


Coordinates = SimplexCoordinates | BijectedCoordinates

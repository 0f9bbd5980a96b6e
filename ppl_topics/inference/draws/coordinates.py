"""Real coordinates for each latent site, in which the posterior is close to a round Gaussian.

`forward` gives a site's value, the log density that the coordinates add to the model's, and a
function that takes the model's gradient back to them. Coordinates are NumPy arrays, because a
sampler's step is too small for torch's overhead on each operation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import wrightomega
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.inference.structure import Latent
from ppl_topics.kernels import gamma_roots

Forward = tuple[Tensor, float, Callable[[Tensor], np.ndarray]]

# Chosen so that z has a standard deviation of 1.1 to 1.5 for any count from 0.01 upwards.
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

    def __init__(self, site: Latent, prior: Tensor | None, counts: Tensor, dtype: Any) -> None:
        """`prior` is the concentration, for a site whose prior the model need not score."""
        self.like, self.shape = site.initial, tuple(counts.shape)
        self.counts = as_array(counts).reshape(-1, self.shape[-1])
        # The prior's exponents, each with 1 more from the Jacobian.
        powers = np.ones_like(self.counts) if prior is None else self._rows(prior)
        self.powers = powers.astype(dtype, order="C")
        self.stretch = _STRETCH / np.minimum(self.powers, 1)
        self.excess = np.maximum(self.counts.sum(-1), 1) - self.powers.sum(-1, dtype=float)
        self.deviation = _DEVIATION

    def _rows(self, tensor: Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().reshape(self.counts.shape)

    def scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """A point `spread` standard deviations from g = counts, in each coordinate."""
        q = wrightomega(np.log(self.stretch / self.counts) + gamma_roots.SHIFT) / self.stretch
        return q**-0.5 - q**0.5 + spread * self.deviation * rng.standard_normal(q.shape)

    def forward(self, z: np.ndarray) -> Forward:
        z = z.reshape(self.counts.shape)
        x, slopes, gradient = (np.empty_like(z) for _ in range(3))
        totals, least = np.empty(len(z)), _LEAST[self.like.dtype]
        given = z, self.powers, self.stretch, self.excess, least
        own = gamma_roots.forward(*given, x, slopes, gradient, totals)

        def backward(by_x: Tensor) -> np.ndarray:
            rows = self._rows(by_x).astype(z.dtype, order="C", copy=False)
            room = np.empty_like(z[:1])
            gamma_roots.backward(x, slopes, self.excess - totals, rows, room, gradient)
            return gradient

        return torch.from_numpy(x.reshape(self.shape)).to(self.like), own, backward


class BijectedCoordinates:
    """Pyro's own unconstrained form, for a site of any other support."""

    def __init__(self, site: Latent, centre: Tensor) -> None:
        self.like, self.onto = site.initial, biject_to(site.support)
        self.centre = as_array(self.onto.inv(centre).nan_to_num(0, 10, -10))
        self.shape = self.centre.shape
        self.deviation = 1.0

    def scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        return self.centre + spread * self.deviation * rng.standard_normal(self.shape)

    def forward(self, z: np.ndarray) -> Forward:
        leaf = torch.tensor(z.reshape(self.shape), device="cpu").to(self.like).requires_grad_()
        value = self.onto(leaf)
        jacobian = self.onto.log_abs_det_jacobian(leaf, value).sum(dtype=torch.float64)

        def backward(gradient: Tensor) -> np.ndarray:
            if value is leaf:
                return as_array(gradient)
            return as_array(torch.autograd.grad(jacobian + (value * gradient).sum(), leaf)[0])

        return value.detach(), jacobian.item(), backward


Coordinates = SimplexCoordinates | BijectedCoordinates

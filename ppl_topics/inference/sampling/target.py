"""Any model's posterior as a log density over one flat vector.

Each latent site gets real coordinates in which its posterior is close to a round Gaussian. They are
NumPy arrays, because a sampler's step is too small for torch's overhead on each operation.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, wrightomega
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent, dirichlet_concentration
from ppl_topics.kernels import gamma_roots

# A site's value, the log density that its coordinates add to the model's, and a function that takes
# the model's gradient back to them.
Forward = tuple[Tensor, float, Callable[[Tensor], np.ndarray]]

# Chosen so that z has a standard deviation of 1.1 to 1.5 for any count from 0.01 upwards.
_STRETCH = 0.25
_DEVIATION = 1.36
# The least probability that a model is shown: its reciprocal must leave room for a gradient.
_LEAST = {torch.float32: 1e-30, torch.float64: 1e-250}

_PROBE = 1e-2  # the step of a finite difference

Scored = tuple[float, dict[str, Tensor]]  # a log density, and its gradient by site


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

    def below_floor(self, z: np.ndarray, shown: Tensor) -> Tensor:
        """log x less the log of the value `shown` to the model, which never falls below a floor."""
        z = z.reshape(self.counts.shape).astype(float)
        s = (z + np.sqrt(z**2 + 4)) / 2
        logs = log_softmax(2 * np.log(s) - self.stretch / s**2, -1).reshape(self.shape)
        return torch.from_numpy(logs).to(shown.device) - shown.double().log()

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


class Target:
    """The latent sites' posterior, with every `pyro.param` held at its value in `centre`.

    With a mask `new`, only those rows of the per-document sites vary. The sites named in
    `without` are left out of the density, and those of them that are latent stay at the centre.
    Positions and gradients are arrays of `dtype`.
    """

    def __init__(
        self,
        problem: Problem,
        centre: Point,
        new: Tensor | None = None,
        *,
        without: Collection[str] = (),
        dtype: Any = np.float64,
    ) -> None:
        problem.set_params(centre.params)
        self.problem, self.centre, self.dtype = problem, centre, dtype
        self.rows = None if new is None else new.nonzero()[:, 0]
        sites = [s for s in problem.structure.latents.values() if new is None or s.per_document]
        sites = [s for s in sites if s.name not in without]
        self.unscored = {*without, *(s.name for s in sites if s.concentration is not None)}
        _, pulls = self._scored({s.name: self._own(centre.latents[s.name]) for s in sites})
        self.sites = {s.name: self._coordinates(s, pulls.get(s.name, 0.0)) for s in sites}
        ends = np.cumsum([0, *(math.prod(site.shape) for site in self.sites.values())])
        self.slices = dict(zip(self.sites, map(slice, ends[:-1], ends[1:]), strict=True))
        self.size = int(ends[-1])
        self._measure_deviations()

    def _own(self, value: Tensor) -> Tensor:
        return value if self.rows is None else value[self.rows]

    def _whole(self, values: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        fixed = self.centre.latents
        if self.rows is None:
            return fixed | dict(values)
        return fixed | {n: fixed[n].index_copy(0, self.rows, x) for n, x in values.items()}

    def _coordinates(self, site: Latent, gradient: Tensor | float) -> Coordinates:
        x = self._own(self.centre.latents[site.name]).detach()
        if not site.is_simplex:
            return BijectedCoordinates(site, x)
        prior = None
        if site.concentration is not None:
            prior = self._own(site.scale * (site.concentration.expand(site.shape) - 1) + 1)
        # As in EM, x * dlogp/dx are the expected counts.
        weight = (x * gradient).nan_to_num(0, 0, 0).clamp(min=0).sum(-1, keepdim=True)
        counts = x * weight + (1 if prior is None else prior)
        return SimplexCoordinates(site, prior, counts, self.dtype)

    @torch.enable_grad()
    def _scored(self, values: Mapping[str, Tensor], z: np.ndarray | None = None) -> Scored:
        """The log joint, less the priors that the coordinates score, and its gradients."""
        leaves = {name: value.detach().requires_grad_() for name, value in values.items()}
        run = tracing.replay(self.problem, self._whole(leaves))
        terms = [tracing.log_density(s) for n, s in run.sites.items() if n not in self.unscored]
        terms += [] if z is None else self._below_floor(run, values, z)
        if not any(term.requires_grad for term in terms):
            return float(sum(terms)), {}
        total = sum(terms[1:], terms[0])
        found = torch.autograd.grad(total, list(leaves.values()), allow_unused=True)
        gradients = {name: g for name, g in zip(leaves, found, strict=True) if g is not None}
        return total.item(), gradients

    def _below_floor(
        self, run: tracing.Replay, values: Mapping[str, Tensor], z: np.ndarray
    ) -> list[Tensor]:
        """What each Dirichlet prior that the model scores misses of shares too small to show it."""
        terms = []
        for name, coordinates in self.sites.items():
            if name not in self.unscored and isinstance(coordinates, SimplexCoordinates):
                prior = dirichlet_concentration(site := run.sites[name])
                if prior is not None and tracing.is_plain(site):
                    missing = coordinates.below_floor(z[self.slices[name]], values[name])
                    terms.append(((self._own(prior).double() - 1) * missing).sum())
        return terms

    def _forward(self, z: np.ndarray) -> list[Forward]:
        return [site.forward(z[self.slices[name]]) for name, site in self.sites.items()]

    @torch.enable_grad()
    def log_density(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, with its gradient."""
        if not np.isfinite(z).all():  # a diverging trajectory, which the sampler then drops
            return math.nan, z
        values, own, backwards = zip(*self._forward(z), strict=True)
        total, found = self._scored(dict(zip(self.sites, values, strict=True)), z)
        pieces = [
            back(found[name] if name in found else torch.zeros_like(value)).ravel()
            for name, value, back in zip(self.sites, values, backwards, strict=True)
        ]
        return total + sum(own), np.concatenate(pieces, dtype=self.dtype)

    def values(self, z: np.ndarray) -> Mapping[str, Tensor]:
        """The latent sites at a position."""
        found = zip(self.sites, self._forward(z), strict=True)
        return self._whole({name: value for name, (value, _, _) in found})

    def deviations(self) -> np.ndarray:
        """A rough value of each coordinate's posterior standard deviation."""
        return np.concatenate([np.full(s.shape, s.deviation).ravel() for s in self.sites.values()])

    def _scattered(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        pieces = [site.scattered(rng, spread).ravel() for site in self.sites.values()]
        return np.concatenate(pieces, dtype=self.dtype)

    def start(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """An interior point, up to `spread` standard deviations from the centre in each entry."""
        for halvings in range(10):
            z = self._scattered(rng, spread / 2**halvings)
            value, gradient = self.log_density(z)
            if math.isfinite(value) and np.isfinite(gradient).all():
                return z
        shares = self.problem.shares(Point(dict(self.values(z)), self.centre.params))
        name = next((n for n, share in shares.items() if not math.isfinite(share)), None)
        what = f"The log density of {name!r}" if name else "The log joint's gradient"
        raise ModelError(f"{what} is not finite near the EM fit, so no chain can start.")

    def _measure_deviations(self) -> None:
        """Scale each site that is not a simplex by its curvature along a random direction."""
        rng = np.random.default_rng(0)
        middle = self._scattered(rng, 0)
        for name, site in self.sites.items():
            if isinstance(site, BijectedCoordinates):
                part, step = self.slices[name], np.zeros_like(middle)
                step[part] = _PROBE * rng.choice([-1, 1], len(step[part]))
                change = self.log_density(middle + step)[1] - self.log_density(middle - step)[1]
                curvature = abs(change @ step) / (2 * step @ step)
                if curvature > 1:  # a flat spot says little about how far the posterior reaches
                    site.deviation = curvature**-0.5

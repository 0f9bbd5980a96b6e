"""The sites that `vem` integrates out: Dirichlet rows exactly, normal ones by Laplace's method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions

from ppl_topics.inference import tracing
from ppl_topics.inference.em import SimplexSite, State, Update, adapted
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import (
    Latent,
    dirichlet_concentration,
    mixtures_of,
    unwrapped,
    word_likelihoods,
)
from ppl_topics.kernels import mixture
from ppl_topics.kernels.curvature import Curvatures
from ppl_topics.limits import require_memory
from ppl_topics.models.distributions import log_normaliser
from ppl_topics.models.varying_words import Mixture

_SMALL = 0.2  # in `_pseudo_counts`; set on planted corpora with concentrations from 0.1 to 2

_LONGEST_STEP = 0.4  # in any logit
# The topics move at the same time and towards the same words, so a whole step would overshoot.
_RATE = 0.6
_DIFFERENCE = 0.02  # the step of a finite difference
_PROBES, _MOST_SOLVER_STEPS, _RESIDUAL = 16, 100, 0.02  # for a trace


class PoissonCounts:
    """Each count is taken to be Poisson about its expectation.

    As a plain fraction, a small one would cost as much as an entry that is in use.
    """

    def __init__(self, expected: Tensor) -> None:
        self.used = (-expected).expm1_().neg_().clamp_(min=1e-20)  # the chance of any word at all
        self.if_used, self.totals = expected / self.used, expected.sum(-1, dtype=torch.float64)

    def log_marginal(self, prior: Tensor) -> Tensor:
        """The expected log probability of these words, under Dirichlet rows integrated out."""
        total = prior.sum(-1, dtype=torch.float64)
        by_row = total.lgamma() - (total + self.totals).lgamma()
        by_entry = self.used * ((prior + self.if_used).lgamma() - prior.lgamma())
        return by_entry.sum(dtype=torch.float64) + by_row.sum()


class DirichletRows(SimplexSite):
    """Its value is the proportions that assign words to topics; `mean` gives the posterior mean.

    The concentration is fitted to the Dirichlet-multinomial.
    The columns that `emptied` marks are held at 0.
    """

    kept = (*SimplexSite.kept, "words")

    def __init__(
        self, problem: Problem, site: Latent, new: Tensor | None, emptied: Tensor | None
    ) -> None:
        super().__init__(problem, replace(site, concentration=torch.ones(site.shape)), new)
        self.emptied = emptied
        self.name, self.words = site.name, torch.zeros(site.shape[:-1], dtype=torch.float64)

    def follow(self, site: tracing.Site) -> None:
        self.prior = _concentration(site).detach()
        self.set_concentration(self._pseudo_counts(self.prior) + 1)

    def _masked(self, rows: Tensor) -> Tensor:
        return rows if self.emptied is None else rows * (1 - self.emptied.to(rows))

    def _pseudo_counts(self, concentration: Tensor) -> Tensor:
        """a² / (a + _SMALL): about a for a large concentration, and far less for a small one.

        A topic that is barely in use has its posterior piled up at 0, and so takes fewer words
        than its mean share would.
        """
        return self._masked(concentration.square() / (concentration + _SMALL))

    def place(self, value: Tensor) -> Update:
        return super().place(self._masked(value))

    def aim(
        self, value: Tensor, gradient: Tensor, guarded: bool
    ) -> Callable[[float, float], Update]:
        return super().aim(value, self._masked(gradient), guarded)

    def mean(self, value: Tensor) -> Tensor:
        pseudo = self._pseudo_counts(self.prior)
        counts = value * (self.words[..., None].to(value) + pseudo.sum(-1, keepdim=True))
        counts = counts + (self.prior - pseudo)
        return counts / counts.sum(-1, keepdim=True)

    def refresh(self, state: State, run: tracing.Replay) -> float:
        """Update the expected counts from `run`. Returns log ∫ p(x) dx - log p(the state's x)."""
        x, prior = state.point.latents[self.name], _concentration(run.sites[self.name]).detach()
        counts, pseudo = self._masked(expected_counts(run, self.name)), self._pseudo_counts(prior)
        self.counts = PoissonCounts(counts)
        self.words = self.counts.totals
        evidence = log_normaliser(prior) - log_normaliser(pseudo + 1)
        posterior = prior + counts
        rest = posterior.lgamma() - (pseudo + counts) * x.detach().log()
        total = rest.sum(-1, dtype=torch.float64) - posterior.sum(-1, dtype=torch.float64).lgamma()
        return (evidence + total).sum().item()

    def expected_log_prior(self, site: tracing.Site) -> Tensor:
        return self.counts.log_marginal(_concentration(site))

    marginal = expected_log_prior


def _concentration(site: tracing.Site) -> Tensor:
    """One row, if they are all the same."""
    concentration = dirichlet_concentration(site)
    assert concentration is not None
    shared = concentration.dim() > 1 and not concentration.stride(0)
    return concentration[:1] if shared else concentration


@torch.enable_grad()
def expected_counts(run: tracing.Replay, name: str) -> Tensor:
    """How many words each entry of theta or beta accounts for: x times the words' gradient in x."""
    table = run.sites[name]["value"]
    leaf, total = table.detach().requires_grad_(), torch.zeros(())
    for counts, *tables in mixtures_of(run, name):
        theta, beta = (leaf if x is table else x.detach() for x in tables)
        total = total + mixture.log_likelihood(counts, theta, beta).sum()
    return leaf.detach() * torch.autograd.grad(total, leaf)[0]


def _precision(site: tracing.Site) -> Tensor:
    """Of the prior: [size, size] if the rows share it, or else [rows, size, size]."""
    fn, rows = unwrapped(site["fn"]), len(site["value"])
    if isinstance(fn, distributions.Normal):
        scale = fn.scale.expand(site["value"].shape)
        scale = scale if scale.dim() == 2 else scale[:, None]
        return (scale if scale.stride(0) else scale[0]).double().pow(-2).diag_embed()
    lower = fn.scale_tril.expand(rows, -1, -1)
    return torch.cholesky_inverse((lower if lower.stride(0) else lower[0]).double())


class NormalRows:
    """Newton's steps, by covariances that `refresh` renews. With a mask `new`, only those move.

    Where the rows are logits, their value is the one whose softmax is the mean of theta. The
    posterior has a long tail towards a share of 0, so its own mean lies lower, by `skew`. Taking
    the mode for the mean would shrink every fitted spread and coefficient.
    """

    kept = ("covariances.saved", "total", "skew", "damping", "anchor", "heading")

    def __init__(self, problem: Problem, site: Latent, new: Tensor | None) -> None:
        self.problem, self.name, self.shape = problem, site.name, site.shape
        like = self._rows(site.initial)
        wanted = like.numel() * (like.shape[1] + 8) * like.itemsize
        require_memory(wanted, f"A covariance for each row of {site.name!r}")
        self.covariances, self.total = Curvatures(like), like.T @ like * 0
        self.lengths = torch.tensor(problem.net.counts.sum(axis=1) + 1.0).to(like)
        self.moving = torch.ones_like(self.lengths) if new is None else new.to(like)
        self.damping = torch.ones_like(self.lengths)
        self.anchor, self.heading = torch.zeros_like(like), torch.zeros_like(like)
        self.skew = torch.zeros_like(like)
        self.others: list[str] | None = None  # terms whose curvature has no closed form

    def _rows(self, value: Tensor) -> Tensor:
        return value.reshape(self.shape[0], -1)

    def place(self, value: Tensor) -> Update:
        return Update(value, 0.0)

    def aim(
        self, value: Tensor, gradient: Tensor, guarded: bool
    ) -> Callable[[float, float], Update]:
        x, gradient = self._rows(value), self._rows(gradient)
        newton = self.covariances.times(gradient) * self.moving[:, None]
        self.damping = adapted(
            self.damping, (newton * self.heading).sum(-1), self.heading.square().sum(-1)
        )
        self.heading = newton
        longest = newton.abs().amax(-1)
        rate = (_RATE / self.damping).minimum(_LONGEST_STEP / longest)
        # For a softmax, the Fisher length of a step is about the share of the words that it moves.
        moves = rate * ((newton * gradient).sum(-1).abs() / self.lengths).sqrt()
        mass = (self.lengths @ self.moving).item()
        lengths = (self.lengths @ moves).item() / mass, moves.max().item()
        mass = mass if math.isfinite(lengths[0]) else math.nan

        def step(size: float, momentum: float) -> Update:
            anchor, self.anchor = self.anchor, x.addcmul(newton, size * rate[:, None])
            moved = self.anchor.lerp(anchor, -momentum) if momentum else self.anchor
            return Update(moved.reshape(self.shape), 0.0, mass, *lengths)

        return step

    def refresh(self, state: State, run: tracing.Replay) -> float:
        """Update the covariances from `run`. Returns log ∫ p(x) dx - log p(the state's x)."""
        point, site, covariances = state.point, run.sites[self.name], self.covariances
        x, precision = self._rows(point.latents[self.name]), _precision(site).to(self.total)
        gradient = state.gradients[self.name].reshape(x.shape)
        gradient = gradient + (self._gaps(site)[:, None] @ precision)[:, 0]  # less the prior's
        covariances.matrices.copy_(precision)
        if self.others is None:
            self._classify(point)
        for name in self.mixtures:
            words = run.sites[name]["fn"]
            covariances.add_words(*words.kernel_arguments(words.counts))
        if self.others:
            slopes, curvatures = self._differenced(point)
            gradient = gradient - slopes
            covariances.matrices += curvatures
        if self.is_logits:
            covariances.add_softmax(theta := x.softmax(-1), gradient)
        log_determinant = covariances.invert().sum().item()
        self.total = covariances.matrices.sum(0)
        if self.is_logits:
            self._update_skew(theta)
        return 0.5 * (x.numel() * math.log(2 * math.pi) - log_determinant)

    def _update_skew(self, theta: Tensor) -> None:
        """E theta_k is about exp(E log theta_k + Var log theta_k / 2).

        A larger skew raises the curvature, and so lowers itself. The step allows for that.
        """
        along = self.covariances.times(theta)
        own = self.covariances.matrices.diagonal(dim1=1, dim2=2)
        half = (0.5 * (own + (along * theta).sum(-1, keepdim=True)) - along).clamp_(min=0)
        self.skew = self.skew + (half - self.skew) / (1 + half)

    def _gaps(self, site: tracing.Site) -> Tensor:
        """The posterior means less the prior's."""
        return self._rows(site["value"] - unwrapped(site["fn"]).loc) - self.skew

    def log_prior(self, site: tracing.Site, with_spread: bool = False) -> Tensor:
        """At the posterior mean; or, `with_spread`, averaged over the posterior."""
        gaps, precision = self._gaps(site), _precision(site)
        is_shared = precision.dim() == 2
        squares = (gaps[:, None] @ precision.to(gaps) * gaps[:, None]).sum(dtype=torch.float64)
        if with_spread:
            spreads = self.total if is_shared else self.covariances.matrices
            squares = squares + (precision * spreads).sum()
        log_determinant = precision.logdet().sum() * (len(gaps) if is_shared else 1)
        return 0.5 * (log_determinant - gaps.numel() * math.log(2 * math.pi) - squares)

    def expected_log_prior(self, site: tracing.Site) -> Tensor:
        return self.log_prior(site, with_spread=True)

    def marginal(self, site: tracing.Site) -> Tensor:
        """A quadratic in the prior's mean, with the curvature that is left once the rows follow it.

        That is P - P C P, for the prior's precision P and a row's posterior covariance C.
        """
        mean = self._rows(unwrapped(site["fn"]).loc.expand(self.shape))
        moves = (mean - mean.detach())[:, None]
        pulls = moves @ _precision(site).detach().to(moves)
        return -0.5 * (pulls * (moves - pulls @ self.covariances.matrices)).sum()

    def _classify(self, point: Point) -> None:
        """Find the terms whose curvature has a closed form, and those that must be differenced.

        Link terms are in neither: they couple the rows, so they have no curvature row by row.
        """
        x = point.latents[self.name]
        leaf = (x + torch.arange(x.numel()).sin().reshape(x.shape)).requires_grad_()
        run = self.problem.replay(Point({**point.latents, self.name: leaf}, point.params))
        softmaxed = {
            name: words
            for name, words in word_likelihoods(run).items()
            if isinstance(words, Mixture) and words.theta.shape == leaf.shape
            if words.theta.dtype == leaf.dtype and words.theta.allclose(leaf.softmax(-1))
        }
        self.is_logits, fused = bool(softmaxed), self.covariances.can_add_words
        self.mixtures = [name for name in softmaxed if fused and tracing.is_plain(run.sites[name])]
        self.others = [
            name
            for name, site in run.scored.items()
            if name not in (self.name, *self.mixtures, *run.terms)
            if self.name in run.sources(tracing.log_density(site))
        ]

    def _differenced(self, point: Point) -> tuple[Tensor, Tensor]:
        """Those terms' gradients, and minus their Hessians with any negative curvature dropped."""
        x = self._rows(point.latents[self.name])

        def gradient(shift: Any) -> Tensor:
            leaf = (x + shift).requires_grad_()
            latents = {**point.latents, self.name: leaf.reshape(self.shape)}
            sites = self.problem.replay(Point(latents, point.params)).sites
            total = tracing.total_log_density(sites[n] for n in self.others or ())
            return torch.autograd.grad(total, leaf)[0]

        here, shifts = gradient(0), _DIFFERENCE * torch.eye(x.shape[1]).to(x)
        hessians = torch.stack([here - gradient(shift) for shift in shifts], -1) / _DIFFERENCE
        values, vectors = torch.linalg.eigh((hessians + hessians.mT) / 2)
        return here, (vectors * values.clamp(min=0)[:, None]) @ vectors.mT


@torch.enable_grad()
def scale_slopes(
    problem: Problem, point: Point, rows: Mapping[str, Any], tables: list[str], scales: list[str]
) -> dict[str, Tensor]:
    """What integrating the tables out adds to the objective's slope in the log of each scale.

    Laplace's method adds -log det H / 2, where H is the tables' curvature with the rows integrated
    out. Its slope is -tr(H⁻¹ H') / 2, and the trace is the mean of uᵀ H' u for u = H^(-1/2) z and
    random signs z (Hutchinson, 1989). So only products with H are needed, and never the matrix.
    The simpler (H⁻¹ z)ᵀ H' z is too noisy where a table can trade off against an intercept.
    """
    flat = torch.cat([point.latents[name].detach().ravel() for name in tables]).requires_grad_()
    pieces = flat.split([point.latents[name].numel() for name in tables])
    values = {name: x.view_as(point.latents[name]) for name, x in zip(tables, pieces, strict=True)}
    leaves = {name: point.latents[name].detach().requires_grad_() for name in scales}
    with tracing.SkipLinks():
        sites = problem.replay(Point(point.latents | values | leaves, point.params)).sites
    total = tracing.total_log_density(sites[name] for name in tables)
    total = total + sum(each.marginal(sites[name]) for name, each in rows.items())
    (gradient,) = torch.autograd.grad(-total, flat, create_graph=True)

    def times(vectors: Tensor, tracked: bool = False) -> Tensor:
        batch = vectors.view(_PROBES, -1)
        found = torch.autograd.grad(gradient, flat, batch, True, tracked, is_grads_batched=True)
        return found[0].ravel()

    # All the probes form one system, whose matrix has a copy of H for each.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], _PROBES * len(flat))
    probes = _inverse_root_times(times, torch.as_tensor(signs).to(flat))
    trace = times(probes, True) @ probes / _PROBES
    found = torch.autograd.grad(trace, [*leaves.values()], materialize_grads=True)
    return {
        n: -slope * point.latents[n].detach() / 2 for n, slope in zip(leaves, found, strict=True)
    }


def _inverse_root_times(times: Callable[[Tensor], Tensor], vector: Tensor) -> Tensor:
    """H^(-1/2) @ vector, by Lanczos's method. `times` multiplies by H, a curvature."""
    basis, projected = (vector / vector.norm())[None], np.zeros((_MOST_SOLVER_STEPS,) * 2)
    for size in range(1, _MOST_SOLVER_STEPS + 1):
        product = times(basis[-1])
        projected[size - 1, :size] = (overlaps := basis @ product).cpu().numpy()
        rest = product - overlaps @ basis
        rest -= (basis @ rest) @ basis  # once more, for rounding
        values, vectors = np.linalg.eigh(projected[:size, :size])
        values = np.abs(values)  # away from a mode, a curvature may be negative
        if rest.norm().item() * abs(vectors[-1] @ (vectors[0] / values)) < _RESIDUAL:
            break
        basis = torch.cat([basis, (rest / rest.norm())[None]])
    weights = torch.as_tensor(vectors @ (vectors[0] / np.sqrt(values))).to(vector)
    return vector.norm() * weights @ basis[:size]

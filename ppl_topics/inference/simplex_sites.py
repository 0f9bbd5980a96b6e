"""EM's update of one site whose rows are probability vectors."""

from typing import NamedTuple

import torch
from torch import Tensor

from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent
from ppl_topics.kernels.simplex import simplex_passes
from ppl_topics.models import tensors
from ppl_topics.models.distributions import log_normaliser, unexpanded

# A guarded step leaves at least this share of each probability.
_LEAST_RATIO = 0.1


class Update(NamedTuple):
    value: Tensor
    log_prior: float
    mass: float = 0.0  # the site's expected counts, in all
    mean_move: float = 0.0  # L1 move of a full step: averaged over rows by their counts,
    largest_move: float = 0.0  # and the largest


class SimplexSite:
    """x <- x (1 + size (g - Σxg) / m). With size 1 and m = Σxg, that is exactly the EM step.

    A constant Dirichlet prior enters as pseudo-counts rather than through autograd.
    """

    def __init__(self, problem: Problem, site: Latent, free: Tensor | None) -> None:
        self.shape, self.free = site.shape, free
        like = self._rows(site.initial)
        self.analytic = site.concentration is not None
        prior, self.constant = like.new_zeros(()), 0.0
        if site.concentration is not None:
            concentration = self._rows(site.concentration)
            prior = site.scale * (unexpanded(concentration) - 1)
            self.constant = (
                site.scale * log_normaliser(concentration).expand(len(like)).sum().item()
            )
        self.passes = simplex_passes(like, prior, by_column=site.name == problem.structure.beta)
        # A potential can curve where its gradient is nil, so links also shorten a row's step.
        self.stiffness: Tensor | None = None
        for factor in problem.structure.links.values():
            if factor.site == site.name:
                degrees = tensors.edges(problem.net, factor.network, like).degrees
                pull = degrees * (1.0 if factor.weight is None else factor.weight)
                self.stiffness = pull if self.stiffness is None else self.stiffness + pull

    def _rows(self, value: Tensor) -> Tensor:
        return value if value.dim() == 2 else value.reshape(-1, self.shape[-1])

    def _shaped(self, rows: Tensor) -> Tensor:
        return rows if len(self.shape) == 2 else rows.reshape(self.shape)

    def place(self, value: Tensor) -> Update:
        rows, log_prior = self.passes.place(self._rows(value))
        return Update(self._shaped(rows), log_prior + self.constant)

    def step(
        self, value: Tensor, gradient: Tensor, size: float, momentum: float, guarded: bool
    ) -> Update:
        x, gradient = self._rows(value), self._rows(gradient)
        net, mass = self.passes.count(x, gradient)
        guarded = guarded or bool((net < mass).any())  # negative counts have no plain step
        if guarded and self.stiffness is not None:
            mass = torch.maximum(mass, net + self.stiffness)
        if self.free is not None:
            mass = mass * self.free.repeat_interleave(len(mass) // len(self.free))
        idle = mass == 0
        keep = (1 - size * net / mass).masked_fill_(idle, 1)
        gain = (size / mass).masked_fill_(idle, 0)
        moved = self.passes.move(x, gradient, keep, gain, _LEAST_RATIO * guarded, momentum)
        total = mass.sum().item()
        return Update(
            self._shaped(moved.value),
            moved.log_prior + self.constant,
            total,
            (mass @ moved.distance).item() / (size * total) if total else 0.0,
            moved.distance.max().item() / size,
        )

"""EM's update of one site whose rows are probability vectors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent
from ppl_topics.kernels.simplex import simplex_passes
from ppl_topics.models.distributions import log_normaliser, unexpanded

# A guarded step leaves at least this share of each probability.
_LEAST_RATIO = 0.1
# A row whose gradient swings back by this share has overshot: its step halves, then recovers.
_REVERSAL = 0.3
_RECOVERY = 0.9
_MOST_DAMPING = 1e4
# Under heavy links, long first steps freeze rows in a poorer mode.
_FIRST_DAMPING = 4.0


class Update(NamedTuple):
    value: Tensor
    log_prior: float
    mass: float = 0.0  # the site's expected counts, in all
    mean_move: float = 0.0  # L1 move of a full step: averaged over rows by their counts,
    largest_move: float = 0.0  # and the largest


class SimplexSite:
    """x <- x (1 + size (g - Σxg) / m). With size 1 and m = Σxg, that is exactly the EM step.

    Here m = Σ|xg|, times a damping that each row learns from its own overshoots.
    A constant Dirichlet prior enters as pseudo-counts rather than through autograd.
    """

    kept = ("damping", "passes.anchor", "passes.heading")  # by a checkpoint

    def __init__(self, problem: Problem, site: Latent, new: Tensor | None) -> None:
        self.shape, self.new = site.shape, new
        self.pooled = partial(problem.pooled, site.name)  # over the processes that share the rows
        like = self._rows(site.initial)
        prior, self.constant = like.new_zeros(()), 0.0
        if site.concentration is not None:
            concentration = self._rows(site.concentration)
            prior = site.scale * (unexpanded(concentration) - 1)
            self.constant = (
                site.scale * log_normaliser(concentration).expand(len(like)).sum().item()
            )
        self.passes = simplex_passes(like, prior, by_column=site.name == problem.structure.beta)
        structure = problem.structure
        pulled = any(f.site in (site.name, None) for f in structure.links.values() if f.weight != 0)
        pulled = pulled and (new is None or problem.net.links.nnz > 0)
        # Words and Dirichlet priors alone never make EM overshoot.
        first = _FIRST_DAMPING if pulled and new is None else 1.0
        self.damping = like.new_full((len(like),), first) if pulled or structure.others else None

    def _rows(self, value: Tensor) -> Tensor:
        return value if value.dim() == 2 else value.reshape(-1, self.shape[-1])

    def _shaped(self, rows: Tensor) -> Tensor:
        return rows if len(self.shape) == 2 else rows.reshape(self.shape)

    def place(self, value: Tensor) -> Update:
        rows, log_prior = self.passes.place(self._rows(value))
        return Update(self._shaped(rows), self.pooled([log_prior + self.constant]).sum().item())

    def aim(
        self, value: Tensor, gradient: Tensor, guarded: bool
    ) -> Callable[[float, float], Update]:
        """Work out each row's step from here. The result takes a size and a momentum."""
        x, gradient = self._rows(value), self._rows(gradient)
        net, mass = self.passes.count(x, gradient)
        # Negative counts have no plain step.
        guarded = guarded or bool(self.pooled([(net < mass).any().item()]).any())
        if self.new is not None:
            mass = mass * self.new.repeat_interleave(len(mass) // len(self.new))
        rate = mass.reciprocal().masked_fill_(mass == 0, 0)
        share = (net / mass).masked_fill_(mass == 0, 0)
        if guarded and self.damping is not None:
            dot, square = self.passes.turn(x, gradient, net)
            change = torch.where(dot < -_REVERSAL * square, 2.0, _RECOVERY)
            self.damping = (self.damping * change).clamp_(1, _MOST_DAMPING)
            rate, share = rate / self.damping, share / self.damping
        total, least = mass.sum().item(), _LEAST_RATIO * guarded

        def step(size: float, momentum: float) -> Update:
            moved = self.passes.move(x, gradient, 1 - size * share, size * rate, least, momentum)
            sums = moved.log_prior + self.constant, total, (mass @ moved.distance).item()
            each = self.pooled([*sums, moved.distance.max().item()])
            log_prior, counts, travel = each[:, :3].sum(0).tolist()
            mean_move = travel / (size * counts) if counts else 0.0
            largest_move = each[:, 3].max().item() / size
            return Update(self._shaped(moved.value), log_prior, counts, mean_move, largest_move)

        return step

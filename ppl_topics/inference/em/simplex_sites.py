"""EM's update of one site whose rows are probability vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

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


def adapted(damping: Tensor, dot: Tensor, square: Tensor) -> Tensor:
    """Each row's damping, from its new heading times its last one, and the last one squared."""
    change = torch.where(dot < -_REVERSAL * square, 2.0, _RECOVERY)
    return (damping * change).clamp_(1, _MOST_DAMPING)


class SimplexSite:
    """x <- x (1 + size (g - Σxg) / m). With size 1 and m = Σxg, that is exactly the EM step.

    Here m = Σ|xg|, times a damping that each row learns from its own overshoots.
    A constant Dirichlet prior enters as pseudo-counts rather than through autograd.
    """

    kept: ClassVar[tuple[str, ...]] = ("damping", "passes.anchor", "passes.heading")

    def __init__(self, problem: Problem, site: Latent, new: Tensor | None) -> None:
        self.shape, self.new = site.shape, new
        self.pooled = partial(problem.pooled, site.name)  # over the processes that share the rows
        self.like = like = self._rows(site.initial)
        self.scale, self.by_column = site.scale, site.name == problem.structure.beta
        self.passes: Any = None
        self.set_concentration(site.concentration)
        structure = problem.structure
        pulled = any(f.site in (site.name, None) for f in structure.links.values() if f.weight != 0)
        pulled = pulled and (new is None or problem.net.links.nnz > 0)
        # Words and Dirichlet priors alone never make EM overshoot.
        first = _FIRST_DAMPING if pulled and new is None else 1.0
        self.damping = like.new_full((len(like),), first) if pulled or structure.others else None

    def set_concentration(self, concentration: Tensor | None) -> None:
        """Of the prior that enters as pseudo-counts. The momentum is kept."""
        prior, self.constant = self.like.new_zeros(()), 0.0
        if concentration is not None:
            concentration = self._rows(concentration.to(self.like).expand(self.shape))
            prior = self.scale * (unexpanded(concentration) - 1)
            normalisers = log_normaliser(concentration).expand(len(self.like))
            self.constant = self.scale * normalisers.sum().item()
        old, self.passes = self.passes, simplex_passes(self.like, prior, by_column=self.by_column)
        if old is not None:
            self.passes.anchor, self.passes.heading = old.anchor, old.heading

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
        x, gradient = self._rows(value), self.passes.laid_out(self._rows(gradient))
        net, mass = self.passes.count(x, gradient)
        # Negative counts have no plain step.
        guarded = guarded or bool(self.pooled([(net < mass).any().item()]).any())
        if self.new is not None:
            mass = mass * self.new.repeat_interleave(len(mass) // len(self.new))
        rate = mass.reciprocal().masked_fill_(mass == 0, 0)
        share = (net / mass).masked_fill_(mass == 0, 0)
        if guarded and self.damping is not None:
            self.damping = adapted(self.damping, *self.passes.turn(x, gradient, net))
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

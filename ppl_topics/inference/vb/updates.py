"""The variational parameters, each with its coordinate update.

Every update is a natural-gradient step. At full length it is the exact mean-field update of a
conjugate term; rows that other terms make oscillate are slowed, each on its own.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ppl_topics.inference.structure import Latent
from ppl_topics.inference.vb.factors import DirichletFactor
from ppl_topics.inference.vb.moments import natural
from ppl_topics.models.distributions import log_normaliser, unexpanded

_LEAST_RATIO = 0.1
_LEAST_CONCENTRATION = 1e-6
_LEAST_RATE = 1e-3


class Pull(NamedTuple):
    change: Tensor  # of a full update
    conjugate: bool
    mean_move: float  # as a share of the counts: over all rows, and in the row that moves most
    largest_move: float


class Coordinate:
    """With a mask `new`, only those rows move."""

    kept = ("rate", "last_change", "anchor")  # by a checkpoint

    def __init__(self, new: Tensor | None) -> None:
        self.new = new
        self.rate: Tensor | float = 1.0
        self.last_change: Tensor | None = None
        self.anchor: Tensor | None = None  # the last step's target, before momentum

    def _masked(self, change: Tensor) -> Tensor:
        if self.new is None:
            return change
        return change * self.new.view(-1, *[1] * (change.dim() - 1))

    def adapt(self, pull: Pull) -> None:
        """Halve the rate of each row whose pull has turned round without dying away."""
        if self.last_change is not None and not pull.conjugate and pull.change.dim():
            last = self.last_change
            turned = (last * (pull.change + 0.5 * last)).sum(-1, keepdim=True) < 0
            self.rate = (self.rate * torch.where(turned, 0.5, 1.25)).clamp(_LEAST_RATE, 1)
        self.last_change = None if pull.conjugate else pull.change

    def step(self, value: Tensor, pull: Pull, size: float, momentum: float) -> Tensor:
        anchor, self.anchor = self.anchor, value + pull.change * (size * self.rate)
        if not momentum or anchor is None:
            return self.anchor
        return self.anchor + momentum * (self.anchor - anchor)


class Concentration(Coordinate):
    """A Dirichlet's: the prior's, plus the words' counts, plus other terms' natural gradient."""

    def __init__(self, site: Latent, new: Tensor | None) -> None:
        super().__init__(new)
        self.prior: Tensor | float = 1.0
        self.constant = 0.0
        if site.concentration is not None:
            self.prior = site.scale * (unexpanded(site.concentration).double() - 1) + 1
            normalisers = log_normaliser(site.concentration).expand(site.shape[:-1])
            self.constant = site.scale * normalisers.sum().item()

    def own_terms(self, q: DirichletFactor) -> float:
        """The entropy, with the expected log prior if that is constant."""
        concentration, logs = q.concentration.detach(), q.log.detach()
        entries = concentration.lgamma().addcmul_(self.prior - concentration, logs)
        return (entries.sum() - concentration.sum(-1).lgamma().sum()).item() + self.constant

    def pull(self, value: Tensor, counts: list[Tensor], gradient: Tensor | None) -> Pull:
        change = self.prior - value
        for each in counts if gradient is None else [*counts, natural(value, gradient)]:
            change += each
        change = self._masked(change)
        moves, totals = change.abs().sum(-1), value.sum(-1)
        return Pull(
            change,
            gradient is None,
            (moves.sum() / totals.sum()).item(),
            (moves / totals).max().item(),
        )

    def step(self, value: Tensor, pull: Pull, size: float, momentum: float) -> Tensor:
        target = value + pull.change * (size * self.rate)
        if not pull.conjugate:
            target = target.clamp_(min=_LEAST_RATIO * value, max=value.sum(-1, True) / _LEAST_RATIO)
        anchor, self.anchor = self.anchor, target.clamp_(min=_LEAST_CONCENTRATION)
        if not momentum or anchor is None:
            return target
        return (target / anchor).clamp_(0.5, 2).log_().mul_(momentum).exp_().mul_(target)


class Tilt(Coordinate):
    """The gradient of the factors on a document's `zbar`, over its length."""

    def pull(self, value: Tensor, counts: Tensor, gradient: Tensor | None) -> Pull:
        lengths = counts.sum(-1, keepdim=True).double()
        shares = (counts / lengths).nan_to_num_(0)
        wanted = 0.0 if gradient is None else (gradient / lengths).where(lengths > 0, 0)
        change = wanted - value
        change = self._masked(change - (shares * change).sum(-1, keepdim=True))  # no net effect
        change = change / change.abs().amax(-1, keepdim=True).clamp(min=1)
        moves = (shares * change.abs()).sum(-1)
        return Pull(change, False, moves.mean().item(), moves.max().item())


class Spread(Coordinate):
    """A normal's log scale. Were the log joint quadratic, one step would set it."""

    def own_terms(self, value: Tensor) -> float:
        return (value + 0.5 * math.log(2 * math.pi * math.e)).sum().item()

    def pull(self, value: Tensor, gradient: Tensor | None) -> Pull:
        stiffness = torch.zeros_like(value) if gradient is None else -gradient
        change = self._masked(-0.5 * stiffness.clamp(min=0.25).log())
        moves = change.abs()
        return Pull(change, False, 0.1 * moves.mean().item(), 0.1 * moves.max().item())

    def step(self, value: Tensor, pull: Pull, size: float, momentum: float) -> Tensor:
        return super().step(value, pull, size, 0.0)

"""The variational distribution at one step, as the tensors that a run of the model is given."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics.inference.vb.moments import DirichletMoments
from ppl_topics.inference.vb.noise import Noise
from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.simplex import FLOOR

# The product of two is still a normal number.
_LEAST_DRAW = {torch.float32: 1e-18, torch.float64: 1e-150}
_NUMBERS_AT_ONCE = 2**20


class DirichletFactor(DirichletMoments):
    """q(x) = Dirichlet(concentration), with a leaf for each way that a term can depend on it.

    A term that is linear in E log x has pseudo-counts for its gradient in `log`. The words get
    `geometric` = exp(E log x), which sums out their assignments. The rest reach `concentration`.
    """

    def __init__(self, concentration: Tensor, dtype: torch.dtype) -> None:
        super().__init__(concentration.detach())
        self.dtype = dtype
        self.geometric = self.log.to(dtype).clamp(min=math.log(FLOOR[dtype])).exp_()

    def leaves(self) -> list[Tensor]:
        return [self.concentration, self.log, self.geometric]

    def afresh(self, track: bool) -> "DirichletFactor":
        """The same numbers, with no history."""
        factor = object.__new__(DirichletFactor)
        factor.dtype = self.dtype
        factor.concentration, factor.log, factor.geometric = (
            leaf.detach().requires_grad_(track) for leaf in self.leaves()
        )
        return factor

    def draws(self, name: str, noise: Noise) -> Tensor:
        return self._draws(name, noise, self.concentration, self.log)

    def _draws(self, name: str, noise: Noise, concentration: Tensor, logs: Tensor) -> Tensor:
        rows = noise.dirichlet(name, concentration, logs, self.dtype)
        return rows.clamp(min=_LEAST_DRAW[self.dtype])

    def averaged(self, features: Callable[[Tensor], Tensor], noise: Noise) -> Tensor:
        """The mean of a function of each row, carrying its moments.

        Only a run of rows is drawn at a time, going backward too, and the runs share their noise.
        """

        def of_run(*run: Tensor) -> tuple[Tensor, Tensor]:
            values = features(self._draws(f"{list(run[0].shape)}", noise, *run))
            return values.mean(0), values.square().mean(0)

        size = max(1, _NUMBERS_AT_ONCE // (noise.count * self.log.shape[-1]))
        runs = list(zip(self.concentration.split(size), self.log.split(size), strict=True))
        options: Any = {"use_reentrant": False, "preserve_rng_state": False}
        parts = [*(checkpoint(of_run, *run, **options) for run in runs[:-1]), of_run(*runs[-1])]
        mean, square = map(torch.cat, zip(*parts, strict=True))
        rows = mean.view_as(mean)
        vars(rows)["moments"] = SimpleNamespace(mean=mean.double(), square=square.double())
        return rows


class Assigned(NamedTuple):
    """The two sites and the words behind a `zbar`."""

    theta: str
    beta: str
    counts: Counts


class AssignmentFactor(DirichletMoments):
    """q(z_dw) ∝ exp(E log theta_d + tilt_d + E log beta_w), seen through its mean `zbar`.

    Its spread is that of a Dirichlet with the same mean and `sharpness` for its total.
    """

    def __init__(
        self,
        counts: Counts,
        theta: DirichletFactor,
        beta: DirichletFactor,
        tilt: Tensor,
        sharpness: Tensor,
        track: bool,
    ) -> None:
        self.theta, self.lengths = theta, counts.lengths[:, None]
        self.sharpness = sharpness
        self.tilt = tilt = (tilt - tilt.amax(-1, keepdim=True)).clamp(min=-40)
        self.geometric = (theta.geometric.detach() * tilt.exp().to(theta.dtype)).clamp_(
            min=FLOOR[theta.dtype]
        )
        self.zbar = mean_assignments(counts, self.geometric, beta.geometric.detach()).double()
        for leaf in self.leaves():
            leaf.requires_grad_(track)

    def leaves(self) -> list[Tensor]:
        return [self.geometric, self.zbar]

    def _or_theta(self, rows: Tensor, kind: str) -> Tensor:
        has_words = self.lengths > 0
        return rows if has_words.all() else rows.where(has_words, getattr(self.theta, kind))

    @cached_property
    def mean(self) -> Tensor:
        return self._or_theta(self.zbar, "mean")

    @cached_property
    def concentration(self) -> Tensor:  # type: ignore[override]
        return self._or_theta(self.zbar * self.sharpness + 1e-6, "concentration")

    def draws(self, name: str, noise: Noise) -> Tensor:
        """Rescaled to the exact mean, which the tilt is most sensitive to."""
        rows = noise.dirichlet(name, self.concentration, self.log, torch.float64) + 1e-9
        return (rows * (self.mean / rows.mean(0))).to(self.theta.dtype)


def sharpness_of(counts: Counts, theta: DirichletFactor, beta: DirichletFactor) -> Tensor:
    """[documents, 1]: the total of a Dirichlet that varies as much as `zbar` does, over all topics.

    It is worked out once, where the ascent begins, so that the ELBO stays one function.
    """
    documents, words, values = counts.triplets
    lengths = counts.lengths.double().clamp(min=1)
    impurity = torch.zeros_like(lengths)
    step = max(1, _NUMBERS_AT_ONCE // theta.geometric.shape[1])
    for rows, columns, times in zip(
        *(x.split(step) for x in (documents, words, values)), strict=True
    ):
        joint = theta.geometric[rows] * beta.geometric.T[columns]
        purity = (joint / joint.sum(-1, keepdim=True)).square().sum(-1)
        impurity.index_add_(0, rows, (times * (1 - purity)).double())
    zbar = mean_assignments(counts, theta.geometric, beta.geometric).double()
    within = (impurity / lengths + 1e-4) / (1 - zbar.square().sum(-1) + 1e-4)
    return (lengths / within.clamp(0.01, 1) - 1).clamp(min=1)[:, None]


Factor = DirichletFactor | AssignmentFactor


def carrying(value: Tensor, moments: Any) -> Tensor:
    """A copy of `value` that `expectations.log` and link terms can read the moments from."""
    value = value.detach()
    vars(value)["moments"] = moments
    return value


def named(values: Mapping[str, Tensor], tensor: Tensor) -> str | None:
    return next((name for name, value in values.items() if value is tensor), None)

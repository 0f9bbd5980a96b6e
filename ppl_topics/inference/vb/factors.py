"""The variational distribution: its moments and draws, and the updates of its parameters.

Every update is a natural-gradient step. At full length it is the exact mean-field update of a
conjugate term; rows that other terms make oscillate are slowed, each on its own.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics.inference.structure import Latent
from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models.distributions import log_normaliser, unexpanded

# The product of two of these is not denormal.
_LEAST_DRAW = {torch.float32: 1e-18, torch.float64: 1e-150}
_NUMBERS_AT_ONCE = 2**20

_LEAST_RATIO = 0.1
_LEAST_CONCENTRATION = 1e-6
_LEAST_RATE = 1e-3
_PATTERNS = 512  # of noise, which the entries of a site share


class DirichletMoments:
    """In float64, each worked out when it is first needed."""

    def __init__(self, concentration: Tensor) -> None:
        self.concentration = concentration

    @cached_property
    def total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @cached_property
    def mean(self) -> Tensor:
        return self.concentration / self.total

    @cached_property
    def log(self) -> Tensor:
        return self.concentration.digamma() - self.total.digamma()

    @cached_property
    def square(self) -> Tensor:
        return self.mean * (self.concentration + 1) / (self.total + 1)


def natural(concentration: Tensor, gradient: Tensor) -> Tensor:
    """The inverse of a Dirichlet's Fisher information, diagonal less rank one, times a gradient."""
    inverse = 1 / concentration.polygamma(1)
    rest = 1 / concentration.sum(-1, keepdim=True).polygamma(1) - inverse.sum(-1, keepdim=True)
    shared = (gradient * inverse).sum(-1, keepdim=True) / rest.clamp(min=1e-300)
    return (gradient + shared) * inverse


class Noise:
    """A few fixed, balanced draws that are smooth in a distribution's parameters.

    With them the ELBO is deterministic, so a step can be tested. Each method returns
    [count, *shape], the same every time it is asked.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.kept: dict[tuple[str, str], Tensor] = {}

    def _generator(self) -> torch.Generator:
        return torch.Generator(torch.get_default_device()).manual_seed(len(self.kept))

    def normal(self, site: str, shape: torch.Size) -> Tensor:
        """Mean 0 and variance 1 exactly, and uncorrelated within runs of `count - 1` entries."""
        if (site, "normal") not in self.kept:
            generator, run = self._generator(), self.count - 1
            raw = torch.randn(_PATTERNS, self.count, run, generator=generator, dtype=torch.float64)
            q, r = torch.linalg.qr(raw - raw.mean(1, keepdim=True))
            patterns = q * r.diagonal(dim1=1, dim2=2).sign()[:, None] * math.sqrt(self.count)
            *rows, width = shape or (1,)
            chosen = torch.randint(_PATTERNS, (*rows, -(-width // run)), generator=generator)
            values = patterns.transpose(0, 1)[:, chosen].flatten(-2)[..., :width]
            self.kept[site, "normal"] = values.reshape(self.count, *shape)
        return self.kept[site, "normal"]

    def exponential(self, site: str, shape: torch.Size) -> Tensor:
        """Each entry gets the mean of every one of `count` strata once, less the mean of 1."""
        if (site, "exponential") not in self.kept:
            generator = self._generator()
            edges = torch.linspace(0, 1, self.count + 1, dtype=torch.float64)
            strata = (edges - edges.xlogy(edges)).diff() * self.count - 1
            orders = torch.rand(self.count, _PATTERNS, generator=generator).argsort(0)
            chosen = torch.randint(_PATTERNS, shape, generator=generator)
            self.kept[site, "exponential"] = strata[orders][:, chosen]
        return self.kept[site, "exponential"]

    def dirichlet(
        self, site: str, concentration: Tensor, mean_logs: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Normalised Gamma variables, drawn without rejection and with their mean logs exact.

        log Gamma(a) is log Gamma(a + 1), which is close to a skewed normal, less Exponential / a.
        Where `a` is large, the normal takes over the exponential's variance.
        """
        a, shape = concentration.to(dtype), concentration.shape
        size = (a.clamp(max=1e6) / 1.5).square()
        tail = 1 / (1 + size.square())
        trigamma = 1 / (a + 0.5 + 1 / (9 * a + 9))  # of a + 1, to 1%
        variance = trigamma + (1 + tail) * tail * size / 1.5**2
        spread, skew = (variance / (1 + variance / 18)).sqrt(), variance / 6
        normal = self.normal(site, shape).to(dtype)
        logs = torch.addcmul(mean_logs.to(dtype) + skew, normal, spread - skew * normal)
        return torch.addcmul(logs, self.exponential(site, shape).to(dtype), -tail / a).softmax(-1)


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

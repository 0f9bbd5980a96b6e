"""The exact posterior, by Pyro's No-U-Turn sampler."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pyro.infer.mcmc.adaptation import BlockMassMatrix
from torch import Tensor

from ppl_topics import _terminal
from ppl_topics._compat import ObservedNUTS
from ppl_topics.errors import require_amount, require_count, require_share
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.probes import Symmetry
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.sampling.sampler import (
    Record,
    Sampler,
    chain_rng,
    complaint,
    each_draw,
    means,
    numbers_a_draw,
    room_for_draws,
)
from ppl_topics.inference.sampling.target import Target
from ppl_topics.limits import require_memory

_SITE = "z"
_BLOCK = (_SITE,)
_PRIOR_DRAWS = 5  # how many draws the previous mass matrix counts for

_LEAST_KEPT = 50  # draws a chain, when they have to be thinned
_WORKING_COPIES = 60  # of the position: a deep tree's ends, and a step's arrays
_SPREAD = 2.0  # how many times wider than the posterior the chains start
_FOLD_IN_WARMUP = 60
_FOLD_IN_DRAWS = 300


class Statistics(NamedTuple):
    """Named as ArviZ names them."""

    lp: float
    energy: float
    acceptance_rate: float
    step_size: float
    n_steps: int
    tree_depth: int
    diverging: bool


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, target: Target) -> Tensor:
        value, ctx.gradient = target.log_density(z.detach().numpy())
        return z.new_tensor(-value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return -upstream * torch.from_numpy(ctx.gradient), None


class _Mass(BlockMassMatrix):
    """A diagonal mass matrix that is rough at first, and learns from positions and gradients.

    Its inverse is √(var z / var gradient), which is exact for independent Gaussians and, where
    coordinates are correlated, lies between their marginal and conditional variances.
    """

    def __init__(self, deviations: np.ndarray) -> None:
        super().__init__()
        self.variance = torch.from_numpy(deviations**2)

    def configure(self, mass_matrix_shape: Any, *args: Any, **kwargs: Any) -> None:
        super().configure(mass_matrix_shape, *args, **kwargs)
        self._adopt(self.variance)

    def _adopt(self, variance: Tensor) -> None:
        self.variance, self.deviation = variance, variance.sqrt()
        self.inverse_mass_matrix = {_BLOCK: variance}
        self.seen, self.mean, self.squares = 0, 0 * variance, 0 * variance

    def update(self, z: dict[str, Tensor], z_grad: dict[str, Tensor]) -> None:
        both = torch.stack([z[_SITE].detach(), z_grad[_SITE]])
        self.seen, change = self.seen + 1, both - self.mean
        self.mean = self.mean + change / self.seen
        self.squares = self.squares + change * (both - self.mean)

    def end_adaptation(self) -> None:
        measured = (self.squares[0] / self.squares[1]).sqrt()
        ratio = (measured / self.variance).log().nan_to_num(0, 0, 0)
        self._adopt(self.variance * (ratio * self.seen / (self.seen + _PRIOR_DRAWS)).exp())

    # With a single block, these two skip the general case's packing at every leapfrog step.
    def kinetic_grad(self, r: dict[str, Tensor]) -> dict[str, Tensor]:
        return {_SITE: self.variance * r[_SITE]}

    def unscale(self, r: dict[str, Tensor]) -> dict[tuple[str], Tensor]:
        return {_BLOCK: self.deviation * r[_SITE]}


class Chain(ObservedNUTS):
    """Pyro's kernel, stepped by hand. Its state is float64 on the CPU, wherever the model runs."""

    def __init__(self, target: Target, start: np.ndarray, warmup: int, **settings: Any) -> None:
        super().__init__(
            potential_fn=lambda z: _Energy.apply(z[_SITE], target), step_size=0.25, **settings
        )
        self.mass_matrix_adapter = _Mass(target.deviations())
        self.initial_params = self.state = {_SITE: torch.from_numpy(start)}
        self.setup(warmup)

    @property
    def position(self) -> np.ndarray:
        return self.state[_SITE].detach().numpy()

    @property
    def log_density(self) -> float:
        return -self.potential_energy

    def advance(self) -> Statistics:
        step_size = self.step_size
        self.state = self.sample(self.state)
        accepted, diverged = zip(*self.leapfrogs, strict=True)
        return Statistics(
            lp=self.log_density,
            energy=self.energy.item(),
            acceptance_rate=sum(accepted) / len(accepted),
            step_size=step_size,
            n_steps=len(accepted),
            tree_depth=len(accepted).bit_length(),
            diverging=any(diverged),
        )


@dataclass(frozen=True)
class NUTS(Sampler):
    """Sample the posterior with Pyro's No-U-Turn sampler.

    It is exact up to Monte Carlo error, and suits hundreds or a few thousand documents. Chains
    start scattered about the mode, take turns in one process, and leave each `pyro.param` at its
    value there. It has converged when no draw diverged and R-hat is below 1.05 for every entry of
    every site.

    Parameters
    ----------
    chains : int
        How many chains to run.
    draws, warmup : int
        How many draws each chain keeps, and how many it first spends on tuning.
    target_accept : float
        The acceptance rate to tune for. Raise it if draws diverge.
    max_tree_depth : int
        A draw takes fewer than 2 to this power gradients; 15 to 60 is usual.
    max_megabytes : float
        The most memory for the draws. They are thinned to stay within it, and a problem that
        leaves room for under 50 a chain is refused.

    Examples
    --------
    >>> short = pt.inference.NUTS(chains=1, draws=5, warmup=5, max_tree_depth=2)
    >>> fit.posterior(short).estimate.sample_stats["diverging"].shape
    torch.Size([1, 5])
    """

    chains: int = 4
    draws: int = 300
    warmup: int = 150
    target_accept: float = 0.8
    max_tree_depth: int = 10
    max_megabytes: float = 1000

    name: ClassVar[str] = "nuts"

    def __post_init__(self) -> None:
        require_count("chains", self.chains, 1)
        require_count("draws", self.draws, 1)
        require_count("warmup", self.warmup, 0)
        require_count("max_tree_depth", self.max_tree_depth, 1)
        require_amount("max_megabytes", self.max_megabytes)
        require_share("target_accept", self.target_accept)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        numbers = numbers_a_draw(problem)
        kept = self.chains * (self.draws // self._thinning(problem)) * problem.dtype.itemsize
        require_memory(numbers * (kept + 8 * (_WORKING_COPIES + 10 * self.chains)), "NUTS")

    def _thinning(self, problem: Problem) -> int:
        cure = 'raise that, or use method="vb"'
        room = room_for_draws(
            problem, self.chains, self.draws, self.max_megabytes, _LEAST_KEPT, cure
        )
        return self.draws // (room + 1) + 1

    def around(self, problem: Problem, point: Point) -> Estimate:
        target, params = Target(problem, point), point.params
        record = Record(problem, self.chains, self.draws, self._thinning(problem))
        estimate = Estimate(point, stop=Stop.UNMIXED)
        try:
            chains = self._chains(target)
            estimate.history.append(fmean(chain.log_density for chain in chains))
            for step, statistics in enumerate(self._steps(chains, problem.progress)):
                estimate.history.append(fmean(chain.log_density for chain in chains))
                if step >= self.warmup:
                    record.add(statistics, (target.values(chain.position) for chain in chains))
        except KeyboardInterrupt:
            estimate.stop = Stop.INTERRUPTED
        estimate.draws, estimate.sample_stats = record.draws(), record.sample_stats()
        if draws := estimate.draws:
            Symmetry(problem, params).align(draws, problem.tables(point)[1])
            estimate.point, estimate.tables = means(problem, each_draw(draws), params)
        if not estimate.interrupted:
            try:
                divergences = sum(each.diverging for draw in record.statistics for each in draw)
                estimate.detail = complaint(draws, divergences)
                estimate.stop = Stop.UNMIXED if estimate.detail else Stop.CONVERGED
            except KeyboardInterrupt:
                estimate.stop = Stop.INTERRUPTED
        return estimate

    def _chains(self, target: Target) -> list[Chain]:
        rng = chain_rng()
        settings = {"target_accept_prob": self.target_accept, "max_tree_depth": self.max_tree_depth}
        starts = (target.start(rng, _SPREAD) for _ in range(self.chains))
        return [Chain(target, start, self.warmup, **settings) for start in starts]

    def _steps(self, chains: list[Chain], show: bool | None) -> Iterator[list[Statistics]]:
        """The chains take turns, so that they are equally long whenever they are stopped."""
        steps = self.warmup + self.draws
        with _terminal.bar("NUTS", steps, show, "draw") as bar:
            for step in range(steps):
                bar.set_postfix_str("warming up" if step < self.warmup else "", refresh=False)
                yield [chain.advance() for chain in chains]
                bar.update()

    def _draws_of_new(
        self, problem: Problem, point: Point, new: Tensor
    ) -> Iterator[Mapping[str, Tensor]]:
        target = Target(problem, point, new)
        sampler = replace(self, chains=1, warmup=_FOLD_IN_WARMUP, draws=_FOLD_IN_DRAWS)
        (chain,) = sampler._chains(target)
        steps = islice(sampler._steps([chain], problem.progress), sampler.warmup, None)
        return (target.values(chain.position) for _ in steps)

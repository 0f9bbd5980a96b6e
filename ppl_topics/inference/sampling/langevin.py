"""The `langevin` method, for the posterior of a real corpus: its settings, and when it stops.

Langevin chains are judged by theta, beta and the prevalences. Other sites may have directions that
no word bears on, such as the mean of a row of logits, which need never mix. Those are judged when
their intervals are asked for.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_topics import _terminal
from ppl_topics.errors import InputError, require_amount, require_count
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.probes import Symmetry
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.sampling import langevin_chains
from ppl_topics.inference.sampling.langevin_chains import (
    Chains,
    Sampled,
    runner,
    started,
    tuned,
    unexplained,
    windows,
)
from ppl_topics.inference.sampling.sampler import (
    LEAST_DRAWS,
    MOST_ENTRY_RHAT,
    MOST_RHAT,
    Sampler,
    chain_rng,
    each_draw,
    effective_size,
    means,
    numbers_a_draw,
    rhat,
    rhat_within,
    room_for_draws,
    unmixed_share,
)
from ppl_topics.inference.sampling.target import Target
from ppl_topics.limits import require_memory

_LEAST_KEPT = 25  # draws a chain
_FIRST_SPACING = 8  # steps between draws
_ROUNDS_KEPT, _GROWTH = 5, 1.3  # so the draws span the last three quarters of a long run
_WORKING_COPIES = 25  # of the position, in each chain
_FOLD_IN_WARMUP, _FOLD_IN_DRAWS = 150, 300
_UNCHECKED_SHARE = 0.7  # of the step size, for a chain whose temperature is not watched
_HOTTEST = 1.03  # temperature; more can shift a prevalence by half its standard deviation
_APART = 1.2  # an R-hat that steady chains in one mode do not reach by chance
_LEAST_STEADY_DRAWS = 25  # a chain
_NOT_SMOOTH = 'the density jumps, or has a term with no gradient, so use method="nuts"'


@dataclass(frozen=True)
class Langevin(Sampler):
    """Sample the posterior by Langevin dynamics, which suits a corpus of any size.

    Each chain starts near the mode, and is heated and slowly cooled. Each `pyro.param` stays at
    its value in the mode. The chains run until every prevalence has an R-hat below 1.05 and
    enough effective draws, and 95% of theta and beta have an R-hat below 1.1; or until they have
    settled in different modes.

    Parameters
    ----------
    chains : int
        How many chains to run. On Linux without a GPU they run side by side, on as many cores as
        torch has threads. Elsewhere they take turns, and give the same draws.
    draws : int
        How many draws each chain keeps. As a run goes on they are spaced more widely, and the
        oldest are dropped.
    warmup : int
        The steps that each chain spends on tuning and cooling. A step is one gradient.
    max_steps : int
        The most steps of each chain, once it has its first draws. From a third of these on, the
        run stops if the chains are steady in different modes.
    min_steps : int
        The fewest steps of each chain.
    effective_draws : float
        How many are wanted for every prevalence, up to half of all the draws kept.
    step_size : float
        In conditional standard deviations, up to 1. The error falls with its square or faster.
    max_megabytes : float
        The most memory for the draws. Fewer are kept to stay within it, and a problem that
        leaves room for under 25 a chain is refused.

    Examples
    --------
    >>> short = pt.inference.Langevin(chains=1, draws=10, warmup=50, max_steps=0)
    >>> fit.posterior(short).estimate.draws["beta"].shape  # chains, draws, topics, words
    torch.Size([1, 10, 3, 30])
    """

    chains: int = 4
    draws: int = 150
    warmup: int = 1400
    max_steps: int = 9000
    min_steps: int = 0
    effective_draws: float = 200
    step_size: float = 0.7
    max_megabytes: float = 1000

    name: ClassVar[str] = "langevin"

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "draws": 1, "warmup": 0, "max_steps": 0}.items():
            require_count(name, getattr(self, name), least)
        require_count("min_steps", self.min_steps, 0)
        require_amount("effective_draws", self.effective_draws)
        require_amount("max_megabytes", self.max_megabytes)
        if not isinstance(self.step_size, Real) or not 0 < self.step_size <= 1:
            raise InputError(f"step_size must be above 0 and at most 1, not {self.step_size!r}.")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        copies = self.chains * (2 * self._kept(problem) + _WORKING_COPIES)
        require_memory(copies * numbers_a_draw(problem) * problem.dtype.itemsize, "Sampling")

    def _kept(self, problem: Problem) -> int:
        return room_for_draws(
            problem, self.chains, self.draws, self.max_megabytes, _LEAST_KEPT, "raise that"
        )

    def around(self, problem: Problem, point: Point) -> Estimate:
        target, keep = _target(problem, point), self._kept(problem)
        sampled = Sampled(target, Symmetry(problem, point.params), problem.tables(point)[1])
        states = [started(target, self.step_size, r) for r in chain_rng().spawn(self.chains)]
        estimate = Estimate(point, [], Stop.INTERRUPTED)
        with (
            runner(sampled, self.chains, problem.device) as run,
            _terminal.bar("Sampling", None, problem.progress) as bar,
        ):
            chains = Chains(target, states, run, keep, bar.update)
            try:
                bar.set_postfix_str("warming up", refresh=False)
                chains.warm_up(self.warmup, self.step_size)
                bar.set_postfix_str("", refresh=False)
                for stop, complaint in self._rounds(chains, keep):  # noqa: B007  # the last is kept
                    bar.set_postfix_str(complaint.partition(", so")[0], refresh=False)
                estimate.stop, estimate.detail = stop, complaint
            except KeyboardInterrupt:
                pass
        if chains.draws:
            _fill(estimate, problem, chains)
        return estimate

    def _rounds(self, chains: Chains, keep: int) -> Iterator[tuple[Stop, str]]:
        """Extend the chains until they pass or run out of steps; yields what is wrong so far."""
        wanted = min(self.effective_draws, self.chains * keep / 2)
        size, unit = -(-keep // _ROUNDS_KEPT), langevin_chains.REFRESH_EVERY
        for _ in range(_ROUNDS_KEPT):
            chains.extend(min(size, keep - len(chains.draws)), _FIRST_SPACING)
        if not is_smooth(chains):
            yield Stop.INACCURATE, _NOT_SMOOTH
            return
        for number in count(1):
            stop, complaint = diagnose(chains, wanted)
            had_time = stop is Stop.UNMIXED and 3 * chains.steps >= self.max_steps
            if apart := had_time and separate_modes(chains):
                stop, complaint = Stop.SEVERAL_MODES, apart
            yield stop, complaint
            spacing = unit * round(_FIRST_SPACING * _GROWTH**number / unit)
            hopeful = stop in (Stop.UNMIXED, Stop.INACCURATE)
            left = (max(self.min_steps, self.max_steps if hopeful else 0) - chains.steps) // spacing
            if left < 1:
                return
            chains.extend(min(size, left), spacing)

    def _draws_of_new(
        self, problem: Problem, point: Point, new: Tensor
    ) -> Iterator[Mapping[str, Tensor]]:
        return self.chain(problem, point, _FOLD_IN_WARMUP, _FOLD_IN_DRAWS, 4, new=new)

    def chain(
        self,
        problem: Problem,
        point: Point,
        warmup: int,
        draws: int,
        spacing: int,
        *,
        new: Tensor | None = None,
        without: Collection[str] = (),
    ) -> Iterator[Mapping[str, Tensor]]:
        """One unchecked chain on part of the model; `new` and `without` are as in `Target`."""
        target = _target(problem, point, new, without)
        step_size = _UNCHECKED_SHARE * self.step_size
        state = started(target, step_size, chain_rng())
        for window in windows(warmup):
            state = tuned(target, state, window, step_size)
        for _ in range(draws):
            state, _ = langevin_chains.advance(target, state, spacing)
            yield target.values(state.position)


def _target(
    problem: Problem, point: Point, new: Tensor | None = None, without: Collection[str] = ()
) -> Target:
    dtype: Any = np.float32 if problem.dtype == torch.float32 else np.float64
    return Target(problem, point, new, without=without, dtype=dtype)


def _fill(estimate: Estimate, problem: Problem, chains: Chains) -> None:
    for name in problem.structure.latents:
        values = chains.stacked(lambda draw, name=name: draw.values[name])  # type: ignore[misc]
        estimate.draws[name] = values.to(problem.device)
    estimate.history = chains.history
    estimate.sample_stats = {
        "lp": chains.stacked(lambda draw: draw.lp),
        "temperature": chains.stacked(lambda draw: draw.temperatures.mean()),
        "n_steps": chains.stacked(lambda draw: draw.steps),
        "diverging": chains.stacked(lambda draw: draw.diverging),
    }
    draws = each_draw(estimate.draws)
    estimate.point, estimate.tables = means(problem, draws, estimate.point.params)


def diagnose(chains: Chains, effective_draws: float) -> tuple[Stop, str]:
    if complaint := _inaccuracy(chains):
        return Stop.INACCURATE, complaint
    if len(chains.draws) < LEAST_DRAWS:
        return Stop.UNMIXED, f"R-hat needs at least {LEAST_DRAWS} draws a chain"
    complaint = _disagreement(chains, effective_draws)
    return Stop.UNMIXED if complaint else Stop.CONVERGED, complaint


def separate_modes(chains: Chains) -> str:
    """A complaint if chains are steady and yet disagree, which more steps seldom mend; or ""."""
    prevalence = chains.stacked(lambda draw: draw.watched["prevalence"])
    if prevalence.shape[1] < _LEAST_STEADY_DRAWS:
        return ""
    is_steady = rhat_within(prevalence) < MOST_ENTRY_RHAT
    if not (is_steady & (rhat(prevalence) >= _APART)).any():
        return ""
    gap = np.ptp(prevalence.mean(1).numpy(), axis=0).max()
    return f"{Stop.SEVERAL_MODES.value}, whose prevalences differ by up to {gap:.2g}"


def _inaccuracy(chains: Chains) -> str:
    if diverged := sum(draw.diverging for row in chains.draws for draw in row):
        return (
            f"{diverged:,} of the draws diverged, as where the density jumps or is not finite, "
            'so lower step_size or use method="nuts"'
        )
    for name, temperature in chains.overheated().items():
        if temperature > _HOTTEST:
            return f"steps in {name!r} err by {temperature - 1:.0%}, so lower step_size"
    return ""


def _disagreement(chains: Chains, effective_draws: float) -> str:
    def watched(name: str) -> Tensor:
        return chains.stacked(lambda draw: draw.watched[name])

    prevalence = watched("prevalence")
    if (worst := _largest(rhat(prevalence))) >= MOST_RHAT:
        return f"R-hat reaches {worst:.2f} in the prevalences, so raise max_steps"
    if (least := -_largest(-effective_size(prevalence))) < effective_draws:
        return f"a prevalence has only {least:.0f} effective draws, so raise max_steps"
    for name in ("theta", "beta"):
        if complaint := unmixed_share(name, rhat(watched(name))):
            return f"{complaint}, so raise max_steps"
    return ""


def is_smooth(chains: Chains) -> bool:
    """The dynamics feel only the gradient, so a jump or a detached term would go unheeded."""
    errors = [unexplained(chains.target, state) for state in chains.states]
    return not np.median(errors) > 0.5 + 0.02 * math.sqrt(chains.target.size)


def _largest(values: np.ndarray) -> float:
    """An entry that never varies, such as the prevalence of a lone topic, has no diagnostic."""
    return float(np.fmax.reduce(values, initial=-np.inf))

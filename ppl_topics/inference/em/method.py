"""Expectation maximisation: the posterior mode of any model, read off its trace."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

from torch import Tensor

from ppl_topics._util import progress
from ppl_topics._util.checks import require_amount, require_count
from ppl_topics.errors import InputError
from ppl_topics.inference import stopping
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.em.stepper import Climb
from ppl_topics.inference.handlers import SkipEmptyLinks, fixed_neighbours
from ppl_topics.inference.method import Estimate, Method, Starts, require_mode
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.resuming import Pace, Record

# Where rounding hides any further gain, a step this short counts as none.
_STATIONARY_MOVE = 3e-3

Settled = Callable[[Climb, list[float]], bool]


@dataclass(frozen=True)
class EM(Method):
    """Settings for `pt.fit(..., method=EM(...))`.

    neighbours: "exact" climbs the log joint and never lowers it. "fixed" is the paper's Eq 9–11,
        which holds each link's target still.
    tol: "exact" has converged when five steps have gained under `tol` nats a word a step, gains
        are shrinking, and a full step would move under √tol of the counts. "fixed" has converged
        when no row of any site moves by `10 * tol` in L1 distance.
    restarts: how many starts to climb from; the highest objective wins.
    """

    max_iter: int = 2000
    tol: float = 1e-5
    restarts: int = 1
    neighbours: Literal["exact", "fixed"] = "exact"

    name: ClassVar[str] = "em"
    resumable: ClassVar[bool] = True
    shardable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_count("max_iter", self.max_iter, 0)
        require_count("restarts", self.restarts, 1)
        require_amount("tol", self.tol)
        if self.neighbours not in ("exact", "fixed"):
            raise InputError(f'neighbours must be "exact" or "fixed", not {self.neighbours!r}.')

    def check(self, problem: Problem) -> None:
        require_mode(problem)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        record = Record(checkpoint)
        settled = (
            _gains_below(self.tol) if self.neighbours == "exact" else _moves_below(10 * self.tol)
        )
        climb = partial(self._climb, problem, steps=self.max_iter, settled=settled, record=record)
        best = record.climb(0, starts, climb)
        for number in range(1, self.restarts):
            if best.interrupted:
                break
            try:
                other = record.climb(number, starts, climb)
            except KeyboardInterrupt:
                other = Estimate(best.point, best.history, False, interrupted=True)
            if other.history[-1] > best.history[-1]:
                best = other
            if other.interrupted:
                best.converged, best.interrupted = False, True
        return best

    def fold_in(self, problem: Problem, start: Estimate, free: Tensor) -> Estimate:
        settled = _moves_below(stopping.FOLD_IN_MOVE)
        with SkipEmptyLinks():
            return self._climb(problem, start.point, stopping.FOLD_IN_STEPS, settled, free)

    def _climb(
        self,
        problem: Problem,
        start: Point,
        steps: int,
        settled: Settled,
        free: Tensor | None = None,
        record: Record | None = None,
    ) -> Estimate:
        exact = self.neighbours == "exact"
        with nullcontext() if exact else fixed_neighbours():
            climb = Climb(problem, start, guarded=exact, free=free)
            history = [climb.state.objective]
            try:
                reason = _iterate(
                    climb, history, steps, settled, self.tol * problem.tokens, record or Record()
                )
            except KeyboardInterrupt:
                if history[-1] != climb.state.objective:
                    history.append(climb.state.objective)
                return Estimate(climb.state.point, history, False, interrupted=True)
            reason = climb.free_sites.doubt(climb.state.point) or reason
        return Estimate(climb.state.point, history, not reason, reason=reason)


def _iterate(
    climb: Climb, history: list[float], steps: int, settled: Settled, slight: float, record: Record
) -> str:
    """Climb, adding to `history`. Returns why it has not converged, or "" if it has."""
    pace = Pace(history)
    with progress.bar("EM", None, climb.problem.progress) as bar:
        for _ in record.steps(climb, pace, steps):
            # An M-step costs a few steps, so it comes often only while it gains as much.
            pace.wait -= 1
            if climb.free_sites and pace.wait < 0:
                enough = max(pace.last_gain, slight / 10)
                paid = climb.improve_free_sites(enough / 2) > enough or not climb.sites
                pace.wait = pace.pause = 0 if paid else min(2 * pace.pause + 1, 8)
            before = climb.state.objective
            moved = climb.step()
            history.append(climb.state.objective)
            pace.last_gain = history[-1] - before
            bar.set_postfix_str(f"objective {history[-1]:,.1f}", refresh=False)
            bar.update()
            if moved and not settled(climb, history):
                continue
            gain = climb.improve_free_sites(slight / 10, True) if climb.free_sites else 0.0
            history[-1] = climb.state.objective
            if gain <= slight:
                stationary = moved or _mean_move(climb) < _STATIONARY_MOVE
                return "" if stationary else "no step gains, though the gradient is not zero"
    return f"it reached max_iter={steps}"


def _mean_move(climb: Climb) -> float:
    return max((update.mean_move for update in climb.state.updates.values()), default=0.0)


def _gains_below(tol: float) -> Settled:
    def settled(climb: Climb, history: list[float]) -> bool:
        words = min(
            [climb.problem.tokens, *(u.mass for u in climb.state.updates.values() if u.mass)]
        )
        return stopping.has_levelled(history, tol, words, _mean_move(climb))

    return settled


def _moves_below(distance: float) -> Settled:
    def settled(climb: Climb, history: list[float]) -> bool:
        return all(update.largest_move < distance for update in climb.state.updates.values())

    return settled

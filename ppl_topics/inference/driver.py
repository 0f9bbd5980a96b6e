"""The one loop under `em`, `vem` and `vb`: restarts, stopping, Ctrl-C and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from ppl_topics._util import progress
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.method import Estimate, Starts, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.resuming import Journal, LoopState
from ppl_topics.kernels import buffers

_WINDOW = 5


class Stepper(ABC):
    """One run from one start. It alternates closed-form steps with L-BFGS on what has none."""

    kept: ClassVar[tuple[str, ...]]  # by a checkpoint: all that moves, or depends on the start
    labels: ClassVar[tuple[str, str]]  # of the method and of its objective, for the progress bar
    stationary_move: ClassVar[float]  # where rounding hides any gain, a shorter step is none

    problem: Problem
    interrupted = False  # by Ctrl-C, while it was being set up

    @property
    @abstractmethod
    def objective(self) -> float: ...

    @property
    @abstractmethod
    def moves(self) -> tuple[float, float]:
        """The share of the expected counts that a full step moves: in all, and in any one row."""

    @property
    def words(self) -> float:
        """How many words a gain is spread over."""
        return self.problem.tokens

    @abstractmethod
    def step(self) -> bool:
        """False if no step, however short, keeps the objective up."""

    @abstractmethod
    def improve_gradient_sites(self, enough: float, thorough: bool = False) -> float:
        """Move the parameters and the sites off the simplex, if any. Returns what that gained."""

    @abstractmethod
    def pause_after(self, gain: float, enough: float, last_pause: int) -> int:
        """That costs a few steps, so this many are taken before it is tried again."""

    @abstractmethod
    def estimate(self, history: list[float], stop: Stop) -> Estimate: ...

    def ascent(self, history: list[float]) -> list[float]:
        """What convergence is judged by: the history, if the objective never falls."""
        return history

    def runaway(self) -> str:
        """Why the objective seems to be on the way to no maximum, or ""."""
        return ""


@dataclass(frozen=True)
class Stopping:
    """With `move`, it has converged once no row moves that far. Otherwise gains decide."""

    max_iter: int
    tol: float
    move: float | None = None

    def is_met(self, stepper: Stepper, history: list[float]) -> bool:
        """Gains are under `tol` nats a word a step and shrinking, and moves are under √tol."""
        if self.move is not None:
            return stepper.moves[1] < self.move
        if len(history) <= 2 * _WINDOW:
            return False
        earlier, middle, latest = stepper.ascent(history)[-2 * _WINDOW - 1 :: _WINDOW]
        gain, slight = latest - middle, self.tol * _WINDOW * stepper.words
        # Gains that are small but growing mean a saddle, not a maximum.
        shrinking = gain <= middle - earlier or gain < 1e-3 * slight
        return gain < slight and shrinking and stepper.moves[0] < self.tol**0.5

    def for_new_documents(self) -> "Stopping":
        return replace(self, max_iter=500, move=2e-4)


def best_of(
    restarts: int,
    begin: Callable[[Point], Stepper],
    starts: Starts,
    stopping: Stopping,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """The run that ends highest, with the arrays of every run."""
    journal, best, arrays, interrupted = Journal(checkpoint), None, [], False
    try:
        for number in range(restarts):
            if (latest := journal.finished(number)) is None:
                latest = run(begin(journal.resumed() or starts(number)), stopping, journal)
                journal.finish(latest)
            best = latest if best is None or latest.history[-1] > best.history[-1] else best
            arrays.append(latest.arrays)
            if interrupted := latest.interrupted:
                break
    except KeyboardInterrupt:
        if best is None:
            raise
        interrupted = True
    assert best is not None
    best.restarts = arrays if len(arrays) > 1 and best.arrays else []
    return replace(best, stop=Stop.INTERRUPTED) if interrupted else best


def run(stepper: Stepper, stopping: Stopping, journal: Journal | None = None) -> Estimate:
    loop, stop, detail = LoopState([stepper.objective]), Stop.INTERRUPTED, ""
    try:
        if not stepper.interrupted:
            with buffers.recycled():
                stop, detail = _iterate(stepper, loop, stopping, journal or Journal())
    except KeyboardInterrupt:
        if loop.history[-1] != stepper.objective:
            loop.history.append(stepper.objective)
    return replace(stepper.estimate(loop.history, stop), detail=detail)


def _iterate(
    stepper: Stepper, loop: LoopState, stopping: Stopping, journal: Journal
) -> tuple[Stop, str]:
    history, slight = loop.history, stopping.tol * stepper.problem.tokens
    with progress.bar(stepper.labels[0], None, stepper.problem.progress) as bar:
        for _ in journal.steps(stepper, loop, stopping.max_iter):
            loop.wait -= 1
            if loop.wait < 0:
                enough = max(loop.last_gain, slight / 10)
                gain = stepper.improve_gradient_sites(enough / 2)
                loop.wait = loop.pause = stepper.pause_after(gain, enough, loop.pause)
            before = stepper.objective
            moved = stepper.step()
            history.append(stepper.objective)
            loop.last_gain = history[-1] - before
            bar.set_postfix_str(f"{stepper.labels[1]} {history[-1]:,.1f}", refresh=False)
            bar.update()
            if moved and not stopping.is_met(stepper, history):
                continue
            gain = stepper.improve_gradient_sites(slight / 10, True)
            history[-1] = stepper.objective
            if gain > slight or len(history) < loop.on_trial_until:
                continue
            if not (suspicion := stepper.runaway()):
                stationary = moved or stepper.moves[0] < stepper.stationary_move
                return Stop.CONVERGED if stationary else Stop.LINE_SEARCH_FAILED, ""
            if loop.on_trial_until:
                return Stop.NO_MAXIMUM, suspicion
            loop.on_trial_until = 2 * len(history)  # a slow value may yet come to rest
    if suspicion := stepper.runaway():
        return Stop.NO_MAXIMUM, suspicion
    return Stop.UNFINISHED, f"it reached max_iter={stopping.max_iter}"

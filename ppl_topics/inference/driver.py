"""The one loop under every method that goes step by step.

It owns restarts, `max_iter`, progress, Ctrl-C and checkpoints. A method supplies a `Stepper`.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics import _terminal
from ppl_topics.errors import InputError, require_amount, require_choice, require_count
from ppl_topics.inference.checks import require_deterministic
from ppl_topics.inference.method import NOWHERE, Checkpoint, Estimate, Method, Saved, Starts, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.tracing import SkipEmptyLinks, fixed_neighbours
from ppl_topics.kernels import layout

_WINDOW = 5  # steps over which a gain is measured
_FOLD_IN_STEPS, _FOLD_IN_MOVE = 500, 2e-4
_KEPT_OF_ESTIMATE = ("point", "history", "stop", "detail", "arrays")


class Stopping(NamedTuple):
    """With `move`, a run has converged once no row moves that far. Otherwise gains decide."""

    max_iter: int
    tol: float
    move: float | None = None


@dataclass
class LoopState:
    history: list[float]
    wait: int = 0  # steps until the sites off the simplex move again
    pause: int = 0  # the length of that wait
    last_gain: float = 0.0

    kept = ("history", "wait", "pause", "last_gain")


class Stepper(ABC):
    """One run from one start."""

    kept: tuple[str, ...]  # by a checkpoint: all that moves, or depends on the start
    labels: ClassVar[tuple[str, str]]  # of the method and of its objective, for the progress bar

    problem: Problem
    interrupted = False  # by Ctrl-C, while it was being set up

    @property
    @abstractmethod
    def objective(self) -> float: ...

    @abstractmethod
    def advance(self, loop: LoopState, stopping: Stopping) -> Stop | None:
        """Take a step and extend the history. Returns why to stop, if it is time to."""

    @abstractmethod
    def estimate(self, history: list[float], stop: Stop) -> Estimate: ...

    @property
    def point(self) -> Point:
        return self.estimate([], Stop.UNFINISHED).point

    def state_dict(self) -> Saved:
        return state_dict(self)

    def load_state_dict(self, saved: Saved) -> None:
        load_state_dict(saved, self)


def largest_moves(updates: Collection[Any]) -> tuple[float, float]:
    """`Ascent.moves`, from each site's `mean_move` and `largest_move`."""
    return (
        max((update.mean_move for update in updates), default=0.0),
        max((update.largest_move for update in updates), default=0.0),
    )


class Ascent(Stepper):
    """Alternates closed-form steps with L-BFGS on the sites and parameters that have none."""

    stationary_move: ClassVar[float]  # a rejected step shorter than this counts as convergence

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
        """How many steps to take before `improve_gradient_sites`, which costs a few, runs again."""

    def ascent(self, history: list[float]) -> list[float]:
        """What convergence is judged by: the history, if the objective never falls."""
        return history

    def advance(self, loop: LoopState, stopping: Stopping) -> Stop | None:
        history, slight = loop.history, stopping.tol * self.problem.tokens
        loop.wait -= 1
        if loop.wait < 0:
            enough = max(loop.last_gain, slight / 10)
            gain = self.improve_gradient_sites(enough / 2)
            loop.wait = loop.pause = self.pause_after(gain, enough, loop.pause)
        before = self.objective
        moved = self.step()
        history.append(self.objective)
        loop.last_gain = history[-1] - before
        if moved and not self._has_converged(history, stopping):
            return None
        gain = self.improve_gradient_sites(slight / 10, thorough=True)
        history[-1] = self.objective
        if gain > slight:
            return None
        stationary = moved or self.moves[0] < self.stationary_move
        return Stop.CONVERGED if stationary else Stop.LINE_SEARCH_FAILED

    def _has_converged(self, history: list[float], stopping: Stopping) -> bool:
        """Gains are under `tol` nats a word a step and shrinking, and moves are under √tol."""
        if stopping.move is not None:
            return self.moves[1] < stopping.move
        if len(history) <= 2 * _WINDOW:
            return False
        earlier, middle, latest = self.ascent(history)[-2 * _WINDOW - 1 :: _WINDOW]
        gain, slight = latest - middle, stopping.tol * _WINDOW * self.words
        # Gains that are small but growing mean a saddle, not a maximum.
        shrinking = gain <= middle - earlier or gain < 1e-3 * slight
        return gain < slight and shrinking and self.moves[0] < stopping.tol**0.5


class SteppedMethod(Method):
    """A method that the loop runs. Its subclasses are dataclasses with some of these settings."""

    max_iter: int
    tol: float
    restarts: int = 1
    neighbours: str = "exact"

    resumable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_count("max_iter", self.max_iter, 0)
        require_count("restarts", self.restarts, 1)
        require_amount("tol", self.tol)
        require_choice("neighbours", self.neighbours, "exact", "fixed")

    @abstractmethod
    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> Stepper:
        """With a mask `new`, one that moves only those rows of the per-document sites."""

    @property
    def stopping(self) -> Stopping:
        return Stopping(self.max_iter, self.tol)

    def completed(self, problem: Problem, estimate: Estimate) -> Estimate:
        """The estimate with whatever is worth working out only for the best run."""
        return estimate

    def check(self, problem: Problem) -> None:
        require_deterministic(problem)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        """The run that ends highest, with the arrays of every run."""
        journal, best, arrays, interrupted = Journal(checkpoint), None, [], False
        try:
            for number in range(self.restarts):
                if (latest := journal.finished(number)) is None:
                    with self._handler():
                        start = Estimate(journal.resumed() or starts(number))
                        latest = run(self.stepper(problem, start, None), self.stopping, journal)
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
        best.stop = Stop.INTERRUPTED if interrupted else best.stop
        return self.completed(problem, best)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        require_deterministic(problem)
        stopping = Stopping(_FOLD_IN_STEPS, self.tol, _FOLD_IN_MOVE)
        with SkipEmptyLinks(), self._handler():
            folded = run(self.stepper(problem, start, new), stopping, Journal())
        return self.completed(problem, folded)

    def _handler(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.neighbours == "exact" else fixed_neighbours()


def run(stepper: Stepper, stopping: Stopping, journal: "Journal") -> Estimate:
    loop, stop = LoopState([stepper.objective]), Stop.INTERRUPTED
    try:
        if not stepper.interrupted:
            stop = _iterate(stepper, loop, stopping, journal)
    except KeyboardInterrupt:
        if loop.history[-1] != stepper.objective:
            loop.history.append(stepper.objective)
    estimate = stepper.estimate(loop.history, stop)
    if estimate.stop is Stop.UNFINISHED:
        estimate.detail = estimate.detail or f"it reached max_iter={stopping.max_iter}"
    return estimate


def _iterate(stepper: Stepper, loop: LoopState, stopping: Stopping, journal: "Journal") -> Stop:
    method, objective = stepper.labels
    # Minibatches differ in size, so their buffers would pile up unused.
    buffers = layout.recycled() if isinstance(stepper, Ascent) else nullcontext()
    with buffers, _terminal.bar(method, None, stepper.problem.progress) as bar:
        for _ in journal.steps(stepper, loop, stopping.max_iter):
            if stop := stepper.advance(loop, stopping):
                return stop
            bar.set_postfix_str(f"{objective} {loop.history[-1]:,.1f}", refresh=False)
            bar.update()
    return Stop.UNFINISHED


class Journal:
    """What a checkpoint holds: the runs that have ended, and the state of the one under way."""

    def __init__(self, checkpoint: Checkpoint = NOWHERE) -> None:
        self.checkpoint, self.saved = checkpoint, checkpoint.saved or {}
        checkpoint.saved = None  # to free its memory once it is loaded
        self.ended, self.reached_max_iter = self.saved.get(".ended", []), False
        # An unfinished run's stepper must be built from the same random numbers as before, so
        # `steps` restores the generator only after that.
        if not self.saved.get(".current"):
            self._restore_random()

    def _restore_random(self) -> None:
        if (state := self.saved.get(".random")) is not None:
            torch.set_rng_state(state.cpu())

    def _state(self, point: Point, current: list[Saved] | None = None) -> Saved:
        return {
            "point": point._asdict(),
            ".ended": self.ended,
            ".current": current,
            ".random": torch.get_rng_state(),
        }

    def finished(self, number: int) -> Estimate | None:
        """A run's result, if it had ended before the checkpoint was written."""
        if number >= len(self.ended):
            return None
        return load_state_dict(self.ended[number], Estimate(Point({}, {})), _KEPT_OF_ESTIMATE)

    def resumed(self) -> Point | None:
        """Where the run that was under way had got to."""
        return Point(**self.saved["point"]) if self.saved.get(".current") else None

    def finish(self, estimate: Estimate) -> None:
        if self.checkpoint is not NOWHERE and not estimate.interrupted:
            self.ended.append(state_dict(estimate, _KEPT_OF_ESTIMATE))
            if not self.reached_max_iter:  # else the file keeps the state for a higher max_iter
                self.checkpoint.offer(lambda: self._state(estimate.point), last=True)

    def steps(self, stepper: Stepper, loop: LoopState, max_iter: int) -> Iterator[None]:
        """Yields before each step that remains, with `stepper` and `loop` as they last were."""

        def state() -> Saved:
            return self._state(stepper.point, [stepper.state_dict(), state_dict(loop)])

        if self.saved.get(".current"):
            stepper.load_state_dict(self.saved[".current"][0])
            load_state_dict(self.saved[".current"][1], loop)
            self._restore_random()
        self.saved, self.reached_max_iter = {}, False
        while len(loop.history) <= max_iter:
            self.checkpoint.offer(state)
            yield
        self.checkpoint.offer(state, last=True)
        self.reached_max_iter = True


def state_dict(value: Any, kept: tuple[str, ...] = ()) -> Any:
    """Plain data. An object gives the attributes that it lists in `kept`, each after a dot.

    Those names are the format of a checkpoint, so renaming one needs a migration.
    """
    if names := kept or getattr(value, "kept", None) or getattr(value, "_fields", None):
        return {f".{name}": state_dict(attrgetter(name)(value)) for name in names}
    if isinstance(value, dict):
        return {key: state_dict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [state_dict(item) for item in value]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, Stop):
        return value.name
    return value.item() if isinstance(value, np.generic) else value


def load_state_dict(saved: Any, fresh: Any, kept: tuple[str, ...] = ()) -> Any:
    """`saved` in the form of `fresh`. Objects and lists are changed in place."""
    if names := kept or getattr(fresh, "kept", None):
        for name in (name for name in names if f".{name}" in saved):  # old files lack some
            path, _, last = name.rpartition(".")
            holder = attrgetter(path)(fresh) if path else fresh
            setattr(holder, last, load_state_dict(saved[f".{name}"], getattr(holder, last)))
    elif hasattr(fresh, "_fields"):
        return type(fresh)(
            *(load_state_dict(saved[f".{n}"], x) for n, x in fresh._asdict().items())
        )
    elif isinstance(fresh, dict):
        return {key: load_state_dict(item, fresh.get(key)) for key, item in saved.items()}
    elif isinstance(fresh, list | deque):
        items = [
            load_state_dict(x, fresh[i] if i < len(fresh) else None) for i, x in enumerate(saved)
        ]
        fresh.clear()
        fresh.extend(items)
    elif isinstance(fresh, Stop):
        return Stop[saved]
    elif isinstance(fresh, np.random.Generator):
        fresh.bit_generator.state = saved
    elif isinstance(fresh, Tensor | np.ndarray) and not _is_like(saved, fresh):
        raise InputError("The checkpoint is damaged; remove it or name another file.")
    elif isinstance(fresh, Tensor) and 0 not in fresh.stride():
        # The layout decides the order of a sum, and so its last bits.
        return fresh.new_empty_strided(fresh.shape, fresh.stride()).copy_(saved)
    else:
        return saved
    return fresh


def _is_like(saved: Any, fresh: Tensor | np.ndarray) -> bool:
    """The compiled kernels check no bounds, so an array from a file must be what they expect."""
    kind = Tensor if isinstance(fresh, Tensor) else np.ndarray
    return isinstance(saved, kind) and (saved.shape, saved.dtype) == (fresh.shape, fresh.dtype)

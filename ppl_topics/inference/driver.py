"""The one loop under `em`, `vem` and `vb`: restarts, stopping, Ctrl-C and checkpoints."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_topics import _terminal
from ppl_topics.inference.method import NOWHERE, Checkpoint, Estimate, Saved, Starts, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.kernels import layout

# Checkpoints for a method that goes step by step, from one start or several.
#
# A class lists in `kept` the attributes that change as it goes. All the others are built afresh.


@dataclass
class LoopState:
    """What the driver carries from one step to the next."""

    history: list[float]
    wait: int = 0
    pause: int = 0
    last_gain: float = 0.0
    on_trial_until: int = 0

    kept = ("history", "wait", "pause", "last_gain", "on_trial_until")


class Journal:
    """The runs that have ended, and the state of the one under way."""

    def __init__(self, checkpoint: Checkpoint = NOWHERE) -> None:
        saved = checkpoint.saved or {".ended": [], ".current": None, ".random": None}
        self.checkpoint, self.ended, self.current = checkpoint, saved[".ended"], saved[".current"]
        self.random, self.ran_out = saved[".random"], False
        checkpoint.saved = None  # it is as large as the fit
        self._restore_random()

    def _restore_random(self) -> None:
        if self.random is not None:
            torch.set_rng_state(self.random.cpu())

    def _state(self, point: Point, current: Any = None) -> Saved:
        return {
            "point": point._asdict(),
            ".ended": self.ended,
            ".current": _frozen(current),
            ".random": torch.get_rng_state(),
        }

    def finished(self, number: int) -> Estimate | None:
        """A run's result, if it had ended before the checkpoint was written."""
        blank = Estimate(Point({}, {}), [], Stop.UNFINISHED)
        return _thawed(self.ended[number], blank, _ESTIMATE) if number < len(self.ended) else None

    def resumed(self) -> Point | None:
        """Where the run that was under way had got to."""
        return self.current and _thawed(self.current[0][".state"][".point"], Point({}, {}))

    def finish(self, estimate: Estimate) -> None:
        if self.checkpoint is not NOWHERE and not estimate.interrupted:
            self.ended.append(_frozen(estimate, _ESTIMATE))
            if not self.ran_out:  # or else the last step stays, for a higher max_iter to go on from
                self.checkpoint.offer(lambda: self._state(estimate.point), last=True)

    def steps(self, stepper: Any, loop: LoopState, most: int) -> Iterator[None]:
        """Yields before each step that remains, with `stepper` and `loop` as they last were."""

        def state() -> Saved:
            return self._state(stepper.estimate([], Stop.UNFINISHED).point, [stepper, loop])

        self.ran_out = False
        if self.current:
            _thawed(self.current, [stepper, loop])
            self.current = None
            self._restore_random()
        while len(loop.history) <= most:
            self.checkpoint.offer(state)
            yield
        self.checkpoint.offer(state, last=True)
        self.ran_out = True


_ESTIMATE = ("point", "history", "stop", "detail", "arrays")


def _frozen(value: Any, kept: tuple[str, ...] = ()) -> Any:
    """Plain data. Attributes' names begin with a dot, so that none is taken for a site's."""
    if names := kept or getattr(value, "kept", None) or getattr(value, "_fields", None):
        return {f".{name}": _frozen(attrgetter(name)(value)) for name in names}
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [_frozen(item) for item in value]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, Stop):
        return value.name
    return value.item() if isinstance(value, np.generic) else value


def _thawed(saved: Any, fresh: Any, kept: tuple[str, ...] = ()) -> Any:
    """`saved` in the form of `fresh`. Objects and lists are changed in place."""
    if names := kept or getattr(fresh, "kept", None):
        for name in names:
            path, _, last = name.rpartition(".")
            holder = attrgetter(path)(fresh) if path else fresh
            setattr(holder, last, _thawed(saved[f".{name}"], getattr(holder, last)))
    elif hasattr(fresh, "_fields"):
        return type(fresh)(*(_thawed(saved[f".{n}"], x) for n, x in fresh._asdict().items()))
    elif isinstance(fresh, dict):
        return {key: _thawed(item, fresh.get(key)) for key, item in saved.items()}
    elif isinstance(fresh, list | deque):
        items = [_thawed(x, fresh[i] if i < len(fresh) else None) for i, x in enumerate(saved)]
        fresh.clear()
        fresh.extend(items)
    elif isinstance(fresh, Stop):
        return Stop[saved]
    elif isinstance(fresh, np.random.Generator):
        fresh.bit_generator.state = saved
    elif isinstance(fresh, Tensor) and isinstance(saved, Tensor) and 0 not in fresh.stride():
        # The layout decides the order of a sum, and so its last bits.
        return fresh.new_empty_strided(fresh.shape, fresh.stride()).copy_(saved)
    else:
        return saved
    return fresh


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
            with layout.recycled():
                stop, detail = _iterate(stepper, loop, stopping, journal or Journal())
    except KeyboardInterrupt:
        if loop.history[-1] != stepper.objective:
            loop.history.append(stepper.objective)
    return replace(stepper.estimate(loop.history, stop), detail=detail)


def _iterate(
    stepper: Stepper, loop: LoopState, stopping: Stopping, journal: Journal
) -> tuple[Stop, str]:
    history, slight = loop.history, stopping.tol * stepper.problem.tokens
    with _terminal.bar(stepper.labels[0], None, stepper.problem.progress) as bar:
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

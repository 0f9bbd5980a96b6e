"""Checkpoints for a method that goes step by step, from one start or several.

A class lists in `kept` the attributes that change as it goes. All the others are built afresh.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint, Saved
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point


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

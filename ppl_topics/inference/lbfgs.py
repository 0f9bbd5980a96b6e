"""L-BFGS that keeps its curvature from one call to the next, whatever units the values are in.

SciPy's and torch's seed the inverse Hessian with a single number. That cannot serve weights in
millions beside a log scale, or the logits of common and rare words.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TRIALS = 12
_PROBE = 0.03  # in units of `scale`
_MOST_RESCALING = 30.0


class Position(NamedTuple):
    x: np.ndarray
    loss: float  # infinite wherever the loss or its gradient is not finite
    gradient: np.ndarray


Evaluate = Callable[[np.ndarray], Position]


class LBFGS:
    """Minimises inside a box. `blocks` are the stretches of the vector that share their units."""

    kept = ("lower", "upper", "scale", "pairs", "steps", "next_probe", "rng")  # by a checkpoint

    def __init__(self, lower: np.ndarray, upper: np.ndarray, blocks: list[slice]) -> None:
        self.lower, self.upper, self.blocks = lower, upper, blocks
        self.scale = np.ones(len(lower))  # about 1 / √curvature
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(
            maxlen=30 if len(lower) < 1000 else 6
        )
        self.steps, self.next_probe = 0, 0
        self.rng = np.random.default_rng(0)

    def minimise(
        self, evaluate: Evaluate, here: Position, steps: int, enough: float, verify: bool
    ) -> tuple[Position, bool]:
        """Step until one promises under `enough`. Also returns whether it got that far.

        With `verify`, only freshly measured curvature may make that promise.
        """
        fresh = False
        for _ in range(steps):
            if self.steps >= self.next_probe:
                self._probe(evaluate, here)
                fresh = True
            direction = self._direction(here)
            promising = -0.5 * (here.gradient @ direction) > enough
            there = self._search(evaluate, here, direction) if promising else None
            if there is not None:
                moved, change = there.x - here.x, there.gradient - here.gradient
                if (curvature := moved @ change) > 0:
                    self.pairs.append((moved, change, curvature))
                gained, here = here.loss - there.loss, there
                self.steps += 1
                if gained > enough:
                    fresh = False
                    continue
            if (fresh and not self.pairs) or not (verify or (promising and there is None)):
                return here, True
            kept = list(self.pairs)
            self.pairs.clear()
            if not fresh:
                self._probe(evaluate, here)
            fresh = True
            if -0.5 * (here.gradient @ self._direction(here)) <= enough:
                self.pairs.extend(kept)
                return here, True
        return here, False

    def blocked(self, here: Position) -> np.ndarray:
        """Where the gradient pushes against the box."""
        return np.where(here.gradient > 0, here.x <= self.lower, here.x >= self.upper)

    def _probe(self, evaluate: Evaluate, here: Position) -> None:
        """Rescale until a random step of `scale` changes each scaled gradient by about 1.

        This is matrix-free equilibration (Bradley and Murray, 2011), by finite differences.
        """
        self.next_probe = max(4, 2 * self.steps)
        moving = self.lower < self.upper
        for _ in range(_TRIALS):
            step = _PROBE * self.scale * self.rng.choice([-1.0, 1.0], len(moving))
            there = evaluate(np.clip(here.x + step, self.lower, self.upper))
            response = np.abs(there.gradient - here.gradient) * self.scale / _PROBE
            factor = np.maximum(response, _MOST_RESCALING**-2) ** -0.5
            factor[(response == 0) & (here.gradient == 0) | ~moving] = 1
            scale = self.scale * (factor if there.loss < np.inf else 1 / _MOST_RESCALING)
            steady = True
            for block in self.blocks:
                # A flat direction, such as a saturated logit, must not take giant steps.
                size = np.sqrt(np.mean(here.x[block] ** 2))
                most = max(1.0, size, _MOST_RESCALING * scale[block].min())
                scale[block] = scale[block].clip(max=most)
                steady &= abs(np.log(scale[block] / self.scale[block]).mean()) < 1
            self.scale = np.minimum(scale, np.where(moving, (self.upper - self.lower) / 8, 1))
            if steady:
                return

    def _direction(self, here: Position) -> np.ndarray:
        moving = ~self.blocked(here)
        direction, weights = -here.gradient * moving, []
        for moved, change, curvature in reversed(self.pairs):
            weights.append(moved @ direction / curvature)
            direction -= weights[-1] * change
        seed = self.scale**2
        if self.pairs:
            _, change, curvature = self.pairs[-1]
            seed *= min(curvature / (change**2 @ seed), 10)
        direction *= seed
        for (moved, change, curvature), weight in zip(self.pairs, reversed(weights), strict=True):
            direction += (weight - change @ direction / curvature) * moved
        return direction * moving

    def _search(self, evaluate: Evaluate, here: Position, direction: np.ndarray) -> Position | None:
        """Backtrack to a lower loss; or stretch the step, while the slope stays as steep."""
        best, size, slope = None, 1.0, here.gradient @ direction
        for _ in range(_TRIALS):
            there = evaluate(np.clip(here.x + size * direction, self.lower, self.upper))
            if there.loss < (best or here).loss:
                best = there
                if size < 1 or there.gradient @ direction > 0.9 * slope:
                    break
                size *= 4
            elif best is not None or -slope * size < 1e-9 * abs(here.loss):  # lost in rounding
                break
            else:
                excess = there.loss - here.loss - slope * size
                size *= np.clip(-0.5 * slope * size / excess, 0.05, 0.5)
        return best

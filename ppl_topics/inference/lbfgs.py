"""L-BFGS on the sites off the simplex and the parameters, as one unconstrained vector.

SciPy's and torch's seed the inverse Hessian with a single number. That cannot serve weights in
millions beside a log scale, or the logits of common and rare words.
"""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import base_support

_TRIALS = 12
_PROBE = 0.03  # in units of `scale`
_MOST_RESCALING = 30.0

# A real value may move by e^36, and a positive one by that factor: more than any units call for.
_REACH = 36.0
_LIVE_LOGITS = 5.0  # this far below its row's largest, a logit still has a useful gradient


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
        """Step until the predicted gain is under `enough`. Also returns whether that happened.

        With `verify`, the prediction is confirmed with freshly measured curvature.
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


class UnconstrainedVector:
    """With a mask `new`, only those rows of the per-document sites can move."""

    def __init__(
        self,
        problem: Problem,
        start: Point,
        new: Tensor | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        structure = problem.structure
        sites = [s for s in structure.latents.values() if not s.is_simplex]
        supports = {s.name: s.support for s in sites if new is None or s.per_document}
        if new is None:
            stored = pyro.get_param_store().get_state()["constraints"]
            supports |= {n: stored[n] for n, x in structure.params.items() if x.requires_grad}
        self.supports = {
            n: base_support(s) for n, s in supports.items() if only is None or n in only
        }
        self.onto = {n: biject_to(supports[n]) for n in self.supports if n in structure.latents}
        self.params = {n: structure.params[n] for n in self.supports if n not in self.onto}
        self.like = self._unconstrained(start)
        ends = np.cumsum([0, *(x.numel() for x in self.like.values())])
        self.blocks = {name: slice(*ends[i : i + 2]) for i, name in enumerate(self.like)}
        self.origin = _flat(self.like.values())
        self.new = new

    def is_real(self, name: str) -> bool:
        return isinstance(self.supports[name], type(constraints.real))

    def name_at(self, index: int) -> str:
        return next(name for name, block in self.blocks.items() if index < block.stop)

    def revived(self, x: np.ndarray) -> np.ndarray:
        """`x` with the vanishing entries of its simplex parameters lifted off zero."""
        x = x.copy()
        for name in self.params:
            if self.supports[name] is constraints.simplex:
                logits = x[self.blocks[name]].reshape(self.like[name].shape)
                np.maximum(logits, logits.max(-1, keepdims=True) - _LIVE_LOGITS, out=logits)
        return x

    def optimiser(self) -> LBFGS:
        lower, upper = (_flat(self._limit(n, side) for n in self.like) for side in (-1, 1))
        return LBFGS(lower, upper, [b for b in self.blocks.values() if b.stop > b.start])

    def _limit(self, name: str, side: int) -> Tensor:
        """As far as a value may go: well before rounding puts it on the edge of its support."""
        origin, support = self.like[name].detach(), self.supports[name]
        reach = np.exp(_REACH) if self.is_real(name) else _REACH
        limit = side * origin.double() + reach
        ends = (getattr(support, end, None) for end in ("lower_bound", "upper_bound"))
        edges = [torch.as_tensor(end).detach().double() for end in ends if end is not None]
        if len(edges) == 2 or (edges and side < 0):
            width = edges[1] - edges[0] if len(edges) == 2 else 1.0
            rounding = 16 * torch.finfo(origin.dtype).eps * edges[side > 0].abs() / width
            limit = limit.minimum(-rounding.log()).maximum(side * origin)
        if self.new is not None:
            limit = limit.where(self.new.view(-1, *[1] * (limit.dim() - 1)), side * origin)
        return side * limit

    def _unconstrained(self, point: Point) -> dict[str, Tensor]:
        latents = {name: onto.inv(point.latents[name]) for name, onto in self.onto.items()}
        return latents | {name: point.params[name] for name in self.params}

    def read(self, point: Point) -> np.ndarray:
        return _flat(self._unconstrained(point).values())

    def write(self, base: Point, x: np.ndarray) -> Point:
        return self.tracked(base, x, False)[0]

    def tracked(self, base: Point, x: np.ndarray, track: bool = True) -> tuple[Point, list[Tensor]]:
        """`base` with the vector's values, and the leaves that gradients reach, in order."""
        pieces = {
            name: torch.tensor(x[self.blocks[name]]).view(like.shape).to(like.detach())
            for name, like in self.like.items()
        }
        latents = {n: onto(pieces[n].requires_grad_(track)) for n, onto in self.onto.items()}
        point = Point(base.latents | latents, base.params | {n: pieces[n] for n in self.params})
        return point, [*(pieces[name] for name in self.onto), *self.params.values()]

    def evaluator(self, base: Point, objective: Callable[[Point], Tensor]) -> Evaluate:
        """Minus `objective` and its gradient, as a function of the vector."""

        def evaluate(x: np.ndarray) -> Position:
            point, leaves = self.tracked(base, x)
            try:
                total = objective(point)
            except torch.linalg.LinAlgError:  # a trial step too far for a covariance matrix
                return Position(x, np.inf, np.zeros_like(x))
            gradient = -gradient_of(total, leaves)
            if total.isfinite() and np.isfinite(gradient).all():
                return Position(x, -total.item(), gradient)
            return Position(x, np.inf, np.zeros_like(x))

        return evaluate


def gradient_of(total: Tensor, leaves: list[Tensor]) -> np.ndarray:
    if not total.requires_grad:
        return np.zeros(sum(leaf.numel() for leaf in leaves))
    return _flat(torch.autograd.grad(total, leaves, materialize_grads=True))


def _flat(tensors: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(x.detach().cpu().numpy().ravel() for x in tensors)])

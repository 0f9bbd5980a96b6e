"""The latent sites off the simplex, and the parameters, as one unconstrained vector."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.inference.lbfgs import LBFGS, Evaluate, Position
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import base_support

# How far a value may move by a factor, as a logarithm: beyond any choice of units.
_REACH = 36.0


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

"""EM's M-step for everything that is not a simplex: L-BFGS in unconstrained space."""

from collections.abc import Callable

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem

# How far a constrained value may move on its log or logit scale, and a real one at all.
_REACH = 14.0
_REAL_REACH = 1e9
_ITERATIONS = 10


class FreeSites:
    """The other latent sites and the parameters, as one vector.

    With a mask `free`, only those rows of the per-document sites move.
    """

    def __init__(self, problem: Problem, start: Point, free: Tensor | None) -> None:
        self.problem, self.free = problem, free
        sites = [s for s in problem.structure.latents.values() if not s.is_simplex]
        sites = [s for s in sites if free is None or s.per_document]
        self.onto = {site.name: biject_to(site.support) for site in sites}
        self.params = problem.structure.params if free is None else {}
        self.params = {name: leaf for name, leaf in self.params.items() if leaf.requires_grad}
        stored = pyro.get_param_store().get_state()["constraints"]
        supports = [site.support for site in sites] + [stored[name] for name in self.params]
        self.names = [*self.onto, *self.params]
        self.origin = self._unconstrained(start)
        self.reach = [_REAL_REACH if _is_real(support) else _REACH for support in supports]

    def __bool__(self) -> bool:
        return bool(self.names)

    def _unconstrained(self, point: Point) -> list[Tensor]:
        latents = [onto.inv(point.latents[name]) for name, onto in self.onto.items()]
        return latents + [point.params[name] for name in self.params]

    def _split(self, vector: np.ndarray) -> list[Tensor]:
        pieces = torch.tensor(vector).split([x.numel() for x in self.origin])
        return [piece.view(x.shape).to(x) for piece, x in zip(pieces, self.origin, strict=True)]

    def _point(self, base: Point, pieces: list[Tensor]) -> Point:
        values = iter(pieces)
        latents = {name: onto(next(values)) for name, onto in self.onto.items()}
        params = {name: next(values).detach() for name in self.params}
        return Point({**base.latents, **latents}, {**base.params, **params})

    def _loss(self, base: Point) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        constant = {
            s.name for s in self.problem.structure.latents.values() if s.concentration is not None
        }

        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            pieces = [piece.requires_grad_() for piece in self._split(vector)]
            sites = self.problem.replay(self._point(base, pieces)).sites
            terms = {n: tracing.log_density(s) for n, s in sites.items() if n not in constant}
            constant.update(name for name, term in terms.items() if not term.requires_grad)
            moving = [term for name, term in terms.items() if name not in constant]
            if not moving:
                return 0.0, np.zeros_like(vector)
            total = -torch.stack(moving).sum()
            leaves = pieces[: len(self.onto)] + list(self.params.values())
            gradients = torch.autograd.grad(total, leaves, materialize_grads=True)
            if self.free is not None:
                gradients = tuple((g.movedim(0, -1) * self.free).movedim(-1, 0) for g in gradients)
            gradient = _flat(list(gradients))
            if not (total.isfinite() and np.isfinite(gradient).all()):
                return 1e30, np.zeros_like(vector)  # finite, so that the line search backs off
            return total.item(), gradient

        return loss

    def improve(self, point: Point) -> Point:
        """A few L-BFGS iterations, with the simplex sites held still."""
        from scipy.optimize import Bounds, minimize

        origin = _flat(self.origin)
        reach = np.repeat(self.reach, [x.numel() for x in self.origin])
        result = minimize(
            self._loss(point),
            _flat(self._unconstrained(point)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(origin - reach, origin + reach),
            options={"maxiter": _ITERATIONS, "maxls": 10, "ftol": 1e-9},
        )
        pushing = (np.abs(result.x - origin) >= reach * (1 - 1e-6)) & (np.abs(result.jac) > 0.01)
        for name, escaped in zip(self.names, self._split(pushing), strict=True):
            if escaped.any():
                raise ModelError(
                    f"The objective has no maximum: it keeps rising as {name!r} runs to the edge "
                    "of its support, so bound it or give it a prior that vanishes there."
                )
        return self._point(point, self._split(result.x))


def _flat(tensors: list[Tensor]) -> np.ndarray:
    return torch.cat([x.detach().double().cpu().reshape(-1) for x in tensors]).numpy()


def _is_real(support: constraints.Constraint) -> bool:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraints.real))

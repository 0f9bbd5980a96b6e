"""One EM step at a time, for any model.

For a site on the simplex, x <- normalise(x * dlogp/dx) is the EM step, so autograd through the
traced model stands in for the E-step.
"""

import math
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.driver import Stepper
from ppl_topics.inference.em.gradient_sites import GradientSites
from ppl_topics.inference.em.simplex_sites import SimplexSite, Update
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem

_MOST_MOMENTUM = 0.97
_SMALLEST_STEP = 1e-5
_STEP_REGROWTH = 1.2


class State(NamedTuple):
    point: Point
    objective: float
    gradients: dict[str, Tensor]
    updates: dict[str, Update]  # the moves that led here


class EMStepper(Stepper):
    """A guarded run adds momentum and rejects any step that lowers the objective.

    An unguarded one takes the plain step, whatever follows. With a mask `new`, only those rows
    of the per-document sites move, and the objective leaves out the other sites' priors.
    """

    kept: ClassVar[tuple[str, ...]] = ("sites", "gradient_sites", "size", "streak", "state")
    labels, stationary_move = ("EM", "objective"), 3e-3

    def __init__(
        self, problem: Problem, start: Point, *, guarded: bool = True, new: Tensor | None = None
    ) -> None:
        self.problem, self.guarded = problem, guarded
        latents = problem.structure.latents
        self.unscored = {name for name, site in latents.items() if site.concentration is not None}
        self._divide(start, new)
        self.size, self.streak = 1.0, 0
        placed = {name: site.place(start.latents[name]) for name, site in self.sites.items()}
        self.state = self._evaluate(start, placed)
        self._require_finite(self.state)

    def _divide(self, start: Point, new: Tensor | None) -> None:
        """Share the sites out between `step` and the M-step."""
        self.sites = self._simplex_sites(self.problem, new)
        self.gradient_sites = GradientSites(self.problem, start, new)

    def _simplex_sites(self, problem: Problem, new: Tensor | None) -> dict[str, Any]:
        return {
            name: SimplexSite(problem, site, new)
            for name, site in problem.structure.latents.items()
            if site.is_simplex and (new is None or site.per_document)
        }

    @property
    def objective(self) -> float:
        return self.state.objective

    @property
    def moves(self) -> tuple[float, float]:
        updates = self.state.updates.values()
        return (
            max((update.mean_move for update in updates), default=0.0),
            max((update.largest_move for update in updates), default=0.0),
        )

    @property
    def words(self) -> float:
        structure, updates = self.problem.structure, self.state.updates
        if not structure.theta and structure.beta in updates:
            # The sites that theta is made from divide the words, which the topics all count.
            updates = {structure.beta: updates[structure.beta]}
        return min([self.problem.tokens, *(u.mass for u in updates.values() if u.mass)])

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        return Estimate(self.state.point, history, stop)

    def runaway(self) -> str:
        return self.gradient_sites.runaway(self.state.point)

    def pause_after(self, gain: float, enough: float, last_pause: int) -> int:
        return 0 if gain > enough or not self.sites else min(2 * last_pause + 1, 8)

    def _evaluate(self, base: Point, updates: dict[str, Update]) -> State:
        values = {name: update.value for name, update in updates.items()}
        point = Point({**base.latents, **values}, base.params)
        leaves = {name: value.detach().requires_grad_() for name, value in values.items()}
        sites = self.problem.replay(Point({**point.latents, **leaves}, point.params)).sites
        total = sum(self._score(s) for n, s in sites.items() if n not in self.unscored)
        assert isinstance(total, Tensor)
        found = (
            torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
            if leaves
            else ()
        )
        objective = total.item() + sum(update.log_prior for update in updates.values())
        return State(point, objective, dict(zip(leaves, found, strict=True)), updates)

    def _score(self, site: tracing.Site) -> Tensor:
        return tracing.log_density(site)

    def step(self) -> bool:
        old = self.state
        steps = {
            name: site.aim(old.point.latents[name], old.gradients[name], self.guarded)
            for name, site in self.sites.items()
        }
        # A very short step's length is mostly rounding, so the first one tried is reported.
        refused: dict[str, Update] = {}
        while self.size >= _SMALLEST_STEP:
            momentum = min(_MOST_MOMENTUM, self.streak / (self.streak + 1.5)) * self.guarded
            updates = {name: step(self.size, momentum) for name, step in steps.items()}
            self._require_finite_gradients(updates)
            trial = self._evaluate(old.point, updates)
            if not self.guarded or trial.objective == math.inf:
                self._require_finite(trial)
            if not self.guarded or trial.objective >= old.objective:
                self.state, self.streak = trial, self.streak + 1
                self.size = min(1.0, self.size * _STEP_REGROWTH)
                return True
            refused = refused or self._unmoved(old, updates)
            self.size /= 1 if momentum else 2
            self.streak = 0
        self.state, self.size = old._replace(updates=refused), 1.0
        return False

    def _unmoved(self, state: State, tried: dict[str, Update]) -> dict[str, Update]:
        """The state's own values, with the length of the step that could not be taken."""
        return {
            name: tried[name]._replace(value=update.value, log_prior=update.log_prior)
            for name, update in state.updates.items()
        }

    def improve_gradient_sites(self, enough: float, thorough: bool = False) -> float:
        """The M-step for the other sites and the parameters. Returns what it gained."""
        if not self.gradient_sites:
            return 0.0
        old = self.state
        point = self.gradient_sites.improve(old.point, enough, thorough)
        trial = old if point is old.point else self._evaluate(point, old.updates)
        if trial.objective > old.objective:
            self.state = trial
        return self.state.objective - old.objective

    def _require_finite(self, state: State) -> None:
        if not math.isfinite(state.objective):
            shares = self.problem.shares(state.point)
            name = next((n for n, share in shares.items() if not math.isfinite(share)), "a prior")
            raise ModelError(f"The log density of {name!r} is {shares.get(name, state.objective)}.")

    def _require_finite_gradients(self, updates: dict[str, Update]) -> None:
        for name, update in updates.items():
            if not math.isfinite(update.mass):
                raise ModelError(
                    f"The gradient from {self._culprit(name)!r} is not finite; a square root, log "
                    f"or division in it may meet a zero as {name!r} nears the edge of the simplex."
                )

    def _culprit(self, latent: str) -> str:
        point = self.state.point
        leaf = point.latents[latent].detach().requires_grad_()
        sites = self.problem.replay(Point({**point.latents, latent: leaf}, point.params)).sites
        for name, site in sites.items():
            term = tracing.log_density(site)
            if term.requires_grad:
                (gradient,) = torch.autograd.grad(
                    term, leaf, retain_graph=True, materialize_grads=True
                )
                if not gradient.isfinite().all():
                    return name
        return latent

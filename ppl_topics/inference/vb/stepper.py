"""One step up the ELBO at a time. A step that would lower it is shortened or dropped."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.unconstrained import FreeVector
from ppl_topics.inference.vb.expectation import (
    Expectation,
    Guesses,
    find_assignments,
    require_finite,
)
from ppl_topics.inference.vb.factors import AssignmentGuess, SimplexGuess, sharpness_of
from ppl_topics.inference.vb.updates import Concentration, Coordinate, Pull, Spread, Tilt

_MOST_MOMENTUM = 0.9
_SMALLEST_STEP = 1e-3
_STEP_REGROWTH = 1.3
_FREE_STEPS = 3
_THOROUGH_STEPS = 30


class State(NamedTuple):
    values: dict[str, Tensor]  # concentrations, tilts and log scales
    point: Point  # the centres of the sites off the simplex, and the parameters
    elbo: float
    pulls: dict[str, Pull]


class Ascent:
    """With a mask `free`, only those rows of the per-document sites move."""

    # What a checkpoint keeps: all that moves, or that depends on the start.
    kept = ("coordinates", "sharpness", "vector.origin", "search", "size", "streak", "state")

    def __init__(
        self,
        problem: Problem,
        values: dict[str, Tensor],
        point: Point,
        draws: int,
        free: Tensor | None = None,
    ) -> None:
        self.problem, latents = problem, problem.structure.latents
        self.assignments = find_assignments(problem, point)
        self.expectation = Expectation(problem, self.assignments, draws)
        self.coordinates: dict[str, Any] = {key: Tilt(free) for key in self.assignments}
        self.fixed: dict[str, SimplexGuess] = {}
        for name, site in latents.items():
            if free is None or site.per_document:
                moving: Coordinate = Concentration(site, free) if site.is_simplex else Spread(free)
                self.coordinates[name] = moving
            elif site.is_simplex:
                self.fixed[name] = SimplexGuess(values[name], problem.dtype)
        self.sharpness = {
            key: sharpness_of(
                counts, *(SimplexGuess(values[name], problem.dtype) for name in sites)
            )
            for key, (*sites, counts) in self.assignments.items()
        }
        tilts = {key: torch.zeros_like(values[a.theta]) for key, a in self.assignments.items()}
        self.expectation.classify(self._guesses(values | tilts, False), point)
        self.vector = FreeVector(problem, point, free)
        self.search = self.vector.optimiser()
        self.size, self.streak = 1.0, 0
        self.state = self._evaluate(values | tilts, point, strict=True)

    @property
    def has_free_sites(self) -> bool:
        return bool(len(self.vector.origin))

    def _guesses(self, values: dict[str, Tensor], track: bool) -> Guesses:
        simplices = {name: guess.afresh(False) for name, guess in self.fixed.items()}
        for name, coordinate in self.coordinates.items():
            if isinstance(coordinate, Concentration):
                simplices[name] = SimplexGuess(values[name], self.problem.dtype).afresh(track)
        guesses: Guesses = dict(simplices)
        for key, (theta, beta, counts) in self.assignments.items():
            ends = simplices[theta], simplices[beta]
            guesses[key] = AssignmentGuess(counts, *ends, values[key], self.sharpness[key], track)
        return guesses

    def _evaluate(self, values: dict[str, Tensor], point: Point, strict: bool = False) -> State:
        expectation, guesses = self.expectation, self._guesses(values, True)
        spreads = {name: values[name].detach().requires_grad_() for name in expectation.onto}
        draws = expectation.draws(guesses, expectation.needs)
        terms = expectation.terms(guesses, draws, point, spreads, expectation.needs)
        total = sum(terms.values(), torch.zeros((), dtype=torch.float64))
        if strict or total == math.inf:
            require_finite(terms)
        leaves = [x for q in guesses.values() for x in q.leaves() if x.requires_grad]
        if total.requires_grad:
            total.backward(inputs=[*leaves, *spreads.values()])
        elbo, pulls = total.item(), {}
        with torch.no_grad():
            for name, coordinate in self.coordinates.items():
                if isinstance(coordinate, Spread):
                    own = coordinate.own_terms(values[name])
                    pulls[name] = coordinate.pull(values[name], spreads[name].grad)
                else:
                    own, pulls[name] = self._simplex_pull(name, values[name], guesses)
                elbo += own
                if math.isfinite(elbo) and not math.isfinite(pulls[name].mean_move):
                    raise ModelError(
                        f"The gradient in {name!r} is not finite; a square root, log or division "
                        "in a factor may meet a zero."
                    )
        return State(values, point, elbo, pulls)

    def _simplex_pull(self, name: str, value: Tensor, guesses: Guesses) -> tuple[float, Pull]:
        guess, coordinate = guesses[name], self.coordinates[name]
        if isinstance(guess, AssignmentGuess):
            assert guess.geometric.grad is not None
            assigned = guess.geometric * guess.geometric.grad
            pull = coordinate.pull(value, assigned, guess.zbar.grad)
            return -(assigned * guess.tilt).sum().item(), pull
        tilted = [guesses[key] for key, a in self.assignments.items() if a.theta == name]
        means = [q.geometric for q in (guess, *tilted)]
        counts = [x * x.grad for x in means if x.grad is not None]
        counts += [] if guess.log.grad is None else [guess.log.grad]
        return coordinate.own_terms(guess), coordinate.pull(value, counts, guess.concentration.grad)

    def step(self) -> bool:
        """False if no step, however short, keeps the ELBO up."""
        old = self.state
        while self.size >= _SMALLEST_STEP:
            momentum = min(_MOST_MOMENTUM, self.streak / (self.streak + 3))
            moved = {
                name: coordinate.step(old.values[name], old.pulls[name], self.size, momentum)
                for name, coordinate in self.coordinates.items()
            }
            new = self._evaluate(old.values | moved, old.point)
            if new.elbo >= old.elbo:
                for name, coordinate in self.coordinates.items():
                    coordinate.adapt(new.pulls[name])
                self.state, self.streak = new, self.streak + 1
                self.size = min(1.0, self.size * _STEP_REGROWTH)
                return True
            self.size /= 1 if momentum else 2
            self.streak = 0
        self.size = 1.0
        return False

    def improve_free_sites(self, enough: float, thorough: bool = False) -> float:
        """Move the parameters and the other sites' centres. Returns what that gained."""
        old, expectation, search = self.state, self.expectation, self.search
        wanted = expectation.moved_by_free_sites()
        guesses = self._guesses(old.values, False)
        draws = expectation.draws(guesses, wanted)

        def objective(point: Point) -> Tensor:
            terms = expectation.terms(guesses, draws, point, old.values, wanted)
            return sum(terms.values(), torch.zeros((), dtype=torch.float64))

        evaluate = self.vector.evaluator(old.point, objective)
        start = evaluate(self.vector.read(old.point).clip(search.lower, search.upper))
        steps = _THOROUGH_STEPS if thorough else _FREE_STEPS
        end, _ = search.minimise(evaluate, start, steps, enough, thorough)
        escaped = (
            search.blocked(end) & (np.abs(end.gradient) > 0.01) & (search.lower < search.upper)
        )
        if escaped.any():
            raise ModelError(
                f"The ELBO has no maximum: it keeps rising as "
                f"{self.vector.name_at(int(escaped.argmax()))!r} runs to the edge of its support, "
                "so bound it or give it a prior that vanishes there."
            )
        if end is not start:
            new = self._evaluate(old.values, self.vector.write(old.point, end.x))
            self.state = new if new.elbo > old.elbo else old
        return self.state.elbo - old.elbo

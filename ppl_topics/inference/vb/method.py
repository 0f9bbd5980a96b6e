"""The `vb` method: its settings, its start, and its steps up the ELBO."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics.errors import ModelError, require_count
from ppl_topics.inference import guides
from ppl_topics.inference.driver import Ascent, SteppedMethod, largest_moves
from ppl_topics.inference.em import warmed_up
from ppl_topics.inference.gradient_sites import require_bounded
from ppl_topics.inference.guides import Family, Guide
from ppl_topics.inference.lbfgs import UnconstrainedVector
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.vb.expectation import (
    Expectation,
    Factors,
    find_assignments,
    require_finite,
)
from ppl_topics.inference.vb.factors import (
    AssignmentFactor,
    Concentration,
    Coordinate,
    DirichletFactor,
    Pull,
    Spread,
    Tilt,
    sharpness_of,
)
from ppl_topics.limits import require_memory
from ppl_topics.models.distributions import Dirichlet

_PAIRS = 100  # of draws, for the mean of a table

_MOST_MOMENTUM = 0.9
_SMALLEST_STEP = 1e-3
_STEP_REGROWTH = 1.3
_GRADIENT_STEPS = 3
_THOROUGH_STEPS = 30
_BYTES_A_DRAWN_NUMBER = 72  # with all that its gradient keeps
_PAUSE = 5


@torch.no_grad()
def mean_tables(
    problem: Problem, point: Point, arrays: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor] | None:
    """Averaged over opposite pairs of draws of the normal sites. None if `point` will do.

    The softmax of a logistic-normal's centre is sharper than its mean. Simplex sites stay at their
    means, which is exact where a table is linear in each.
    """
    structure = problem.structure
    onto = {n: biject_to(s.support) for n, s in structure.latents.items() if not s.is_simplex}
    if not onto or {structure.theta, structure.beta} <= structure.latents.keys() - onto.keys():
        return None
    theta, beta = (torch.zeros_like(x, dtype=torch.float64) for x in problem.tables(point))
    spreads = {name: arrays[f"{name}.log_scale"].exp() for name in onto}
    for _ in range(_PAIRS):
        steps = {name: spread * torch.randn_like(spread) for name, spread in spreads.items()}
        for sign in (1, -1):
            drawn = {n: each(arrays[f"{n}.loc"] + sign * steps[n]) for n, each in onto.items()}
            tables = problem.tables(Point(point.latents | drawn, point.params))
            theta += tables[0]
            beta += tables[1]
    return (theta / (2 * _PAIRS)).to(problem.dtype), (beta / (2 * _PAIRS)).to(problem.dtype)


class State(NamedTuple):
    values: dict[str, Tensor]  # concentrations, tilts and log scales
    point: Point  # the centres of the sites off the simplex, and the parameters
    elbo: float
    pulls: dict[str, Pull]


class VBStepper(Ascent):
    """With a mask `new`, only those rows of the per-document sites move."""

    kept = ("coordinates", "sharpness", "vector.origin", "search", "size", "streak", "state")
    labels, stationary_move = ("VB", "ELBO"), 5e-3

    def __init__(
        self,
        problem: Problem,
        values: dict[str, Tensor],
        point: Point,
        draws: int,
        new: Tensor | None = None,
    ) -> None:
        self.problem, latents = problem, problem.structure.latents
        self.assignments = find_assignments(problem, point)
        self.expectation = Expectation(problem, self.assignments, draws)
        self.coordinates: dict[str, Any] = {key: Tilt(new) for key in self.assignments}
        self.fixed: dict[str, DirichletFactor] = {}
        for name, site in latents.items():
            if new is None or site.per_document:
                moving: Coordinate = Concentration(site, new) if site.is_simplex else Spread(new)
                self.coordinates[name] = moving
            elif site.is_simplex:
                self.fixed[name] = DirichletFactor(values[name], problem.dtype)
        self.sharpness = {
            key: sharpness_of(
                counts, *(DirichletFactor(values[name], problem.dtype) for name in sites)
            )
            for key, (*sites, counts) in self.assignments.items()
        }
        tilts = {key: torch.zeros_like(values[a.theta]) for key, a in self.assignments.items()}
        self.expectation.classify(self._factors(values | tilts, False), point)
        drawn = set().union(*self.expectation.needs.values())
        numbers = sum(x.numel() for name, x in (values | tilts).items() if name in drawn)
        require_memory(
            _BYTES_A_DRAWN_NUMBER * self.expectation.noise.count * numbers,
            "Averaging the terms that have no closed form (fewer VB(draws=) need less)",
        )
        found = problem.structure
        free = found.latents.keys() | (found.params.keys() - found.held)
        self.vector = UnconstrainedVector(problem, point, new, free)
        self.search = self.vector.optimiser()
        self.size, self.streak = 1.0, 0
        self.state = self._evaluate(values | tilts, point, strict=True)

    @property
    def objective(self) -> float:
        return self.state.elbo

    @property
    def moves(self) -> tuple[float, float]:
        return largest_moves(self.state.pulls.values())

    def pause_after(self, gain: float, enough: float, last_pause: int) -> int:
        return 0 if gain > 3 * enough else _PAUSE

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        state, dtype = self.state, self.problem.dtype
        latents, arrays = {}, {}
        for name, site in self.problem.structure.latents.items():
            value = state.values[name]
            if site.is_simplex:
                latents[name] = (value / value.sum(-1, True)).to(dtype)
                arrays[name] = value.to(dtype)
            else:
                latents[name] = state.point.latents[name].detach()
                arrays[f"{name}.loc"] = biject_to(site.support).inv(latents[name])
                arrays[f"{name}.log_scale"] = value.to(dtype)
        return Estimate(Point(latents, state.point.params), history, stop, arrays=arrays)

    def _factors(self, values: dict[str, Tensor], track: bool) -> Factors:
        simplices = {name: factor.afresh(False) for name, factor in self.fixed.items()}
        for name, coordinate in self.coordinates.items():
            if isinstance(coordinate, Concentration):
                simplices[name] = DirichletFactor(values[name], self.problem.dtype).afresh(track)
        factors: Factors = dict(simplices)
        for key, (theta, beta, counts) in self.assignments.items():
            ends = simplices[theta], simplices[beta]
            factors[key] = AssignmentFactor(counts, *ends, values[key], self.sharpness[key], track)
        return factors

    def _evaluate(self, values: dict[str, Tensor], point: Point, strict: bool = False) -> State:
        expectation, factors = self.expectation, self._factors(values, True)
        spreads = {name: values[name].detach().requires_grad_() for name in expectation.onto}
        draws = expectation.draws(factors, expectation.needs)
        terms = expectation.terms(factors, draws, point, spreads, expectation.needs)
        total = sum(terms.values(), torch.zeros((), dtype=torch.float64))
        if strict or total == math.inf:
            require_finite(terms)
        leaves = [x for q in factors.values() for x in q.leaves() if x.requires_grad]
        if total.requires_grad:
            total.backward(inputs=[*leaves, *spreads.values()])
        elbo, pulls = total.item(), {}
        with torch.no_grad():
            for name, coordinate in self.coordinates.items():
                if isinstance(coordinate, Spread):
                    own = coordinate.own_terms(values[name])
                    pulls[name] = coordinate.pull(values[name], spreads[name].grad)
                else:
                    own, pulls[name] = self._simplex_pull(name, values[name], factors)
                elbo += own
                if math.isfinite(elbo) and not math.isfinite(pulls[name].mean_move):
                    raise ModelError(
                        f"The gradient in {name!r} is not finite; a square root, log or division "
                        "in a factor may meet a zero."
                    )
        return State(values, point, elbo, pulls)

    def _simplex_pull(self, name: str, value: Tensor, factors: Factors) -> tuple[float, Pull]:
        factor, coordinate = factors[name], self.coordinates[name]
        if isinstance(factor, AssignmentFactor):
            assert factor.geometric.grad is not None
            assigned = factor.geometric * factor.geometric.grad
            pull = coordinate.pull(value, assigned, factor.zbar.grad)
            return -(assigned * factor.tilt).sum().item(), pull
        tilted = [factors[key] for key, a in self.assignments.items() if a.theta == name]
        means = [q.geometric for q in (factor, *tilted)]
        counts = [x * x.grad for x in means if x.grad is not None]
        counts += [] if factor.log.grad is None else [factor.log.grad]
        return coordinate.own_terms(factor), coordinate.pull(
            value, counts, factor.concentration.grad
        )

    def step(self) -> bool:
        old = self.state
        while self.size >= _SMALLEST_STEP:
            momentum = min(_MOST_MOMENTUM, self.streak / (self.streak + 3))
            moved = {
                name: coordinate.step(old.values[name], old.pulls[name], self.size, momentum)
                for name, coordinate in self.coordinates.items()
            }
            trial = self._evaluate(old.values | moved, old.point)
            if trial.elbo >= old.elbo:
                for name, coordinate in self.coordinates.items():
                    coordinate.adapt(trial.pulls[name])
                self.state, self.streak = trial, self.streak + 1
                self.size = min(1.0, self.size * _STEP_REGROWTH)
                return True
            self.size /= 1 if momentum else 2
            self.streak = 0
        self.size = 1.0
        return False

    def improve_gradient_sites(self, enough: float, thorough: bool = False) -> float:
        """Move the parameters and the other sites' centres. Returns what that gained."""
        if not len(self.vector.origin):
            return 0.0
        old, expectation, search = self.state, self.expectation, self.search
        wanted = expectation.moved_by_gradient_sites()
        factors = self._factors(old.values, False)
        draws = expectation.draws(factors, wanted)

        def objective(point: Point) -> Tensor:
            terms = expectation.terms(factors, draws, point, old.values, wanted)
            return sum(terms.values(), torch.zeros((), dtype=torch.float64))

        evaluate = self.vector.evaluator(old.point, objective)
        start = evaluate(self.vector.read(old.point).clip(search.lower, search.upper))
        steps = _THOROUGH_STEPS if thorough else _GRADIENT_STEPS
        end, _ = search.minimise(evaluate, start, steps, enough, thorough)
        require_bounded(self.vector, search, evaluate, end)
        if end is not start:
            trial = self._evaluate(old.values, self.vector.write(old.point, end.x))
            self.state = trial if trial.elbo > old.elbo else old
        return self.state.elbo - old.elbo


@dataclass(frozen=True)
class VB(SteppedMethod):
    """An approximate posterior, by mean-field variational Bayes.

    Each simplex site gets a Dirichlet, any other site a transformed normal, and each `pyro.param`
    a point. `history` holds the ELBO, which never falls.

    Parameters
    ----------
    max_iter : int
        The most steps.
    tol : float
        It has converged when five steps have gained under `tol` nats a word a step, gains are
        shrinking, and a full update would move under √tol of the counts.
    restarts : int
        How many starts to climb from; the highest ELBO wins.
    draws : int
        How many fixed draws average a term that has no closed form.
    warm_up : int
        EM steps taken first. Small concentrations would otherwise freeze the start in place.

    Examples
    --------
    >>> method = pt.inference.VB(warm_up=20)
    >>> pt.fit(pt.models.lda, net, topics=3, method=method).converged
    True
    """

    max_iter: int = 2000
    tol: float = 1e-5
    restarts: int = 1
    draws: int = 8
    warm_up: int = 40

    name: ClassVar[str] = "vb"
    copies: ClassVar[int] = 32
    is_posterior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("draws", self.draws, 2)
        require_count("warm_up", self.warm_up, 0)

    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> VBStepper:
        if new is None:
            start = warmed_up(problem, start.point, self.warm_up)
        values = _first_values(problem, start.point)
        if new is not None:
            for name, site in problem.structure.latents.items():
                fitted = start.arrays[name if site.is_simplex else f"{name}.log_scale"].double()
                if not site.per_document:
                    values[name] = fitted
                elif site.is_simplex:
                    values[name][~new] = fitted[~new]
        stepper = VBStepper(problem, values, start.point, self.draws, new)
        stepper.interrupted = start.interrupted
        return stepper

    def completed(self, problem: Problem, estimate: Estimate) -> Estimate:
        return replace(estimate, tables=mean_tables(problem, estimate.point, estimate.arrays))

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        latents, arrays = problem.structure.latents, estimate.arrays
        each: dict[str, Family] = {}
        for name, site in latents.items():
            if site.is_simplex:
                arguments = {"concentration": (arrays[name], constraints.positive)}
                each[name] = Dirichlet, arguments
            else:
                normal = {key: arrays[f"{name}.{key}"] for key in ("loc", "log_scale")}
                each[name] = guides.family(site, normal)
        return Guide(latents, each)


def _first_values(problem: Problem, point: Point) -> dict[str, Tensor]:
    lengths = torch.tensor(problem.net.counts.sum(axis=1), dtype=problem.dtype)
    values = {}
    for name, site in problem.structure.latents.items():
        first = guides.first_arguments(problem, site, point.latents, lengths)
        value = first["log_shares"].exp() if site.is_simplex else first["log_scale"]
        by_word = name == problem.structure.beta  # as the kernel stores it
        values[name] = (value.T.contiguous().T if by_word else value).double()
    return values

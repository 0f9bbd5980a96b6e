"""Expectation maximisation: the posterior mode of any model, read off its trace.

For a site on the simplex, x <- normalise(x * dlogp/dx) is the EM step, so autograd through the
traced model stands in for the E-step. L-BFGS moves the other sites and the parameters.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.checks import require_mode
from ppl_topics.inference.driver import Ascent, SteppedMethod, Stopping, largest_moves
from ppl_topics.inference.gradient_sites import GradientSites
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent
from ppl_topics.kernels.simplex import Pace, simplex_passes
from ppl_topics.models.distributions import log_normaliser, unexpanded

# A guarded step leaves at least this share of each probability.
_LEAST_RATIO = 0.1
# A row whose gradient swings back by this share has overshot: its step halves, then recovers.
_REVERSAL = 0.3
_RECOVERY = 0.9
_MOST_DAMPING = 1e4
# With a high link weight, full first steps fix each document in its first topic: a poorer mode.
_FIRST_DAMPING = 4.0

_MOST_MOMENTUM = 0.97
# Kim and Fessler's (2016) optimised gradient method adds nearly a second step to the momentum.
_RELAXATION = 0.8
_LEAST_BEND = 0.2  # so Newton's step is at most five of EM's
_SMALLEST_STEP = 1e-5
_STEP_REGROWTH = 1.2


class Update(NamedTuple):
    value: Tensor
    log_prior: float
    mass: float = 0.0  # the site's expected counts, in all
    mean_move: float = 0.0  # L1 move of a full step: averaged over rows by their counts,
    largest_move: float = 0.0  # and the largest


def adapted(damping: Tensor, dot: Tensor, square: Tensor) -> Tensor:
    """Doubled where `dot`, g_new · g_old, is below -_REVERSAL times `square`, |g_old|²."""
    change = torch.where(dot < -_REVERSAL * square, 2.0, _RECOVERY)
    return (damping * change).clamp_(1, _MOST_DAMPING)


class SimplexSite:
    """x <- x (1 + size (g - Σxg) / m). With size 1 and m = Σxg, that is exactly the EM step.

    Here m = Σ|xg|, times a damping that each row learns from its own overshoots.
    A constant Dirichlet prior enters as pseudo-counts rather than through autograd.
    """

    kept: ClassVar[tuple[str, ...]] = ("damping", "passes.anchor", "passes.heading")

    def __init__(self, problem: Problem, site: Latent, new: Tensor | None) -> None:
        self.shape, self.new = site.shape, new
        self.pooled = partial(problem.pooled, site.name)  # over the processes that share the rows
        self.like = like = self._rows(site.initial)
        self.scale, self.by_column = site.scale, site.name == problem.structure.beta
        self.passes: Any = None
        self.set_concentration(site.concentration)
        structure = problem.structure
        pulled = any(f.site in (site.name, None) for f in structure.links.values() if f.weight != 0)
        pulled = pulled and (new is None or problem.net.links.nnz > 0)
        # Words and Dirichlet priors alone never make EM overshoot.
        first = _FIRST_DAMPING if pulled and new is None else 1.0
        self.damping = like.new_full((len(like),), first) if pulled or structure.others else None

    def set_concentration(self, concentration: Tensor | None) -> None:
        """Of the prior that enters as pseudo-counts. The momentum is kept."""
        prior, self.constant = self.like.new_zeros(()), 0.0
        if concentration is not None:
            concentration = self._rows(concentration.to(self.like).expand(self.shape))
            prior = self.scale * (unexpanded(concentration) - 1)
            normalisers = log_normaliser(concentration).expand(len(self.like))
            self.constant = self.scale * normalisers.sum().item()
        old, self.passes = self.passes, simplex_passes(self.like, prior, by_column=self.by_column)
        if old is not None:
            self.passes.anchor, self.passes.heading = old.anchor, old.heading

    def _rows(self, value: Tensor) -> Tensor:
        return value if value.dim() == 2 else value.reshape(-1, self.shape[-1])

    def _shaped(self, rows: Tensor) -> Tensor:
        return rows if len(self.shape) == 2 else rows.reshape(self.shape)

    def place(self, value: Tensor) -> Update:
        rows, log_prior = self.passes.place(self._rows(value))
        return Update(self._shaped(rows), self.pooled([log_prior + self.constant]).sum().item())

    def aim(
        self, value: Tensor, gradient: Tensor, guarded: bool
    ) -> Callable[[float, float], Update]:
        """Work out each row's step from here. The result takes a size and a momentum."""
        x, gradient = self._rows(value), self.passes.laid_out(self._rows(gradient))
        net, mass = self.passes.count(x, gradient)
        # If an expected count is negative, the plain EM step would leave the simplex.
        guarded = guarded or bool(self.pooled([(net < mass).any().item()]).any())
        if self.new is not None:
            mass = mass * self.new.repeat_interleave(len(mass) // len(self.new))
        rate = mass.reciprocal().masked_fill_(mass == 0, 0)
        share = (net / mass).masked_fill_(mass == 0, 0)
        if guarded and self.damping is not None:
            self.damping = adapted(self.damping, *self.passes.turn(x, gradient, net))
            rate, share = rate / self.damping, share / self.damping
        total, least = mass.sum().item(), _LEAST_RATIO * guarded

        def step(size: float, momentum: float) -> Update:
            pace = self._pace(least, momentum)
            moved = self.passes.move(x, gradient, 1 - size * share, size * rate, pace)
            sums = moved.log_prior + self.constant, total, (mass @ moved.distance).item()
            each = self.pooled([*sums, moved.distance.max().item()])
            log_prior, counts, travel = each[:, :3].sum(0).tolist()
            mean_move = travel / (size * counts) if counts else 0.0
            largest_move = each[:, 3].max().item() / size
            return Update(self._shaped(moved.value), log_prior, counts, mean_move, largest_move)

        return step

    def _pace(self, least: float, momentum: float) -> Pace:
        """Only words and Dirichlet priors bend as Newton's step assumes; under links it jumps to
        other modes. And if both sides of theta @ beta took it, each would make up one shortfall."""
        if self.damping is not None or not momentum:
            return Pace(least, momentum)
        return Pace(least, momentum, _RELAXATION * momentum, 1.0 if self.by_column else _LEAST_BEND)


class State(NamedTuple):
    point: Point
    objective: float
    gradients: dict[str, Tensor]
    updates: dict[str, Update]  # the moves that led here


class EMStepper(Ascent):
    """A guarded run adds momentum and rejects any step that lowers the objective.

    An unguarded one takes the plain step, whatever follows. With a mask `new`, only those rows
    of the per-document sites move, and the objective leaves out the other sites' priors.
    """

    kept: tuple[str, ...] = ("sites", "size", "streak", "state")
    gradient_sites: GradientSites | None = None
    labels, stationary_move = ("EM", "objective"), 3e-3

    def __init__(
        self, problem: Problem, start: Point, *, guarded: bool = True, new: Tensor | None = None
    ) -> None:
        self.problem, self.guarded = problem, guarded
        latents = problem.structure.latents
        self.unscored = {name for name, site in latents.items() if site.concentration is not None}
        self._divide(start, new)
        self.kept += ("gradient_sites",) if self.gradient_sites else ()
        self.size, self.streak = 1.0, 0
        placed = {name: site.place(start.latents[name]) for name, site in self.sites.items()}
        self.state = self._evaluate(start, placed)
        self._require_finite(self.state)

    def _divide(self, start: Point, new: Tensor | None) -> None:
        """The simplex sites go to `step`, and the others to `improve_gradient_sites`."""
        self.sites = self._simplex_sites(self.problem, new)
        structure = self.problem.structure
        if structure.params or not all(site.is_simplex for site in structure.latents.values()):
            self.gradient_sites = GradientSites(self.problem, start, new)

    def _simplex_sites(self, problem: Problem, new: Tensor | None) -> dict[str, Any]:
        return {
            name: SimplexSite(problem, site, new)
            for name, site in problem.structure.latents.items()
            if site.is_simplex and (new is None or site.per_document)
            if name not in problem.structure.held
        }

    @property
    def objective(self) -> float:
        return self.state.objective

    @property
    def point(self) -> Point:
        return self.state.point

    @property
    def moves(self) -> tuple[float, float]:
        return largest_moves(self.state.updates.values())

    @property
    def words(self) -> float:
        structure, updates = self.problem.structure, self.state.updates
        if not structure.theta and structure.beta in updates:
            # Where theta is made from several sites, each counts only some words. Beta counts all.
            updates = {structure.beta: updates[structure.beta]}
        return min([self.problem.tokens, *(u.mass for u in updates.values() if u.mass)])

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        estimate = Estimate(self.point, history, stop)
        return self.gradient_sites.reviewed(estimate) if self.gradient_sites else estimate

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
        # If no step is accepted, `moves` reports the first one tried; the last is mostly rounding.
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


@dataclass(frozen=True)
class EM(SteppedMethod):
    """The posterior mode, by expectation maximisation.

    Parameters
    ----------
    max_iter : int
        The most steps.
    tol : float
        "exact" has converged when five steps have gained under `tol` nats a word a step, gains are
        shrinking, and a full step would move under √tol of the counts. "fixed" has converged when
        no row of any site moves by `10 * tol` in L1 distance.
    restarts : int
        How many starts to climb from; the highest objective wins.
    neighbours : {"exact", "fixed"}
        "exact" climbs the log joint and never lowers it. "fixed" is the paper's Eq 9–11, which
        holds each link's target still.

    Examples
    --------
    >>> method = pt.inference.EM(restarts=2)
    >>> pt.fit(pt.models.itopic, net, topics=3, method=method).converged
    True
    """

    max_iter: int = 2000
    tol: float = 1e-5
    restarts: int = 1
    neighbours: Literal["exact", "fixed"] = "exact"

    name: ClassVar[str] = "em"
    shardable: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_mode(problem)

    @property
    def stopping(self) -> Stopping:
        move = None if self.neighbours == "exact" else 10 * self.tol
        return Stopping(self.max_iter, self.tol, move)

    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> EMStepper:
        return EMStepper(problem, start.point, guarded=self.neighbours == "exact", new=new)


def warmed_up(problem: Problem, start: Point, steps: int) -> Estimate:
    """EM's answer with concentrations below 1 raised by 1, which uses them as pseudo-counts."""
    sparse = [site for site in problem.structure.latents.values() if site.may_lack_mode]
    if steps and all(site.concentration is not None for site in sparse):
        raised = problem.raised([site.name for site in sparse])
        with suppress(ModelError):  # there is still no mode, as where a scale is learned
            EM().check(raised)
            return EM(max_iter=steps).run(raised, lambda _: start)
    return Estimate(start)

"""EM's M-step for everything that is not a simplex: L-BFGS in unconstrained space."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import constraints

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.lbfgs import LBFGS, Evaluate, Position, UnconstrainedVector, gradient_of
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import spread_of

_LEAST_SLOPE = 0.01  # of the objective in an unconstrained value, for it to count as still rising
_SETTLED_BY = 100  # L-BFGS steps
_SUSPECT_SHRINKAGE, _MOST_SHRINKAGE = 10.0, 1000.0  # of a scale
_CURE = "so fix it, bound it or give it a prior that vanishes there"
_STEPS = 4  # of L-BFGS in an M-step
_THOROUGH_STEPS = 40
_PRECISION = 1e-4  # nats for each value


class GradientSites:
    """The other latent sites and the parameters.

    With a mask `new`, only those rows of the per-document sites move. An objective with no maximum
    is noticed in three ways, none of which depends on the data's units: a value is still climbing
    at the edge of L-BFGS's box, a scale follows its residuals towards 0, or nothing is lost by
    making real values a thousand times larger.
    """

    kept = ("vector.origin", "search", "first_scales")  # by a checkpoint

    def __init__(
        self,
        problem: Problem,
        start: Point,
        new: Tensor | None,
        terms: "MovingTerms | None" = None,
    ) -> None:
        self.terms, self.gain = terms or MovingTerms(problem), 0.0  # of the last `improve`
        found = problem.structure
        moving = (found.latents.keys() | found.params.keys()) - found.held
        self.problem, self.vector = problem, UnconstrainedVector(problem, start, new, moving)
        self.search = self.vector.optimiser()
        self.first_scales: dict[str, float] = {}  # by site, once L-BFGS has first settled

    def __bool__(self) -> bool:
        return bool(len(self.vector.origin))

    def improve(
        self, point: Point, enough: float, thorough: bool = False, steps: int = _STEPS
    ) -> Point:
        """L-BFGS with the simplex sites held still; `point` itself if that gains nothing.

        It stops once a step is predicted to gain under `enough` nats, or after `steps` steps.
        A `thorough` call takes more steps, to a finer tolerance.
        """
        objective = self.terms.afresh()
        evaluate, search = self.vector.evaluator(point, objective), self.search
        start = evaluate(self.vector.read(point).clip(search.lower, search.upper))
        if start.loss == np.inf:
            name = self._steepest(point, self.problem.log_joint)
            raise ModelError(
                f"The gradient for {name!r} is not finite; a square root, log or division may "
                "meet a zero at its value."
            )
        least = min(enough, _PRECISION * len(start.x)) if thorough else enough
        thorough = thorough or not search.next_probe  # the first call must also find the scales
        steps = _THOROUGH_STEPS if thorough else steps
        end, settled = search.minimise(evaluate, start, steps, least, thorough)
        if thorough and ((revived := self.vector.revived(end.x)) != end.x).any():
            # A share that an earlier theta drove to zero has no gradient left to come back by.
            afresh = LBFGS(search.lower, search.upper, search.blocks)
            other, done = afresh.minimise(evaluate, evaluate(revived), steps, least, thorough)
            if other.loss < end.loss - enough:
                self.search, search, end, settled = afresh, afresh, other, done
        require_bounded(self.vector, search, evaluate, end)
        self.gain = start.loss - end.loss
        point = point if end is start else self.vector.write(point, end.x)
        if self.vector.new is None:
            is_settled = settled or search.steps > _SETTLED_BY
            if why := self._collapsed_scale(point, _MOST_SHRINKAGE, is_settled):
                raise ModelError(f"The objective has no maximum: {why}, {_CURE}.")
        return point

    def reviewed(self, estimate: Estimate) -> Estimate:
        """The estimate that a run ends with, marked if it seems to be on the way to no maximum."""
        if estimate.interrupted or self.vector.new is not None:
            return estimate
        why = (
            "" if estimate.converged else self._collapsed_scale(estimate.point, _SUSPECT_SHRINKAGE)
        )
        if why:
            detail = f"the objective seems to have no maximum, as {why}, {_CURE}"
        elif name := self._separating(estimate.point):
            detail = (
                f"the objective has no maximum, as it never falls while {name!r} runs to "
                f"infinity, so give {name!r} a prior"
            )
        else:
            return estimate
        return replace(estimate, stop=Stop.NO_MAXIMUM, detail=detail)

    def _collapsed_scale(self, point: Point, shrinkage: float, is_settled: bool = False) -> str:
        """Which site's learned spread has shrunk so far, or to rounding error, in words; or ""."""
        for name, site in self.terms.sites.items():
            kind, spread = spread_of(site["fn"])
            if name in self.terms.integrated or not spread.requires_grad:
                continue
            least, eps = spread.min().item(), torch.finfo(spread.dtype).eps
            if kind == "concentration":
                collapsed = least * eps > 0.01  # its log density is then mostly rounding error
            else:
                if is_settled:
                    self.first_scales.setdefault(name, least)
                value, residuals = _residuals(site)
                # A scale that a floor or a prior holds up has residuals much smaller than itself.
                is_free = (residuals / spread).square().mean().item() > 0.8
                has_shrunk = least < self.first_scales.get(name, 0) / shrinkage
                collapsed = (is_free and has_shrunk) or least < eps * value.abs().median().item()
            if collapsed:
                cause = self._steepest(point, partial(_least_spread, self.problem, name))
                return f"{cause!r} is taking the spread of {name!r} to 0 by fitting it exactly"
        return ""

    def _separating(self, point: Point) -> str:
        """A real site whose best value is infinite, as in a separable regression; or "".

        The objective is then no lower at a thousand times its value, and clearly lower at 0.
        """
        vector = self.vector
        x, shortest = vector.read(point), min(self.problem.net.counts.shape)
        blocks = [block for name, block in vector.blocks.items() if vector.is_real(name)]
        groups = [np.arange(len(x))[block] for block in blocks if x[block].any()]
        if not groups:
            return ""
        # One logit of a table may well run off: that is a probability of 0, which is a maximum.
        largest = [g[[np.abs(x[g]).argmax()]] for g in groups if 1 < len(g) < shortest]
        together = [np.concatenate(groups)] if len(groups) > 1 else []
        evaluate = vector.evaluator(point, self.terms.afresh())
        loss = evaluate(x).loss
        for group in groups + largest + together:
            stretch = np.zeros_like(x)
            stretch[group] = x[group]
            is_level = evaluate(x + 1000 * stretch).loss <= loss + 1e-6
            if is_level and evaluate(x - stretch).loss > loss + 0.5:
                return vector.name_at(np.abs(stretch).argmax())
        return ""

    def _steepest(self, point: Point, function: Callable[[Point], Tensor]) -> str:
        """The site or parameter with the largest gradient. One that is not a number comes first."""
        tracked, leaves = self.vector.tracked(point, self.vector.read(point))
        return self.vector.name_at(np.abs(gradient_of(function(tracked), leaves)).argmax())


def _least_spread(problem: Problem, site: str, point: Point) -> Tensor:
    return spread_of(problem.replay(point).sites[site]["fn"])[1].min()


@torch.no_grad()
def _residuals(site: tracing.Site) -> tuple[Tensor, Tensor]:
    """A site's value before any transform, as of a log-normal, and that less its location."""
    fn, value = site["fn"], site["value"]
    while hasattr(fn, "base_dist"):
        for transform in reversed(getattr(fn, "transforms", [])):
            value = transform.inv(value)
        fn = fn.base_dist
    return value, value - getattr(fn, "loc", 0.0)


def require_bounded(
    vector: UnconstrainedVector, search: LBFGS, evaluate: Evaluate, here: Position
) -> None:
    """Refuse a value that has reached the edge of the box with its slope undiminished.

    A maximum at the edge of a support is no fault: in unconstrained space its slope dies away.
    """
    travel = here.x - vector.origin
    stuck = search.blocked(here) & (-here.gradient * np.sign(travel) > _LEAST_SLOPE)
    for entry in np.flatnonzero(stuck & (travel > 0)).tolist():
        # A simplex's logits are free up to a shift, so one at the top still gains as others fall.
        stuck[entry] = vector.supports[vector.name_at(entry)] is not constraints.simplex
    if not stuck.any():
        return
    before = evaluate(here.x - 0.2 * travel * stuck)
    stuck &= np.abs(here.gradient) > 0.5 * np.abs(before.gradient)
    if stuck.any() and here.loss < before.loss:
        name, rising = vector.name_at(stuck.argmax()), travel[stuck.argmax()] > 0
        edge = getattr(vector.supports[name], "upper_bound" if rising else "lower_bound", None)
        goal = "infinity" if edge is None else f"{edge:g}" if np.ndim(edge) == 0 else "its bound"
        raise ModelError(
            f"The objective has no maximum: it keeps rising as {name!r} runs to {goal}, {_CURE}."
        )


class _AllScoredError(Exception):
    """Ends a run of the model after the last term that moves."""


class MovingTerms(Messenger):
    """The part of the log joint that the gradient sites move. The rest is worked out only once."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        latents = problem.structure.latents
        self.problem, self.count = problem, 0
        self.constant = {name for name, site in latents.items() if site.concentration is not None}
        self.results: dict[int, Tensor] = {}  # of the costly effects, in the order that they run
        self.sites: dict[str, tracing.Site] = {}  # from the latest run
        self.last: str | None = None  # of the terms that move
        self.integrated: set[str] = set()  # by `vem`; their spread cannot collapse

    def afresh(self) -> "MovingTerms":
        """For an M-step at other values of the simplex sites."""
        self.results.clear()
        return self

    def __call__(self, point: Point) -> Tensor:  # type: ignore[override]
        self.count = 0
        with suppress(_AllScoredError), self:
            self.problem.replay(point)
        total = torch.zeros((), dtype=torch.float64)
        for name, site in self.sites.items():
            if name not in self.constant:
                if (term := self.score(site)).requires_grad:
                    total = total + term
                else:
                    self.constant.add(name)
        self.last = next((n for n in reversed(self.sites) if n not in self.constant), None)
        self.sites = {n: site for n, site in self.sites.items() if n not in self.constant}
        return total

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] not in self.constant and not site_is_subsample(msg):
            self.sites[msg["name"]] = msg
        if msg["name"] == self.last:
            raise _AllScoredError

    def score(self, site: tracing.Site) -> Tensor:
        return tracing.log_density(site)

    def _pyro_links(self, msg: Any) -> None:
        self.count += 1
        if self.count in self.results:
            msg["value"], msg["done"] = self.results[self.count], True

    def _pyro_post_links(self, msg: Any) -> None:
        if isinstance(msg["value"], Tensor) and not msg["value"].requires_grad:
            self.results[self.count] = msg["value"]

    _pyro_zbar = _pyro_inferred_zbar = _pyro_links
    _pyro_post_zbar = _pyro_post_inferred_zbar = _pyro_post_links

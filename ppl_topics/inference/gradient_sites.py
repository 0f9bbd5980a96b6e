"""EM's M-step for everything that is not a simplex: L-BFGS in unconstrained space."""

from collections.abc import Collection, Mapping
from contextlib import suppress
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
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import (
    base_support,
    dirichlet_concentration,
    find_tables,
    unwrapped,
)

# Noticing that the objective has no maximum, and naming the site that runs away.
#
# No test here looks at a value's size, since that depends on the units of the data.

_LEAST_SLOPE = 0.01  # nats for each factor of e
_FAR = 5.0  # factors of e
_MOST_DRIFT = 1000.0
_SETTLED_BY = 100  # steps
_LEAST_CREEP = 50  # M-steps
_CURE = "so fix it, bound it or give it a prior that vanishes there"


class RunawayMonitor:
    def __init__(self, problem: Problem, vector: UnconstrainedVector, search: LBFGS) -> None:
        self.problem, self.vector, self.search = problem, vector, search
        self.real, self.scales, self.slack = np.zeros((3, len(vector.origin)), bool)
        for name, block in vector.blocks.items():
            self.real[block] = vector.is_real(name)
            few = block.stop - block.start <= problem.structure.topics**2
            self.scales[block] = few and hasattr(vector.supports[name], "lower_bound")
        # The log scales after each M-step, from the first that has found the data's units.
        self.path: list[np.ndarray] = []
        centre = {name: site.initial for name, site in problem.structure.latents.items()}
        self.centre = vector.read(Point(centre, dict(vector.like)))  # of the priors

    def require_finite(self, base: Point, here: Position) -> None:
        if here.loss == np.inf:
            point, leaves = self.vector.tracked(base, here.x)
            gradient = gradient_of(self.problem.log_joint(point), leaves)
            name = self.vector.name_at(int(np.isfinite(gradient).argmin()))
            raise ModelError(
                f"The gradient for {name!r} is not finite; a square root, log or division may "
                "meet a zero at its value."
            )

    def after_step(
        self,
        base: Point,
        evaluate: Evaluate,
        here: Position,
        settled: bool,
        sites: Mapping[str, tracing.Site],
    ) -> None:
        """Raise if the objective is unbounded along the way that the M-steps are going."""
        self._check_slope(evaluate, here, settled)
        if self.vector.new is not None:
            return
        if self.path or settled or self.search.steps > _SETTLED_BY:
            self.path.append(here.x[self.scales])
            self._check_drift(evaluate, here)
            if any(_peaks_at_edge(name, site) for name, site in sites.items()):
                self._check_sites(base, here)

    def _check_slope(self, evaluate: Evaluate, here: Position, settled: bool) -> None:
        """A value that can go no further, and whose pull has not faded on the way."""
        travel = here.x - self.vector.origin
        pull = -here.gradient * np.where(self.real, travel, np.sign(travel))
        overflowed = settled & (np.abs(here.gradient) * self.search.scale > 100)
        blocked = self.search.blocked(here)
        stuck = (blocked | overflowed) & (pull > _LEAST_SLOPE)
        # A stale `scale` can make an ordinary slope look overflowed; but that one has a far side.
        if (doubted := stuck & (self.real | ~blocked)).any():
            onward = np.where(self.real, 100 * travel, _FAR * np.sign(travel))
            if here.loss + 1 < evaluate(here.x + onward * doubted).loss < np.inf:
                stuck &= ~doubted
        if stuck.any():
            before = evaluate(here.x - 0.2 * travel * stuck)
            unfaded = stuck & (np.abs(here.gradient) > 0.5 * np.abs(before.gradient))
            if unfaded.any() and here.loss < before.loss < np.inf:
                index = np.where(unfaded, np.abs(travel), 0).argmax()
                raise self._error(index, travel[index])

    def _drift(self, since: int) -> np.ndarray:
        """How far the other sites have led each scale, though every M-step finds its optimum."""
        drift = np.zeros(len(self.scales))
        drift[self.scales] = self.path[-1] - self.path[since]
        return drift * ~self.slack

    def _escape(self) -> np.ndarray:
        """The whole drift, less any part that led towards the centre of the value's own prior."""
        drift, outward = self._drift(0), np.zeros(len(self.scales))
        outward[self.scales] = self.path[-1] - self.centre[self.scales]
        return (outward * np.sign(drift)).clip(0, np.abs(drift))

    def _first_firm(self, evaluate: Evaluate, here: Position, suspects: np.ndarray) -> int | None:
        """The objective is flat around a value that is sliding onto its bound, or off it."""
        drift = self._drift(0)
        for index in np.flatnonzero(suspects):
            further, back = here.x.copy(), here.x.copy()
            back[index] -= drift[index]
            further[index] += np.sign(drift[index])
            beyond = evaluate(further)
            # Far out, rounding can swamp the objective, but it leaves no level gradient.
            steep = here.loss + 2 < beyond.loss or abs(beyond.gradient[index]) > 2
            if steep and abs(evaluate(back).gradient[index]) > 2:
                return int(index)
            self.slack[index] = True
        return None

    def _check_drift(self, evaluate: Evaluate, here: Position) -> None:
        drift = self._drift(0)
        index = self._first_firm(evaluate, here, self._escape() > np.log(_MOST_DRIFT))
        if index is not None:
            raise self._error(index, drift[index])

    def _check_sites(self, base: Point, here: Position) -> None:
        """A density that fitted values have turned into a spike. Traced afresh, to name them."""
        point, leaves = self.vector.tracked(base, here.x)
        for name, site in self.problem.replay(point).sites.items():
            if (found := _peaks_at_edge(name, site)) is not None:
                setting, effect = found
                cause = self.vector.name_at(np.abs(gradient_of(setting.min(), leaves)).argmax())
                raise ModelError(f"The objective has no maximum: {cause!r} has taken {effect}.")

    def _error(self, index: Any, travel: float) -> ModelError:
        name = self.vector.name_at(index)
        support = self.vector.supports[name]
        edge = getattr(support, "upper_bound" if travel > 0 else "lower_bound", None)
        if edge is None or torch.as_tensor(edge).numel() > 1:
            goal = "to infinity" if self.real[index] or travel > 0 else "to its support's edge"
        else:
            goal = f"to {float(edge):g}"
        return ModelError(
            f"The objective has no maximum: it keeps rising as {name!r} runs {goal}, {_CURE}."
        )

    def creep(self, evaluate: Evaluate, here: Position) -> str:
        """Whether a scale has moved tenfold, and was still on its way in the run's last half."""
        whole, lately = self._drift(0), self._drift(len(self.path) // 2)
        creeping = (self._escape() > np.log(10)) & (lately * np.sign(whole) > 0.1)
        index = self._first_firm(evaluate, here, creeping & (len(self.path) > _LEAST_CREEP))
        if index is None:
            return ""
        change = whole[index]
        return (
            f"the objective seems to have no maximum, as {self.vector.name_at(index)!r}"
            f" has {'grown' if change > 0 else 'shrunk'} {np.exp(abs(change)):.0f}-fold and has "
            f"not stopped, {_CURE}"
        )

    def plateau(self, evaluate: Evaluate, here: Position) -> str:
        """Whether real values do as well a thousand times larger, as separating weights do."""
        shortest = min(self.problem.net.counts.shape)
        blocks = [b for name, b in self.vector.blocks.items() if self.vector.is_real(name)]
        indices = np.arange(len(here.x))
        groups = [indices[block] for block in blocks if here.x[block].any()]
        # One logit of a table may well run off: that is a probability of 0, which is a maximum.
        largest = [g[[np.abs(here.x[g]).argmax()]] for g in groups if 1 < len(g) < shortest]
        together = [indices[self.real]] if len(groups) > 1 else []
        for group in groups + largest + together:
            stretch = np.isin(indices, group) * here.x
            if (
                evaluate(here.x + 1000 * stretch).loss <= here.loss + 1e-6
                and evaluate(here.x - stretch).loss > here.loss + 0.5
            ):
                name = self.vector.name_at(np.abs(stretch).argmax())
                return (
                    f"the objective has no maximum, as it never falls while {name!r} runs to "
                    f"infinity, so give {name!r} a prior"
                )
        return ""


def _peaks_at_edge(name: str, site: tracing.Site) -> tuple[torch.Tensor, str] | None:
    """A learned setting at which a site's density is unbounded, and what has become of it."""
    concentration = None if site["is_observed"] else dirichlet_concentration(site)
    if concentration is not None and concentration.requires_grad and concentration.min() < 1:
        return concentration, (
            f"the concentration of {name!r} below 1, where its density is infinite at the edge "
            'of the simplex, so keep it above 1 or use method="vb"'
        )
    fn, value = unwrapped(site["fn"]), site["value"]
    scale = vars(fn).get("scale") if "loc" in vars(fn) else None
    if scale is not None and scale.requires_grad:
        rounding = torch.finfo(scale.dtype).eps * value.detach().abs().median()
        if scale.min() < rounding:
            return scale, f"the scale of {name!r} to 0 by fitting it exactly, {_CURE}"
    return None


_STEPS = 4
_THOROUGH_STEPS = 40
_PRECISION = 1e-4  # nats for each value
_TABLE_STEPS = 25
_LEAST_COUNT = 0.02  # a logit that starts far out has no gradient to bring it back


class GradientSites:
    """The other latent sites and the parameters.

    With a mask `new`, only those rows of the per-document sites move.
    """

    kept = ("vector.origin", "search", "monitor.path", "monitor.slack")  # by a checkpoint

    def __init__(
        self,
        problem: Problem,
        start: Point,
        new: Tensor | None,
        terms: "MovingTerms | None" = None,
    ) -> None:
        self.terms, self.gain = terms or MovingTerms(problem), 0.0  # of the last `improve`
        self.problem, self.vector = problem, UnconstrainedVector(problem, start, new)
        self.search = self.vector.optimiser()
        self.monitor = RunawayMonitor(problem, self.vector, self.search)

    def __bool__(self) -> bool:
        return bool(len(self.vector.origin))

    def improve(
        self, point: Point, enough: float, thorough: bool = False, steps: int = _STEPS
    ) -> Point:
        """L-BFGS with the simplex sites held still; `point` itself if that gains nothing.

        It steps while a step promises `enough` nats: `steps` times, unless it is `thorough`.
        """
        objective = self.terms.afresh()
        evaluate, search = self.vector.evaluator(point, objective), self.search
        start = evaluate(self.vector.read(point).clip(search.lower, search.upper))
        self.monitor.require_finite(point, start)
        least = min(enough, _PRECISION * len(start.x)) if thorough else enough
        thorough = thorough or not search.next_probe  # the first step finds the units
        steps = _THOROUGH_STEPS if thorough else steps
        end, settled = search.minimise(evaluate, start, steps, least, thorough)
        watched = {n: site for n, site in objective.sites.items() if n not in objective.unwatched}
        self.monitor.after_step(point, evaluate, end, settled, watched)
        self.gain = start.loss - end.loss
        return point if end is start else self.vector.write(point, end.x)

    def runaway(self, point: Point) -> str:
        """Why the point where the run ends seems to be on the way to no maximum, or ""."""
        if not self.monitor.path:
            return ""
        evaluate = self.vector.evaluator(point, self.terms.afresh())
        here = evaluate(self.vector.read(point))
        return self.monitor.creep(evaluate, here) or self.monitor.plateau(evaluate, here)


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
        self.unwatched: set[str] = set()  # sites whose density may be unbounded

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


def match_tables(problem: Problem, point: Point, theta: Tensor, beta: Tensor) -> Point:
    """Where theta or beta is derived from gradient sites, set those sites to give these tables.

    Least squares on the logarithms, weighted by the expected counts, stands in for the words: it
    has their curvature, and is nearly quadratic in logits. The sites keep their own priors.
    """
    structure = problem.structure
    if structure.theta and structure.beta:
        return point
    lengths = torch.tensor(problem.net.counts.sum(axis=1)).to(theta)
    totals = lengths + 1, lengths @ theta + 1
    counts = [x * n[:, None] + _LEAST_COUNT for x, n in zip((theta, beta), totals, strict=True)]
    goals = [(n / n.sum(-1, keepdim=True)).log() for n in counts]
    point, settled = _with_logits(problem, point, goals[0])
    if settled and structure.beta:
        return point
    barred = [table == 0 for table in problem.tables(point)]  # by the model itself

    def match(at: Point, priors: Collection[str] = ()) -> Tensor:
        run = problem.replay(at)
        tables = find_tables(run, *problem.net.counts.shape)
        terms = [
            -0.5 * n * (x.masked_fill(zeros, 1).log() - goal).square()
            for x, goal, n, zeros in zip(tables, goals, counts, barred, strict=True)
        ]
        terms += [tracing.log_density(run.sites[name]) for name in priors]
        return torch.stack([term.sum(dtype=torch.float64) for term in terms]).sum()

    whole = UnconstrainedVector(problem, point)
    jostled, leaves = whole.tracked(point, whole.origin + 0.01 * np.sin(range(len(whole.origin))))
    gradient = gradient_of(match(jostled), leaves)
    behind = [name for name, block in whole.blocks.items() if gradient[block].any()]
    behind = [name for name in behind if name not in settled]
    if not behind:
        return point
    vector = UnconstrainedVector(problem, point, only=behind)

    def objective(at: Point) -> Tensor:
        try:
            return match(at, vector.onto)
        except ModelError:  # a trial step so long that the tables are not finite
            return torch.tensor(-np.inf)

    evaluate, enough = vector.evaluator(point, objective), 1e-4 * problem.tokens
    end, _ = vector.optimiser().minimise(
        evaluate, evaluate(vector.origin), _TABLE_STEPS, enough, True
    )
    return vector.write(point, end.x)


def _with_logits(problem: Problem, point: Point, logs: Tensor) -> tuple[Point, list[str]]:
    """If theta is simply the softmax of a site, that site set from theta's `logs`, and its name."""
    centred = logs - logs.mean(-1, keepdim=True)
    for name, site in problem.structure.latents.items():
        if site.shape == logs.shape and base_support(site.support) is constraints.real:
            trial = Point(point.latents | {name: centred}, point.params)
            if problem.tables(trial)[0].allclose(logs.exp(), 1e-3):
                return trial, [name]
    return point, []

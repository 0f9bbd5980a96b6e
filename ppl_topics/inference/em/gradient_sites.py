"""EM's M-step for everything that is not a simplex: L-BFGS in unconstrained space."""

from collections.abc import Collection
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
from ppl_topics.inference.checks.runaway import RunawayMonitor
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import base_support, find_tables
from ppl_topics.inference.unconstrained import UnconstrainedVector, gradient_of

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

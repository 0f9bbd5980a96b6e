"""Variational EM: rows whose prior has no joint mode with them are integrated out."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import checks, driver, tracing
from ppl_topics.inference.driver import Journal, SteppedMethod
from ppl_topics.inference.em import EMStepper
from ppl_topics.inference.gradient_sites import GradientSites, MovingTerms
from ppl_topics.inference.integrated_rows import (
    DirichletRows,
    NormalRows,
    PoissonCounts,
    expected_counts,
    scale_slopes,
)
from ppl_topics.inference.method import NOWHERE, Checkpoint, Estimate, Starts, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import dirichlet_concentration, mixtures_of
from ppl_topics.inference.tracing import SkipLinks
from ppl_topics.models.distributions import log_normaliser

_PAUSE = 2  # EM steps between M-steps
# L-BFGS steps in an M-step. The rows go on moving, so more pay only near the end.
_STEPS, _LAST_STEPS = 1, 3
# A scale above the documents is worth few nats, so its end is judged by its moves and not by gains.
_SCALE_STEPS, _LEAST_SCALE_GAIN, _SCALE_MOVE_WEIGHT = 8, 1e-3, 30

Rows = NormalRows | DirichletRows


class _ExpectedTerms(MovingTerms):
    def __init__(self, rows: dict[str, Rows], tables: list[str], problem: Problem) -> None:
        super().__init__(problem)
        self.rows, self.constant = rows, self.constant - rows.keys()
        self.integrated = {*rows, *tables}
        self.slopes: dict[str, tuple[Tensor, Tensor]] = {}  # by scale: its slope, and where
        self.entries = sum(problem.structure.latents[name].shape.numel() for name in tables)

    def score(self, site: tracing.Site) -> Tensor:
        if site["name"] in self.slopes:
            return super().score(site) + self._volume(site["value"], *self.slopes[site["name"]])
        rows = self.rows.get(site["name"])
        return rows.expected_log_prior(site) if rows else super().score(site)

    def _volume(self, scale: Tensor, slope: Tensor, there: Tensor) -> Tensor:
        """-log det H / 2 near `there`, as if all of the tables' entries were known equally well.

        H is linear in scale² if the scale multiplies a table, and in 1 / scale² if it is a prior's.
        """
        entries = slope.abs().clamp(min=self.entries / scale.numel())
        change = (scale / there).double() ** (-2 * slope.sign()) - 1
        return -(entries * (slope.abs() / entries * change).log1p()).sum() / 2


class VEMStepper(EMStepper):
    """The objective approximates the log joint with `rows` integrated out.

    It rises between M-steps. Each of those measures the rows' spread anew, which may lower it.
    """

    kept = (*EMStepper.kept, "volume", "gains")
    labels = ("VEM", "objective")

    def __init__(
        self, problem: Problem, start: Point, rows: dict[str, Rows], new: Tensor | None = None
    ) -> None:
        self.rows, self.volume, self.gains = rows, 0.0, [0.0]
        self.scale_move = 0.0  # the largest in the last M-step
        self._follow(problem, start)
        super().__init__(problem, start, new=new)
        self.kept += ("scale_move",) if self.scales else ()

    def _divide(self, start: Point, new: Tensor | None) -> None:
        latents = self.problem.structure.latents
        rest = self.problem.with_latents({n: s for n, s in latents.items() if n not in self.rows})
        self.sites = self._simplex_sites(rest, new) | self.rows
        self.tables, self.scales = checks.hierarchy(self.problem) if new is None else ([], [])
        self.terms = _ExpectedTerms(self.rows, self.tables, rest)
        self.gradient_sites = GradientSites(rest, start, new, self.terms)
        self.unscored |= {n for n, rows in self.rows.items() if isinstance(rows, DirichletRows)}

    @property
    def objective(self) -> float:
        return self.state.objective + self.volume

    @property
    def moves(self) -> tuple[float, float]:
        mean, largest = super().moves
        return max(mean, _SCALE_MOVE_WEIGHT * self.scale_move), largest

    def ascent(self, history: list[float]) -> list[float]:
        """The steps' own gains, added up. The falls between them could hide a climb."""
        return self.gains if self.rows else history

    def step(self) -> bool:
        before, moved = self.state.objective, super().step()
        self.gains.append(self.gains[-1] + self.state.objective - before)
        return moved or _SCALE_MOVE_WEIGHT * self.scale_move > self.stationary_move

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        latents, arrays = dict(self.state.point.latents), dict[str, Tensor]()
        for name, rows in self.rows.items():
            if isinstance(rows, DirichletRows):
                latents[name] = rows.mean(latents[name])
                arrays |= {} if rows.emptied is None else {f"{name}.emptied": rows.emptied}
        point = Point(latents, self.state.point.params)
        return replace(super().estimate(history, stop), point=point, arrays=arrays)

    def pause_after(self, gain: float, enough: float, last_pause: int) -> int:
        return _PAUSE if self.rows else super().pause_after(gain, enough, last_pause)

    def improve_gradient_sites(self, enough: float, thorough: bool = False) -> float:
        if not self.rows:
            return super().improve_gradient_sites(enough, thorough)
        self._refresh()
        old, gain = self.state, 0.0
        point, updates = old.point, dict(old.updates)
        least, steps = enough / 10, _LAST_STEPS if thorough else _STEPS
        if self.tables:
            least, steps = _LEAST_SCALE_GAIN, _SCALE_STEPS
            slopes = scale_slopes(self.problem, point, self.rows, self.tables, self.scales)
            self.terms.slopes = {name: (x, point.latents[name]) for name, x in slopes.items()}
        if self.gradient_sites:
            point = self.gradient_sites.improve(point, least, steps=steps)
            gain = self.gradient_sites.gain
        changes = ((point.latents[n] - old.point.latents[n]).abs() for n in self.scales)
        self.scale_move = max((change.max().item() for change in changes), default=0.0)
        for name in self._follow(self.problem, point):
            placed = self.rows[name].place(point.latents[name])
            updates[name] = updates[name]._replace(value=placed.value, log_prior=placed.log_prior)
        self.state = self._evaluate(point, updates)
        self._require_finite(self.state)
        self.gains[-1] += gain
        return gain

    def _score(self, site: tracing.Site) -> Tensor:
        rows = self.rows.get(site["name"])
        return rows.log_prior(site) if isinstance(rows, NormalRows) else super()._score(site)

    @torch.no_grad()
    def _follow(self, problem: Problem, point: Point) -> list[str]:
        """Give the Dirichlet rows the concentrations that hold at `point`."""
        following = {n: rows for n, rows in self.rows.items() if isinstance(rows, DirichletRows)}
        with SkipLinks():
            sites = problem.replay(point).sites if following else {}
        for name, rows in following.items():
            rows.follow(sites[name])
        return list(following)

    def _refresh(self) -> None:
        if self.rows:
            with torch.no_grad(), SkipLinks():
                run = self.problem.replay(self.state.point)
            self.volume = sum(rows.refresh(self.state, run) for rows in self.rows.values())


@dataclass(frozen=True)
class VEM(SteppedMethod):
    """Variational EM: find the mode with the documents' rows integrated out.

    It is the default where a prior is learned or is below 1, so that there is no joint mode. A
    per-document site with a normal prior gets Laplace's approximation, with a full covariance for
    each document, and so do normal tables above it that have a learned scale. A Dirichlet site is
    integrated out given its expected counts. Everything else is a point, as under `em`.

    Where the Dirichlet prior of theta learns a weight for each topic, as in stick-breaking, the
    most alike topics are then merged for as long as that raises the evidence. A topic that was
    merged into another keeps its number, with a share of about 0.

    Parameters
    ----------
    max_iter, tol, restarts
        As in `EM`.

    Examples
    --------
    >>> pt.fit(pt.models.lda, net, topics=3, alpha=0.1, method=pt.inference.VEM()).converged
    True
    """

    max_iter: int = 2000
    tol: float = 1e-4
    restarts: int = 1

    name: ClassVar[str] = "vem"
    integrates_rows: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if left := checks.out_of_reach(problem):
            raise ModelError(
                f"{left[0]!r} has no joint mode with what its prior learns, and is not a site that "
                'vem can integrate out: use method="vb".'
            )

    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> VEMStepper:
        raised = [name for name in problem.structure.latents if f"{name}.raised" in start.arrays]
        problem = problem.raised({*raised, *checks.below_one(problem)})
        rows: dict[str, Rows] = {
            name: NormalRows(problem, site, new)
            if site.family == "normal"
            else DirichletRows(problem, site, new, start.arrays.get(f"{name}.emptied"))
            for name, site in problem.structure.latents.items()
            if (new is None or site.per_document) and checks.is_integrable(problem, site)
        }
        return VEMStepper(problem, start.point, rows, new)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        """Where the prior learns each topic's weight, topics are merged while the evidence rises.

        The climb alone never empties a topic, since one more always fits some of the noise.
        """
        best = super().run(problem, starts, checkpoint)
        can_prune = best.converged and _learns_topic_weights(problem, best.point)
        while can_prune and (start := _with_two_merged(problem, best)):
            try:
                trial = driver.run(self.stepper(problem, start, None), self.stopping, Journal())
            except ModelError:  # the prior's density has no maximum at an empty topic
                break
            if trial.interrupted:
                return replace(best, stop=Stop.INTERRUPTED)
            if not trial.converged or _log_evidence(problem, trial) <= _log_evidence(problem, best):
                break
            best = self.completed(problem, replace(trial, history=best.history + trial.history))
        return best

    def completed(self, problem: Problem, estimate: Estimate) -> Estimate:
        """Records the sites whose concentrations were raised, as new documents' must be too."""
        raised = {f"{name}.raised": torch.ones(()) for name in checks.below_one(problem)}
        return replace(estimate, arrays=estimate.arrays | raised)


@torch.no_grad()
def _learns_topic_weights(problem: Problem, point: Point) -> bool:
    """Whether theta's prior is a Dirichlet with a learned concentration for each topic."""
    found = problem.structure
    theta, beta = found.latents.get(str(found.theta)), found.latents.get(str(found.beta))
    if not theta or theta.family != "dirichlet" or not checks.is_integrable(problem, theta):
        return False
    with SkipLinks():
        run = problem.replay(point)
    if not beta or beta.concentration is None or not mixtures_of(run, beta.name):
        return False
    weights = dirichlet_concentration(run.sites[theta.name])
    return weights is not None and bool(
        (weights == weights[0]).all() and (weights != weights[0, 0]).any()
    )


def _with_two_merged(problem: Problem, estimate: Estimate) -> Estimate | None:
    """A start in which the two most alike topics are one. None if only one is in use."""
    theta, beta = (x.clone() for x in problem.tables(estimate.point))
    key = f"{problem.structure.theta}.emptied"
    emptied = estimate.arrays.get(key, theta.new_zeros(len(beta))).clone()
    if not (pairs := list(combinations((emptied == 0).nonzero()[:, 0].tolist(), 2))):
        return None
    # Two halves of one topic may share few words, but their documents use the same ones.
    profiles = (problem.net.counts.T @ theta.cpu().double().numpy()).T + 1e-12
    overall = profiles.sum(axis=0) / profiles.sum()
    likeness = np.corrcoef((profiles / profiles.sum(axis=1)[:, None] - overall) / np.sqrt(overall))
    one, other = max(pairs, key=lambda pair: likeness[pair])
    sizes = theta[:, [one, other]].sum(0)
    beta[one], beta[other] = sizes @ beta[[one, other]] / sizes.sum(), 1 / beta.shape[1]
    theta[:, one] += theta[:, other]
    emptied[other] = 1
    tables = {str(problem.structure.theta): theta, str(problem.structure.beta): beta}
    point = estimate.point._replace(latents=estimate.point.latents | tables)
    return Estimate(point, arrays={key: emptied})


@torch.no_grad()
def _log_evidence(problem: Problem, estimate: Estimate) -> float:
    """The objective with beta integrated out too, given its expected counts (Cheeseman and Stutz).

    A mode's pseudo-counts are the concentration of the prior that has the same mean.
    """
    name = str(problem.structure.beta)
    eta = problem.raised(checks.below_one(problem)).structure.latents[name].concentration
    with SkipLinks():
        counts = expected_counts(problem.replay(estimate.point), name).double()
    assert eta is not None
    eta, beta = eta.double().expand_as(counts), estimate.point.latents[name].double()
    prior = torch.where(eta > 1, eta - 1, eta)
    at_mode = log_normaliser(eta).sum() + ((counts + eta - 1) * beta.log()).sum()
    integrated = PoissonCounts(counts).log_marginal(prior)
    return estimate.history[-1] + (integrated - at_mode).item()

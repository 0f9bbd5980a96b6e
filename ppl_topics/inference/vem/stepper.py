"""EM's steps on the rows and topics, between M-steps that see the rows' whole posteriors."""

import torch
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.em.gradient_sites import GradientSites, MovingTerms
from ppl_topics.inference.em.stepper import EMStepper
from ppl_topics.inference.handlers import SkipLinks
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.vem.dirichlet_rows import DirichletRows
from ppl_topics.inference.vem.normal_rows import NormalRows

_PAUSE = 2
# Of L-BFGS. The rows move on anyway, so an M-step is worth finishing only near the end.
_STEPS, _LAST_STEPS = 1, 3

Rows = NormalRows | DirichletRows


class _ExpectedTerms(MovingTerms):
    def __init__(self, rows: dict[str, Rows], problem: Problem) -> None:
        super().__init__(problem)
        self.rows, self.constant = rows, self.constant - rows.keys()
        self.unwatched = set(rows)

    def score(self, site: tracing.Site) -> Tensor:
        rows = self.rows.get(site["name"])
        return rows.expected_log_prior(site) if rows else super().score(site)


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
        self._follow(problem, start)
        super().__init__(problem, start, new=new)

    def _divide(self, start: Point, new: Tensor | None) -> None:
        latents = self.problem.structure.latents
        rest = self.problem.with_latents({n: s for n, s in latents.items() if n not in self.rows})
        self.sites = self._simplex_sites(rest, new) | self.rows
        self.gradient_sites = GradientSites(rest, start, new, _ExpectedTerms(self.rows, rest))
        self.unscored |= {n for n, rows in self.rows.items() if isinstance(rows, DirichletRows)}

    @property
    def objective(self) -> float:
        return self.state.objective + self.volume

    def ascent(self, history: list[float]) -> list[float]:
        """The steps' own gains, added up. The falls between them could hide a climb."""
        return self.gains if self.rows else history

    def step(self) -> bool:
        before, moved = self.state.objective, super().step()
        self.gains.append(self.gains[-1] + self.state.objective - before)
        return moved

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        latents = dict(self.state.point.latents)
        for name, rows in self.rows.items():
            if isinstance(rows, DirichletRows):
                latents[name] = rows.mean(latents[name])
        return Estimate(Point(latents, self.state.point.params), history, stop)

    def pause_after(self, gain: float, enough: float, last_pause: int) -> int:
        return _PAUSE if self.rows else super().pause_after(gain, enough, last_pause)

    def improve_gradient_sites(self, enough: float, thorough: bool = False) -> float:
        if not self.rows:
            return super().improve_gradient_sites(enough, thorough)
        self._refresh()
        old, gain = self.state, 0.0
        point, updates = old.point, dict(old.updates)
        if self.gradient_sites:
            point = self.gradient_sites.improve(
                point, enough / 10, steps=_LAST_STEPS if thorough else _STEPS
            )
            gain = self.gradient_sites.gain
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

"""The `vb` method: its settings, where it starts and when it stops."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_topics._util import progress
from ppl_topics._util.checks import require_amount, require_count
from ppl_topics.errors import ModelError
from ppl_topics.inference import stopping
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.em.method import EM
from ppl_topics.inference.guides import Family, Guide
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.resuming import Pace, Record
from ppl_topics.inference.svi import families
from ppl_topics.inference.vb.stepper import Ascent, State
from ppl_topics.inference.vb.tables import mean_tables

_PAUSE = 5  # steps without moving the free sites, after that has gained little
# Where rounding hides any further gain, an update this short counts as none.
_STATIONARY_MOVE = 5e-3

Settled = Callable[[State, list[float]], bool]


@dataclass(frozen=True)
class VB(Method):
    """Settings for `pt.fit(..., method=VB(...))`.

    Each simplex site gets a Dirichlet, any other site a transformed normal, and each `pyro.param`
    a point. `history` holds the ELBO, which never falls.

    tol: it has converged when five steps have gained under `tol` nats a word a step, gains are
        shrinking, and a full update would move under √tol of the counts.
    restarts: how many starts to climb from; the highest ELBO wins.
    draws: how many fixed draws average a term that has no closed form.
    warm_up: EM steps taken first. Small concentrations would otherwise freeze the start in place.
    """

    max_iter: int = 2000
    tol: float = 1e-5
    restarts: int = 1
    draws: int = 8
    warm_up: int = 40

    name: ClassVar[str] = "vb"
    is_posterior: ClassVar[bool] = True
    resumable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, least in {"max_iter": 0, "restarts": 1, "draws": 2, "warm_up": 0}.items():
            require_count(name, getattr(self, name), least)
        require_amount("tol", self.tol)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        record = Record(checkpoint)
        climb = partial(self._from, problem, record=record)
        runs = [record.climb(0, starts, climb)]
        interrupted = runs[0].interrupted
        while len(runs) < self.restarts and not interrupted:
            try:
                runs.append(record.climb(len(runs), starts, climb))
                interrupted = runs[-1].interrupted
            except KeyboardInterrupt:
                interrupted = True
        best = max(runs, key=lambda run: run.history[-1])
        best.tables = mean_tables(problem, best.point, best.arrays)
        if len(runs) > 1:
            each = {f"{k}.restarts": torch.stack([r.arrays[k] for r in runs]) for k in best.arrays}
            best.arrays |= each
        return replace(best, converged=best.converged and not interrupted, interrupted=interrupted)

    def _from(self, problem: Problem, start: Point, record: Record) -> Estimate:
        warmed = _warmed(problem, start, self.warm_up)
        ascent = Ascent(problem, _first_values(problem, warmed.point), warmed.point, self.draws)
        if warmed.interrupted:
            return replace(_estimate(ascent, [], "it was interrupted"), interrupted=True)

        def settled(state: State, history: list[float]) -> bool:
            return stopping.has_levelled(history, self.tol, problem.tokens, _mean_move(state))

        return self._ascend(ascent, self.max_iter, settled, record)

    def fold_in(self, problem: Problem, start: Estimate, free: Tensor) -> Estimate:
        values = _first_values(problem, start.point)
        for name, site in problem.structure.latents.items():
            fitted = start.arrays[name if site.is_simplex else f"{name}.log_scale"].double()
            if not site.per_document:
                values[name] = fitted
            elif site.is_simplex:
                values[name][~free] = fitted[~free]

        def settled(state: State, history: list[float]) -> bool:
            return all(pull.largest_move < stopping.FOLD_IN_MOVE for pull in state.pulls.values())

        ascent = Ascent(problem, values, start.point, self.draws, free)
        folded = self._ascend(ascent, stopping.FOLD_IN_STEPS, settled)
        return replace(folded, tables=mean_tables(problem, folded.point, folded.arrays))

    def _ascend(
        self, ascent: Ascent, steps: int, settled: Settled, record: Record | None = None
    ) -> Estimate:
        history = [ascent.state.elbo]
        try:
            reason = _iterate(
                ascent,
                history,
                steps,
                settled,
                self.tol * ascent.problem.tokens,
                record or Record(),
            )
        except KeyboardInterrupt:
            return replace(_estimate(ascent, history, "it was interrupted"), interrupted=True)
        return _estimate(ascent, history, reason)

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        latents, arrays = problem.structure.latents, estimate.arrays
        each: dict[str, Family] = {}
        for name, site in latents.items():
            if site.is_simplex:
                arguments = {"concentration": (arrays[name], constraints.positive)}
                each[name] = families.SparseDirichlet, arguments
            else:
                normal = {key: arrays[f"{name}.{key}"] for key in ("loc", "log_scale")}
                each[name] = families.family(site, normal)
        return Guide(latents, each)


def _warmed(problem: Problem, start: Point, steps: int) -> Estimate:
    """EM's answer with concentrations below 1 raised by 1, which uses them as pseudo-counts."""
    sparse = [site for site in problem.structure.latents.values() if site.may_lack_mode]
    # A learned concentration has no mode; nor, often, has a learned scale.
    if steps and all(site.concentration is not None for site in sparse):
        raised = problem.raised([site.name for site in sparse])
        with suppress(ModelError):
            return EM(max_iter=steps).run(raised, lambda _: start)
    return Estimate(start, [], False)


def _first_values(problem: Problem, point: Point) -> dict[str, Tensor]:
    lengths = torch.tensor(problem.net.counts.sum(axis=1), dtype=problem.dtype)
    values = {}
    for name, site in problem.structure.latents.items():
        first = families.first_arguments(problem, site, point.latents, lengths)
        value = first["log_shares"].exp() if site.is_simplex else first["log_scale"]
        by_word = name == problem.structure.beta  # as the kernel stores it
        values[name] = (value.T.contiguous().T if by_word else value).double()
    return values


def _estimate(ascent: Ascent, history: list[float], reason: str) -> Estimate:
    state, dtype = ascent.state, ascent.problem.dtype
    latents, arrays = {}, {}
    for name, site in ascent.problem.structure.latents.items():
        value = state.values[name]
        if site.is_simplex:
            arrays[name], latents[name] = value.to(dtype), (value / value.sum(-1, True)).to(dtype)
        else:
            latents[name] = state.point.latents[name].detach()
            arrays[f"{name}.loc"] = biject_to(site.support).inv(latents[name])
            arrays[f"{name}.log_scale"] = value.to(dtype)
    history = history if history[-1:] == [state.elbo] else [*history, state.elbo]
    point = Point(latents, state.point.params)
    return Estimate(point, history, not reason, reason=reason, arrays=arrays)


def _iterate(
    ascent: Ascent,
    history: list[float],
    steps: int,
    settled: Settled,
    slight: float,
    record: Record,
) -> str:
    """Ascend, adding to `history`. Returns why it has not converged, or "" if it has."""
    pace = Pace(history)
    with progress.bar("VB", None, ascent.problem.progress) as bar:
        for _ in record.steps(ascent, pace, steps):
            pace.wait -= 1
            if ascent.has_free_sites and pace.wait < 0:
                enough = max(pace.last_gain, slight / 10)
                pace.wait = 0 if ascent.improve_free_sites(enough / 2) > 3 * enough else _PAUSE
            before = ascent.state.elbo
            moved = ascent.step()
            history.append(ascent.state.elbo)
            pace.last_gain = history[-1] - before
            bar.set_postfix_str(f"ELBO {history[-1]:,.1f}", refresh=False)
            bar.update()
            if moved and not settled(ascent.state, history):
                continue
            gain = ascent.improve_free_sites(slight / 10, True) if ascent.has_free_sites else 0.0
            history[-1] = ascent.state.elbo
            if gain <= slight:
                stationary = moved or _mean_move(ascent.state) < _STATIONARY_MOVE
                return "" if stationary else "no step gains, though the gradient is not zero"
    return f"it reached max_iter={steps}"


def _mean_move(state: State) -> float:
    return max((pull.mean_move for pull in state.pulls.values()), default=0.0)

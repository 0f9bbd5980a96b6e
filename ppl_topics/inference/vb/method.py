"""The `vb` method: its settings, where it starts and when it stops."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.distributions import constraints

from ppl_topics._util.checks import require_amount, require_count
from ppl_topics.inference import driver
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.checks.requirements import require_deterministic
from ppl_topics.inference.guides import Family, Guide
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.svi import families
from ppl_topics.inference.vb.stepper import VBStepper
from ppl_topics.inference.vb.tables import mean_tables
from ppl_topics.inference.warm_up import warmed_up
from ppl_topics.models.distributions import Dirichlet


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
    copies: ClassVar[int] = 32
    is_posterior: ClassVar[bool] = True
    resumable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, least in {"max_iter": 0, "restarts": 1, "draws": 2, "warm_up": 0}.items():
            require_count(name, getattr(self, name), least)
        require_amount("tol", self.tol)

    def check(self, problem: Problem) -> None:
        require_deterministic(problem)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        def begin(start: Point) -> VBStepper:
            warmed = warmed_up(problem, start, self.warm_up)
            point = warmed.point
            stepper = VBStepper(problem, _first_values(problem, point), point, self.draws)
            stepper.interrupted = warmed.interrupted
            return stepper

        stopping = driver.Stopping(self.max_iter, self.tol)
        best = driver.best_of(self.restarts, begin, starts, stopping, checkpoint)
        return replace(best, tables=mean_tables(problem, best.point, best.arrays))

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        values = _first_values(problem, start.point)
        for name, site in problem.structure.latents.items():
            fitted = start.arrays[name if site.is_simplex else f"{name}.log_scale"].double()
            if not site.per_document:
                values[name] = fitted
            elif site.is_simplex:
                values[name][~new] = fitted[~new]
        stepper = VBStepper(problem, values, start.point, self.draws, new)
        folded = driver.run(stepper, driver.Stopping(0, self.tol).for_new_documents())
        return replace(folded, tables=mean_tables(problem, folded.point, folded.arrays))

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        latents, arrays = problem.structure.latents, estimate.arrays
        each: dict[str, Family] = {}
        for name, site in latents.items():
            if site.is_simplex:
                arguments = {"concentration": (arrays[name], constraints.positive)}
                each[name] = Dirichlet, arguments
            else:
                normal = {key: arrays[f"{name}.{key}"] for key in ("loc", "log_scale")}
                each[name] = families.family(site, normal)
        return Guide(latents, each)


def _first_values(problem: Problem, point: Point) -> dict[str, Tensor]:
    lengths = torch.tensor(problem.net.counts.sum(axis=1), dtype=problem.dtype)
    values = {}
    for name, site in problem.structure.latents.items():
        first = families.first_arguments(problem, site, point.latents, lengths)
        value = first["log_shares"].exp() if site.is_simplex else first["log_scale"]
        by_word = name == problem.structure.beta  # as the kernel stores it
        values[name] = (value.T.contiguous().T if by_word else value).double()
    return values

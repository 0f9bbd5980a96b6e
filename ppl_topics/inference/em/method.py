"""Expectation maximisation: the posterior mode of any model, read off its trace."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

from torch import Tensor

from ppl_topics._util.checks import require_amount, require_choice, require_count
from ppl_topics.inference import driver
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.checks.requirements import require_deterministic, require_mode
from ppl_topics.inference.em.stepper import EMStepper
from ppl_topics.inference.handlers import SkipEmptyLinks, fixed_neighbours
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Problem


@dataclass(frozen=True)
class EM(Method):
    """Settings for `pt.fit(..., method=EM(...))`.

    neighbours: "exact" climbs the log joint and never lowers it. "fixed" is the paper's Eq 9–11,
        which holds each link's target still.
    tol: "exact" has converged when five steps have gained under `tol` nats a word a step, gains
        are shrinking, and a full step would move under √tol of the counts. "fixed" has converged
        when no row of any site moves by `10 * tol` in L1 distance.
    restarts: how many starts to climb from; the highest objective wins.
    """

    max_iter: int = 2000
    tol: float = 1e-5
    restarts: int = 1
    neighbours: Literal["exact", "fixed"] = "exact"

    name: ClassVar[str] = "em"
    resumable: ClassVar[bool] = True
    shardable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_count("max_iter", self.max_iter, 0)
        require_count("restarts", self.restarts, 1)
        require_amount("tol", self.tol)
        require_choice("neighbours", self.neighbours, "exact", "fixed")

    def check(self, problem: Problem) -> None:
        require_deterministic(problem)
        require_mode(problem)

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        exact = self.neighbours == "exact"
        stopping = driver.Stopping(self.max_iter, self.tol, None if exact else 10 * self.tol)
        begin = partial(EMStepper, problem, guarded=exact)
        with self.handler():
            return driver.best_of(self.restarts, begin, starts, stopping, checkpoint)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        require_deterministic(problem)
        with SkipEmptyLinks(), self.handler():
            stepper = EMStepper(problem, start.point, guarded=self.neighbours == "exact", new=new)
            return driver.run(stepper, driver.Stopping(0, self.tol).for_new_documents())

    def handler(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.neighbours == "exact" else fixed_neighbours()

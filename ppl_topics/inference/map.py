"""The posterior mode by stock Pyro: an `AutoDelta` guide under `SVI`."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import pyro
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from torch import Tensor
from torch.optim import Adam

from ppl_topics import _terminal
from ppl_topics.errors import ModelError, require_amount
from ppl_topics.inference.em import EM
from ppl_topics.inference.method import Estimate, Method, Starts, Stop
from ppl_topics.inference.problem import Point, Problem

_WINDOW = 50
_PLATEAUS = 3


@dataclass(frozen=True)
class MAP(Method):
    """Settings for `pt.fit(..., method=MAP(...))`.

    A plateau is 50 Adam steps that change the objective by under `tol` nats a word a step. Each
    divides the learning rate by three, and the third means convergence.
    """

    max_iter: int = 5000
    tol: float = 1e-6
    learning_rate: float = 0.1
    neighbours: Literal["exact", "fixed"] = "exact"

    name: ClassVar[str] = "map"
    copies: ClassVar[int] = 18

    def __post_init__(self) -> None:
        require_amount("learning_rate", self.learning_rate, finite=True)
        EM(self.max_iter, self.tol, neighbours=self.neighbours)  # checks the shared settings

    def check(self, problem: Problem) -> None:
        EM().check(problem)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        return EM(neighbours=self.neighbours).fold_in(problem, start, new)

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        start = starts(0)
        problem.set_params(start.params)
        values = {name: value.contiguous().clone() for name, value in start.latents.items()}
        guide = AutoDelta(problem, init_loc_fn=init_to_value(values=values))
        estimate = Estimate(start, [], Stop.UNFINISHED, f"it reached max_iter={self.max_iter}")
        with EM(neighbours=self.neighbours).handler():
            guide()
            try:
                estimate.stop = Stop(self._train(problem, guide, estimate.history))
            except KeyboardInterrupt:
                estimate.stop = Stop.INTERRUPTED
        estimate.point = Point({n: x.detach() for n, x in guide().items()}, problem.params())
        estimate.history.append(sum(problem.shares(estimate.point).values()))
        return estimate

    def _train(self, problem: Problem, guide: AutoDelta, history: list[float]) -> bool:
        plateaus = 0
        schedule = pyro.optim.LambdaLR(  # type: ignore[attr-defined]
            {
                "optimizer": Adam,
                "optim_args": {"lr": self.learning_rate, "betas": (0.9, 0.99)},
                "lr_lambda": lambda _: 3.0**-plateaus,
            }
        )
        svi = SVI(problem, guide, schedule, Trace_ELBO())
        with _terminal.bar("MAP", None, problem.progress) as bar:
            for step in range(1, self.max_iter + 1):
                history.append(-svi.step())
                if not math.isfinite(history[-1]):
                    raise ModelError(f"The log joint became {history[-1]} at step {step} of MAP.")
                bar.update()
                if step % _WINDOW == 0 and step > _WINDOW:
                    change = max(history[-_WINDOW:]) - max(history[-2 * _WINDOW : -_WINDOW])
                    change = change if self.neighbours == "exact" else abs(change)
                    plateaus += change < self.tol * _WINDOW * problem.tokens
                    if plateaus == _PLATEAUS:
                        return True
                    schedule.step()
        return False

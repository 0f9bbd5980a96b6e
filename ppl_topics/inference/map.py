"""The posterior mode by stock Pyro: an `AutoDelta` guide under `SVI`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from pyro.optim import PyroOptim
from pyro.params.param_store import normalize_param_name
from torch import Tensor

from ppl_topics.errors import require_amount
from ppl_topics.inference.driver import LoopState, SteppedMethod, Stopping
from ppl_topics.inference.em import EM
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.stochastic import PLATEAUS, PyroStepper

_WINDOW = 50  # steps


class MAPStepper(PyroStepper):
    """`SVI.step` scores the values before it moves them, so the history's last entry is left for
    `estimate` to fill in."""

    labels = ("MAP", "log joint")

    def __init__(self, problem: Problem, start: Point, learning_rate: float, rises: bool) -> None:
        super().__init__(problem)
        problem.set_params(start.params)
        values = {name: value.contiguous().clone() for name, value in start.latents.items()}
        self.guide = AutoDelta(problem, init_loc_fn=init_to_value(values=values))
        self.guide()
        held = {normalize_param_name(name) for name in problem.structure.held}

        def settings(name: str) -> dict[str, Any]:
            moves = name.removeprefix("AutoDelta.") not in held
            return {"lr": learning_rate * moves, "betas": (0.9, 0.99)}

        self.optimiser = PyroOptim(torch.optim.Adam, settings)
        self.svi = SVI(problem, self.guide, self.optimiser, Trace_ELBO())
        self.latest, self.rises = 0.0, rises

    def advance(self, loop: LoopState, stopping: Stopping) -> Stop | None:
        step = len(loop.history)
        self.latest = self.require_finite(-self.svi.step(), step)
        loop.history[-1:] = self.latest, self.latest
        if step % _WINDOW == 0 and step > _WINDOW:
            scored = loop.history[-2 * _WINDOW - 1 : -1]
            change = max(scored[_WINDOW:]) - max(scored[:_WINDOW])
            change = change if self.rises else abs(change)
            if change < stopping.tol * _WINDOW * self.problem.tokens:
                self.reach_plateau(step)
        return Stop.CONVERGED if len(self.plateaus) == PLATEAUS else None

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        point = Point({n: x.detach() for n, x in self.guide().items()}, self.problem.params())
        return Estimate(point, [*history[:-1], sum(self.problem.shares(point).values())], stop)


@dataclass(frozen=True)
class MAP(SteppedMethod):
    """The posterior mode, by stock Pyro's `AutoDelta` and Adam. It is slower than `EM`.

    Parameters
    ----------
    max_iter : int
        The most steps.
    tol : float
        A plateau is 50 steps that change the objective by under `tol` nats a word a step. Each
        divides the learning rate by three, and the third means convergence.
    learning_rate : float
        Adam's, at first.
    neighbours : {"exact", "fixed"}
        As in `EM`.

    Examples
    --------
    >>> method = pt.inference.MAP(tol=0.01)
    >>> pt.fit(pt.models.lda, net, topics=3, method=method).converged
    True
    """

    max_iter: int = 5000
    tol: float = 1e-6
    learning_rate: float = 0.1
    neighbours: Literal["exact", "fixed"] = "exact"

    name: ClassVar[str] = "map"
    copies: ClassVar[int] = 18

    def __post_init__(self) -> None:
        require_amount("learning_rate", self.learning_rate, finite=True)
        super().__post_init__()

    def check(self, problem: Problem) -> None:
        EM().check(problem)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        return EM(neighbours=self.neighbours).fold_in(problem, start, new)

    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> MAPStepper:
        return MAPStepper(problem, start.point, self.learning_rate, self.neighbours == "exact")

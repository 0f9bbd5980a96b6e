"""The method for a fit that names none."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ppl_topics.inference import checks
from ppl_topics.inference.em import EM
from ppl_topics.inference.method import Estimate, Method, Starts, settings_of
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.vb.method import VB
from ppl_topics.inference.vem import VEM, out_of_reach


@dataclass(frozen=True)
class Auto(Method):
    """`em` where the log joint has a mode; or else `vem` if that can fit it; or else `vb`.

    The settings are passed on. The fit's `method` is the one that was chosen.
    """

    max_iter: int = 2000
    tol: float | None = None
    restarts: int = 1

    name: ClassVar[str] = "auto"

    def __post_init__(self) -> None:
        EM(**self._settings)  # checks them

    @property
    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in settings_of(self).items() if value is not None}

    def chosen(self, problem: Problem) -> Method:
        if out_of_reach(problem):
            return VB(**self._settings)
        has_mode = not checks.below_one(problem) and not checks.collapsing(problem)
        return (EM if has_mode else VEM)(**self._settings)

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        return self.chosen(problem).run(problem, starts)

"""What a sampler is: a method that can also start from any fit."""

from abc import abstractmethod
from typing import ClassVar

from ppl_topics.errors import ModelError
from ppl_topics.inference.checks.requirements import require_deterministic
from ppl_topics.inference.draws.centre import centre
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Point, Problem


class Sampler(Method):
    is_posterior: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        require_deterministic(problem)
        if not problem.structure.latents:
            raise ModelError("The model has no latent site to sample, only parameters.")

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        mode = centre(problem, starts)
        return mode if mode.interrupted else self.around(problem, mode.point)

    @abstractmethod
    def around(self, problem: Problem, point: Point) -> Estimate:
        """Sample the posterior from about a point, whose topic numbers are kept."""

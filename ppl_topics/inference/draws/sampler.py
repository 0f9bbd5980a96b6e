"""What a sampler is: a method that can also start from any fit."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference.checks.requirements import require_deterministic
from ppl_topics.inference.draws.centre import centre
from ppl_topics.inference.draws.storage import means
from ppl_topics.inference.method import Estimate, Method, Starts, Stop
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

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        """The new rows' means over one chain, given the posterior means of everything else."""
        mode = centre(problem, lambda _: start.point, new)
        if mode.interrupted or not any(s.per_document for s in problem.structure.latents.values()):
            return mode
        draws = self._draws_of_new(problem, mode.point, new)
        point, tables = means(problem, draws, start.point.params)
        return Estimate(point, [], Stop.CONVERGED, tables=tables)

    @abstractmethod
    def around(self, problem: Problem, point: Point) -> Estimate:
        """Sample the posterior from about a point, whose topic numbers are kept."""

    @abstractmethod
    def _draws_of_new(
        self, problem: Problem, point: Point, new: Tensor
    ) -> Iterable[Mapping[str, Tensor]]:
        """One chain from a point, in which only the rows that `new` marks vary."""


def chain_rng() -> np.random.Generator:
    """Seeded from torch's generator, and so by the fit's seed."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
